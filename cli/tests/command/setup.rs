//! A broker, and the command's processes.

use std::process::Stdio;
use std::time::Duration;

use sqs_broker::{Broker, Faults, Listener};
use sqs_rpc_client::Transport;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Setup {
    pub(crate) broker: Broker,
    pub(crate) listener: Listener,
}

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Setup {
    pub(crate) async fn new() -> Self {
        let broker = Broker::new();
        let listener = broker.listen("127.0.0.1:0").await.unwrap();
        Self { broker, listener }
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Child {
        command(args).args(["--endpoint-url", self.listener.url()]).spawn().unwrap()
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Finished {
        finish(self.spawn(args)).await
    }

    /// Serves the queue `demo` until the child is dropped.
    pub(crate) async fn echo(&self) -> Child {
        self.echo_with(&[]).await
    }

    /// Its log says when it claims an idempotency key.
    pub(crate) async fn echo_with(&self, flags: &[&str]) -> Child {
        let mut echo = command(&["echo", "demo", "--poll-wait=1s", "--visibility-timeout=2s"]);
        echo.args(flags).args(["--endpoint-url", self.listener.url()]);
        let mut child =
            echo.env("RUST_LOG", "sqs_rpc_server::execution::durable=debug").spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap();
        assert_eq!(line.as_deref(), Some("serving demo"));
        child
    }

    pub(crate) async fn reply_queues(&self) -> Vec<String> {
        self.broker.transport().list_queues("rpc-reply-", None).await.unwrap().urls
    }

    /// The messages of `demo` that wait, and that are with a server.
    pub(crate) async fn depth(&self) -> [u32; 2] {
        let all = self.broker.transport().queue_attributes("demo").await.unwrap();
        ["", "NotVisible"]
            .map(|kind| all[&format!("ApproximateNumberOfMessages{kind}")].parse().unwrap())
    }

    pub(crate) async fn until_a_request_is_taken(&self) {
        until(async || self.depth().await[1] > 0).await;
    }

    /// From now on the broker takes requests and answers none.
    pub(crate) fn freeze(&self) {
        self.broker.set_faults(Faults::new().latency(PATIENCE * 4..=PATIENCE * 4));
    }

    /// Starts a command, and gives it with the time of its first request.
    pub(crate) async fn spawn_until_it_asks(&self, args: &[&str]) -> (Child, Instant) {
        let before = self.broker.request_count();
        let child = self.spawn(args);
        until(async || self.broker.request_count() > before).await;
        (child, Instant::now())
    }
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, polling).await.unwrap();
}

pub(crate) fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sqs-rpc"));
    command
        .args(args)
        .env_clear()
        .envs([
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

pub(crate) async fn finish(child: Child) -> Finished {
    let output = timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned();
    Finished {
        code: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

#[cfg(unix)]
pub(crate) async fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
}

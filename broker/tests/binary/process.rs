//! Starting the binary, and talking to it.

use std::process::{ExitStatus, Stdio};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

pub(crate) fn command(flags: &[&str]) -> Command {
    command_after("true", flags)
}

/// Runs the broker after a line of shell, such as a `ulimit`, in the same process.
pub(crate) fn command_after(setup: &str, flags: &[&str]) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args([
        "-c",
        &format!(r#"{setup} && exec "$0" "$@""#),
        env!("CARGO_BIN_EXE_sqs-broker"),
    ]);
    command.args(flags).env_clear().env("SQS_BROKER_PORT", "0");
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

/// What a broker says when it refuses to start.
pub(crate) async fn refusal(mut command: Command) -> String {
    let mut child = command.spawn().unwrap();
    assert_eq!(first_line(&mut child).await, None, "the broker started");
    let output = child.wait_with_output().await.unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

async fn first_line(child: &mut Child) -> Option<String> {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap()
}

pub(crate) struct Running {
    child: Child,
    pub(crate) address: String,
}

impl Running {
    pub(crate) async fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let Some(line) = first_line(&mut child).await else {
            panic!("the broker did not start: {:?}", child.wait_with_output().await);
        };
        Self { address: line.strip_prefix("listening on http://").unwrap().to_owned(), child }
    }

    pub(crate) fn pid(&self) -> String {
        self.child.id().unwrap().to_string()
    }

    pub(crate) async fn connect(&self) -> Connection {
        let stream = TcpStream::connect(&self.address).await.unwrap();
        let (sender, connection) = handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Connection { sender, host: self.address.clone() }
    }

    pub(crate) async fn open_with(&self, bytes: &[u8]) -> TcpStream {
        open_with(&self.address, bytes).await
    }

    pub(crate) async fn raw(&self, start: &str, headers: &str, body: &[u8]) -> String {
        raw_to(&self.address, start, headers, body).await
    }

    /// Sends a signal, and gives the exit status and the log.
    pub(crate) async fn stop(self, signal: &str) -> (ExitStatus, String) {
        let kill = Command::new("kill").args(["-s", signal, &self.pid()]).status().await.unwrap();
        assert!(kill.success());
        self.exit().await
    }

    pub(crate) async fn exit(self) -> (ExitStatus, String) {
        let output = self.child.wait_with_output().await.unwrap();
        (output.status, String::from_utf8(output.stderr).unwrap())
    }
}

/// Writes bytes as they are, and leaves the connection open.
async fn open_with(address: &str, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let _may_be_cut_short = stream.write_all(bytes).await;
    stream
}

/// The whole answer to a request with these header lines.
pub(crate) async fn raw_to(address: &str, start: &str, headers: &str, body: &[u8]) -> String {
    let length = body.len();
    let head = format!(
        "{start} HTTP/1.1\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    read_to_close(open_with(address, &[head.as_bytes(), body].concat()).await).await
}

pub(crate) async fn read_to_close(mut stream: TcpStream) -> String {
    let mut answer = Vec::new();
    let _may_be_reset = stream.read_to_end(&mut answer).await;
    String::from_utf8_lossy(&answer).into_owned()
}

pub(crate) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    host: String,
}

impl Connection {
    /// The status and body of the answer, or none if the connection broke.
    pub(crate) async fn try_call(
        &mut self,
        action: &str,
        parameters: Value,
    ) -> Option<(u16, Value)> {
        let request = Request::post("/")
            .header("host", &self.host)
            .header("x-amz-target", format!("AmazonSQS.{action}"))
            .body(parameters.to_string().into());
        self.sender.ready().await.ok()?;
        let (head, body) = self.sender.send_request(request.unwrap()).await.ok()?.into_parts();
        let body = body.collect().await.ok()?.to_bytes();
        Some((head.status.as_u16(), serde_json::from_slice(&body).unwrap_or_default()))
    }

    pub(crate) async fn call(&mut self, action: &str, parameters: Value) -> Value {
        let (status, body) = self.try_call(action, parameters).await.unwrap();
        assert_eq!(status, 200, "{action}: {body}");
        body
    }

    pub(crate) async fn attributes(&mut self, queue: &str) -> Value {
        let ask = json!({"QueueUrl": queue, "AttributeNames": ["All"]});
        self.call("GetQueueAttributes", ask).await["Attributes"].take()
    }
}

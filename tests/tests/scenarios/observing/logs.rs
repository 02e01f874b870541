//! What reaches the log, and what must not.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use sqs_rpc_client::{Execution, FailureKind};
use sqs_rpc_server::{Outcome, Server};
use tower::util::MapResultLayer;
use tracing::subscriber::DefaultGuard;
use tracing::{Dispatch, Level};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::world::{Job, QUEUE, Trouble, World, assert_fails, echo, secs, start, until, work};

/// What this thread logs at `level` or above.
pub(crate) struct Log {
    text: Text,
    _guards: (Dispatch, DefaultGuard),
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    pub(crate) fn capture(level: Level) -> Self {
        Self::new(level, FmtSpan::NONE)
    }

    /// With a line for each span as it closes.
    pub(crate) fn capture_spans() -> Self {
        Self::new(Level::INFO, FmtSpan::CLOSE)
    }

    fn new(level: Level, spans: FmtSpan) -> Self {
        let text = Text::default();
        let writer = text.clone();
        let lines = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_span_events(spans)
            .with_ansi(false);
        // With a single subscriber, tracing would let another test's thread mark events as unwanted.
        let second = Dispatch::new(tracing_subscriber::registry());
        let guard =
            tracing::subscriber::set_default(lines.with_writer(move || writer.clone()).finish());
        Self { text, _guards: (second, guard) }
    }

    /// The lines since the last call.
    pub(crate) fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.text.0.lock())).unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn each_bad_end_of_a_handler_is_logged_with_its_method_and_call() {
    let log = Log::capture(Level::WARN);
    let world = World::in_process();
    let serving = start(world.server(world.sqs()).grace_period(secs(1))).await;
    let (_client, service) = world.connect().await;
    let assert_logged = |words: &str| {
        let id = world.runs.lock().last().unwrap().correlation_id().unwrap().to_owned();
        let lines = log.take();
        let tells = |line: &str| [words, "method=\"job\"", &id].iter().all(|it| line.contains(it));
        assert!(lines.lines().any(tells), "{words}: {lines}");
    };
    service.call(echo(1)).await.unwrap();
    assert_eq!(log.take(), "");
    for (job, words) in [
        (Job::Fail(Trouble::Lasting), "returned an error"),
        (Job::Fail(Trouble::Passing), "will run again"),
        (Job::Panic, "as requested"),
        (Job::Produce { bytes: 1 << 20 }, "over SQS's limit"),
        (Job::Sleep(secs(60)), "deadline"),
    ] {
        service.call(job).timeout(secs(5)).await.unwrap_err();
        tokio::time::sleep(secs(11)).await;
        assert_logged(words);
    }

    let runs = world.run_count();
    service.send(Job::Sleep(secs(60))).await.unwrap();
    until(async || world.run_count() > runs).await;
    serving.stop().await;
    assert_logged("grace period");
}

#[tokio::test(start_paused = true)]
async fn a_thousand_failures_make_one_line() {
    let log = Log::capture(Level::WARN);
    let world = World::in_process();
    let serving = world.serve().await;
    let (_client, service) = world.connect().await;
    for _ in 0..1000 {
        service.call(Job::Fail(Trouble::Lasting)).await.unwrap_err();
    }
    serving.until(Outcome::Answered, 1000).await;
    assert_eq!(log.take().lines().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_layers_error_is_for_the_log_and_not_for_the_caller() {
    let log = Log::capture(Level::WARN);
    let world = World::in_process();
    let failing =
        MapResultLayer::new(|_| Err::<Result<String, Trouble>, _>(io::Error::other("hunter2")));
    let failing = tower::ServiceBuilder::new()
        .layer(failing)
        .map_err(|never| -> io::Error { match never {} });
    let server = Server::builder(world.sqs(), QUEUE).create_queue();
    let _serving = start(server.route_layered(failing, work)).await;
    let result = world.connect().await.1.call(echo(1)).await;
    assert!(!format!("{result:?}").contains("hunter2"), "{result:?}");
    assert_fails(result, FailureKind::Internal, Execution::MayHaveRun, "server's log");
    assert!(log.take().contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn debug_output_shows_no_body_and_no_header_value() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (client, service) = world.connect().await;
    let mut mailbox = client.virtual_queue("box").unwrap();
    let call = service.call(echo("hunter2")).metadata("token", "hunter2");
    let send =
        service.send(echo("hunter2")).metadata("token", "hunter2").reply_to(mailbox.address());
    let mut shown = format!("{call:?} {send:?}");
    send.await.unwrap();
    tokio::time::sleep(secs(1)).await;
    shown += &format!("{mailbox:?} {client:?} {service:?}");
    shown += &format!("{:?}", mailbox.receive().await.unwrap());
    let context = format!("{:?}", world.runs.lock()[0]);
    assert!(context.contains("job") && context.contains("token"), "{context}");
    assert!(!(shown.clone() + &context).contains("hunter2"), "{shown} {context}");
}

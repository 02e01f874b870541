//! What cannot be delayed, or cannot be passed on.

use std::time::{Duration, UNIX_EPOCH};

use sqs_rpc_client::store::Store;
use sqs_rpc_client::{CallError, Execution, Failure, FailureKind, Transport, TransportError};
use sqs_rpc_server::{Outcome, ReplyAddress, Server};
use sqs_rpc_tests::{Faulty, FaultyStore, Operation};
use tokio::time::{Instant, sleep};
use tracing::Level;

use super::{DAY, Runs};
use crate::observing::logs::Log;
use crate::world::{QUEUE, World, assert_fails, connect, echo, secs, start};

#[track_caller]
fn assert_unsent(result: Result<String, Failure>, kind: FailureKind, mentions: &str) {
    assert_fails(result.map_err(CallError::<()>::Failed), kind, Execution::DidNotRun, mentions);
}

#[tokio::test(start_paused = true)]
async fn what_could_not_be_kept_is_refused_before_anything_is_sent_or_stored() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _serving = world.serve_with(&store).await;
    let _fifo = start(world.server_on(world.sqs(), "work.fifo")).await;
    let (client, service) = world.connect_with(&store).await;
    let (fifo, invalid) = (client.service("work.fifo").await.unwrap(), FailureKind::InvalidRequest);

    assert_unsent(fifo.send(echo(1)).group("g").delay(secs(1)).await, invalid, "FIFO");
    assert_unsent(fifo.start(echo(1)).group("g").at(UNIX_EPOCH).await, invalid, "FIFO");
    for delay in [366 * DAY + secs(1), Duration::MAX] {
        assert_unsent(service.start(echo(1)).delay(delay).await, invalid, "366 days");
    }
    let far = world.sqs().now().unwrap() + 400 * DAY;
    assert_unsent(service.send(echo(1)).at(far).await, invalid, "366 days");
    let mailbox = client.virtual_queue("m").unwrap();
    assert_unsent(client.send_to(mailbox.address(), "1").delay(DAY).await, invalid, "a server");
    let large = || echo("x".repeat(2 << 20));
    let too_large = FailureKind::RequestTooLarge;
    assert_unsent(service.send(large()).delay(secs(901)).await, too_large, "15 minutes");
    assert_unsent(service.start(large()).delay(secs(901)).await, too_large, "15 minutes");
    assert!(store.list("").await.unwrap().is_empty());

    service.send(large()).delay(secs(900)).await.unwrap();
    sleep(secs(2000)).await;
    assert_eq!(world.run_count(), 1);
}

fn deny_sends(sqs: &Faulty, code: &'static str) {
    sqs.guard(move |operation, _| match operation {
        Operation::Send => Err(TransportError::from_sqs(code, "no", true)),
        _ => Ok(()),
    });
}

#[tokio::test(start_paused = true)]
async fn a_server_that_may_not_send_to_its_queue_says_so_and_keeps_the_request() {
    let (log, world, runs) = (Log::capture(Level::WARN), World::in_process(), Runs::default());
    let sqs = world.sqs();
    deny_sends(&sqs, "AccessDenied");
    let monitor = &start(runs.server(sqs.clone())).await;
    let health = || monitor.monitor.health();
    let ((client, service), began) = (world.connect().await, Instant::now());
    for delay in [secs(7200), DAY] {
        service.send(echo(1)).delay(delay).await.unwrap();
    }
    client.close().await.unwrap();
    assert!(health().is_healthy());
    for _ in 0..10 {
        sleep(secs(1000)).await;
        assert_eq!(health().delay_error().unwrap().code(), Some("AccessDenied"));
    }
    assert!(!health().is_healthy() && log.take().contains("sqs:SendMessage on its own queue"));

    sqs.guard(|_, _| Ok(()));
    sleep(DAY - secs(9000)).await;
    assert!(health().is_healthy());
    assert_eq!(runs.seconds_from(began), [7201, 86_401]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_cannot_be_copied_leaves_the_server_healthy() {
    let world = World::in_process();
    let sqs = world.sqs();
    deny_sends(&sqs, "InvalidParameterValue");
    let serving = start(world.server(sqs)).await;
    connect(world.sqs()).await.1.send(echo(1)).delay(DAY).await.unwrap();
    sleep(secs(10)).await;
    assert!(serving.monitor.count(Outcome::Retrying) == 1 && serving.monitor.health().is_healthy());
}

#[tokio::test(start_paused = true)]
async fn a_forged_request_is_rejected_with_the_cause_and_ends_as_a_dead_letter() {
    let (log, world, runs) = (Log::capture(Level::WARN), World::in_process(), Runs::default());
    let serving = start(runs.server(world.sqs())).await;
    let now = world.sqs().now().unwrap().duration_since(UNIX_EPOCH).unwrap();
    let options = |method, left: Duration, hop| {
        format!(r#"{{"method":"{method}","due":{},"hop":{hop}}}"#, (now + left).as_millis())
    };
    let forgeries = [
        ("{".to_owned(), "cannot be read"),
        (r#"{"method":"m","due":"soon","hop":1}"#.to_owned(), "cannot be read"),
        (options("m", 999 * DAY, i64::MAX), "366 days"),
        (options("m", 30 * DAY, i64::MIN), "too low a hop"),
        (options("rpc.later", secs(1), 0), "cannot be rpc.later"),
    ];
    for (options, cause) in &forgeries {
        let later = [("Method", "rpc.later"), ("ResponseQueueUrl", "#"), ("Options", options)];
        world.post(QUEUE, "1", &later).await;
        sleep(secs(3000)).await;
        assert!(log.take().contains(cause), "{options}");
    }
    assert_eq!((world.depth(QUEUE).await, world.depth("work-dlq").await), (0, forgeries.len()));
    assert_eq!((serving.monitor.count(Outcome::PassedOn), runs.all().len()), (0, 0));

    let called = world.connect().await.1.call_raw("rpc.later", "1").await;
    assert_fails(called, FailureKind::BadRequest, Execution::MayHaveRun, "is for delays");
    let taken = Server::builder(world.sqs(), QUEUE).route_raw("rpc.later", async |it, _| Ok(it));
    assert!(taken.build().await.unwrap_err().to_string().contains("is taken"));
}

#[tokio::test(start_paused = true)]
async fn a_delay_lends_no_reply_address_and_no_sender() {
    let (world, runs) = (World::in_process(), Runs::default());
    let sqs = world.sqs();
    sqs.watch(|seen| {
        if let sqs_rpc_tests::Seen::Sent(message, ..) = seen {
            assert!(!message.attributes.get("Options").unwrap().contains("root"));
        }
    });
    let serving = start(runs.server(sqs)).await;
    let victim = world.create_queue("victim").await;
    let due = (world.sqs().now().unwrap() + secs(60)).duration_since(UNIX_EPOCH).unwrap();
    let options = format!(
        r#"{{"method":"m","due":{},"hop":1,"reply_to":"{victim}","sender":"root"}}"#,
        due.as_millis()
    );
    let later = [("Method", "rpc.later"), ("ResponseQueueUrl", "#"), ("Options", &options)];
    world.post(QUEUE, "1", &later).await;
    sleep(secs(3000)).await;
    assert_eq!((serving.monitor.count(Outcome::PassedOn), runs.all().len()), (1, 0));
    assert_eq!((world.depth("victim").await, world.depth("work-dlq").await), (0, 1));
    // So no rule of a server that knows nothing of delays is even asked.
    assert!(ReplyAddress::parse("#", "000000000000").is_none());
}

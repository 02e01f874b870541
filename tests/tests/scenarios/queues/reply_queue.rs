//! The life of a client's reply queue.

use futures_util::future::join_all;
use sqs_rpc_client::Execution::{DidNotRun, MayHaveRun};
use sqs_rpc_client::TransportErrorKind::{Refused, Unavailable};
use sqs_rpc_client::{Client, FailureKind, Sweeper, Transport, VirtualQueueError};
use sqs_rpc_tests::{Fault, Operation};
use tokio::time::sleep;

use crate::observing::logs::Log;
use crate::world::{Job, QUEUE, World, assert_fails, connect, echo, secs, until};

on_any_endpoint!(
    a_thousand_late_replies_are_deleted_and_counted,
    a_vanished_queue_fails_its_waiters_and_is_replaced,
    an_existing_queue_is_used_and_kept,
);
on_both_transports!(
    close_deletes_the_queue_and_reports_a_failure_to,
    a_receive_that_never_returns_is_given_up
);

async fn close_deletes_the_queue_and_reports_a_failure_to(world: World) {
    world.create_queue(QUEUE).await;
    let sqs = world.sqs();
    let (client, service) = connect(sqs.clone()).await;
    sqs.inject(Operation::DeleteQueue, 1, Fault::Fail(Refused));
    assert!(client.close().await.unwrap_err().to_string().contains("could not delete"));
    assert_eq!(world.reply_queues().await.len(), 1);

    client.close().await.unwrap();
    assert_eq!(world.reply_queues().await, [""; 0]);
    assert_fails(service.call(echo(1)).await, FailureKind::Closed, DidNotRun, "closed");
}

async fn a_thousand_late_replies_are_deleted_and_counted(world: World) {
    let client = Client::connect(world.sqs()).await.unwrap();
    let queue = client.reply_queue_url().unwrap();
    let late = join_all((0..1000).map(|_| client.send_to(&queue, "late").into_future())).await;
    assert!(late.iter().all(Result::is_ok));
    until(async || client.stats().orphans >= 1000).await;
    world.until_empty(&queue).await;
    // A duplicate is an orphan too.
    assert!(client.stats().orphans <= if world.is_exact { 1000 } else { 1020 });
    assert_eq!(client.stats().waiters, 0);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_late_replies_make_few_log_lines() {
    let log = Log::capture(tracing::Level::TRACE);
    a_thousand_late_replies_are_deleted_and_counted(World::in_process()).await;
    assert_eq!(log.take().lines().filter(|line| line.contains("sqs_rpc")).count(), 1);
}

async fn a_receive_that_never_returns_is_given_up(world: World) {
    let _serving = world.serve().await;
    let sqs = world.sqs();
    // The first receive only looks whether the queue is there.
    sqs.inject(Operation::Receive, 1, Fault::Delay(secs(0)));
    sqs.inject(Operation::Receive, 1, Fault::Hang);
    let client = Client::builder(sqs).poll_wait(secs(1)).connect().await.unwrap();
    let service = client.service(QUEUE).await.unwrap();
    assert_eq!(service.call(echo("through")).await.unwrap(), "through");
    assert!(client.health().is_healthy() && client.health().last_good_poll().is_some());
}

async fn a_vanished_queue_fails_its_waiters_and_is_replaced(world: World) {
    let _serving = world.serve().await;
    let client = Client::builder(world.sqs()).reply_queue_tag("team", "a").connect().await.unwrap();
    let service = client.service(QUEUE).await.unwrap();
    let mut mailbox = client.virtual_queue("box").unwrap();
    // AWS can take a minute to delete a queue.
    let call = service.call(Job::Sleep(secs(120))).timeout(secs(120));
    let waiting = tokio::spawn(call.into_future());
    until(async || world.run_count() == 1).await;

    let old = client.reply_queue_url().unwrap();
    world.sqs().delete_queue(&old).await.unwrap();
    assert_fails(waiting.await.unwrap(), FailureKind::ReplyQueueLost, MayHaveRun, "vanished");
    assert_eq!(mailbox.receive().await.unwrap_err(), VirtualQueueError::ReplyQueueLost);

    assert_eq!(service.call(echo("again")).await.unwrap(), "again");
    let new = client.reply_queue_url().unwrap();
    assert_ne!(new, old);
    assert_eq!(world.sqs().queue_tags(&new).await.unwrap()["team"], "a");
}

async fn an_existing_queue_is_used_and_kept(world: World) {
    let _serving = world.serve().await;
    let queue = world.create_queue("rpc-reply-mine").await;
    let builder = Client::builder(world.sqs()).existing_reply_queue("rpc-reply-mine");
    let client = builder.connect().await.unwrap();
    assert_eq!(client.service(QUEUE).await.unwrap().call(echo(1)).await.unwrap(), "1");
    client.close().await.unwrap();
    assert_eq!(world.depth(&queue).await, 0);
    until(async || world.reply_queues().await == [&*queue]).await;
    assert!(world.sqs().queue_tags(&queue).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn close_waits_for_calls_but_not_for_ever() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let client = Client::builder(world.sqs()).close_timeout(secs(5)).connect().await.unwrap();
    let service = client.service(QUEUE).await.unwrap();
    let (quick, slow, closed) = tokio::join!(
        biased;
        service.call(Job::Sleep(secs(4))),
        service.call(Job::Sleep(secs(6))),
        client.close(),
    );
    assert!(quick.is_ok() && closed.is_ok());
    assert_fails(slow, FailureKind::Closed, MayHaveRun, "closed");
}

#[tokio::test(start_paused = true)]
async fn a_sweep_takes_dead_queues_and_leaves_live_and_foreign_ones() {
    let world = World::in_process();
    let throttled = world.sqs();
    throttled.inject(Operation::Tag, 2, Fault::Fail(Unavailable));
    throttled.inject(Operation::ListQueues, 1, Fault::Fail(Refused));
    let _alive = Client::connect(throttled).await.unwrap();
    world.create_queue("rpc-reply-untagged").await;
    let dead = Client::connect(world.sqs()).await.unwrap().reply_queue_url().unwrap();
    world.post(&dead, "late", &[]).await;

    let sweeper = Sweeper::new(world.sqs());
    assert_eq!(sweeper.sweep().await.unwrap().kept, 3);
    sleep(secs(400)).await;
    let report = sweeper.sweep().await.unwrap();
    assert_eq!((report.swept, report.kept, report.errors.len()), (vec![dead], 2, 0));
    assert_eq!(world.reply_queues().await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn refused_polls_back_off_show_in_health_and_recover() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let sqs = world.sqs();
    sqs.inject(Operation::Receive, 20, Fault::Fail(Refused));
    let (client, service) = connect(sqs).await;
    let unheard = service.call(echo(1)).await;
    assert_fails(unheard, FailureKind::TimedOut, MayHaveRun, "injected Refused");
    assert!(!client.health().is_healthy());
    assert_eq!(service.call(echo(2)).timeout(secs(120)).await.unwrap(), "2");
    assert!(client.health().is_healthy());
}

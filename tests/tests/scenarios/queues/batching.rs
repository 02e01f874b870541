//! Batches are full under load, absent when idle, and fair to each entry.

use std::time::Duration;

use futures_util::future::join_all;
use sqs_rpc_client::Execution::{DidNotRun, MayHaveRun};
use sqs_rpc_client::TransportErrorKind::{Refused, Unavailable, Uncertain};
use sqs_rpc_client::{Client, FailureKind, Transport};
use sqs_rpc_server::Outcome;
use sqs_rpc_tests::{Fault, Operation};
use tokio::task::JoinSet;
use tokio::task::coop::{consume_budget, has_budget_remaining};
use tokio::time::Instant;

use crate::world::{
    Job, QUEUE, World, assert_fails, connect, echo, keep_in_flight, secs, start, together, until,
};

on_any_endpoint!(batches_are_split_by_size_and_an_oversized_call_does_not_run);
on_both_transports!(
    failed_entries_are_retried_or_reported_to_their_own_callers,
    both_deletes_of_a_message_delivered_twice_can_share_a_batch,
    a_group_keeps_its_order_through_retries,
);

async fn failed_entries_are_retried_or_reported_to_their_own_callers(world: World) {
    let _serving = world.serve().await;
    let sqs = world.sqs();
    let mut hiccups = 2;
    sqs.fail_entries(move |message| {
        if message.body.contains("flaky") && hiccups > 0 {
            hiccups -= 1;
            return Some(Uncertain);
        }
        message.body.contains("bad").then_some(Refused)
    });
    let (_client, service) = connect(sqs).await;

    let texts = ["a", "flaky", "bad", "b"];
    let results = join_all(texts.map(|text| service.call(echo(text)).into_future())).await;
    for (text, result) in texts.into_iter().zip(results) {
        match text {
            "bad" => assert_fails(result, FailureKind::Refused, DidNotRun, "injected"),
            _ => assert_eq!(result.unwrap(), text),
        }
    }
    assert_eq!(world.run_count(), 3);
}

async fn both_deletes_of_a_message_delivered_twice_can_share_a_batch(world: World) {
    let sqs = world.sqs();
    sqs.deliver_twice();
    let serving = start(world.server(sqs.clone())).await;
    let (client, service) = world.connect().await;
    assert_eq!(service.call(echo("once")).await.unwrap(), "once");

    until(async || !sqs.batches(Operation::Delete).is_empty()).await;
    let deletes = sqs.batches(Operation::Delete);
    assert_eq!((deletes[0].entries, deletes[0].accepted), (2, 2));
    assert_eq!((world.run_count(), serving.monitor.count(Outcome::Duplicate)), (1, 1));
    assert_eq!((world.depth(QUEUE).await, client.stats().orphans), (0, 0));
}

async fn batches_are_split_by_size_and_an_oversized_call_does_not_run(world: World) {
    let _serving = world.serve().await;
    let sqs = world.sqs();
    let (client, service) = connect(sqs.clone()).await;
    let texts: Vec<_> = (0..10).map(|n| n.to_string().repeat(200 << 10)).collect();
    let calls: Vec<_> = texts.iter().map(|text| service.call(echo(text)).into_future()).collect();
    let replies = join_all(calls).await;
    assert!(replies.into_iter().map(Result::unwrap).eq(texts));
    assert!(sqs.batches(Operation::Send).iter().all(|batch| batch.entries <= 5));

    let fits_alone = service.call_raw("job", "x".repeat((1 << 20) - 20)).await;
    assert_fails(fits_alone, FailureKind::RequestTooLarge, DidNotRun, "with its attributes");
    assert_eq!((world.run_count(), client.stats().waiters), (10, 0));
}

async fn a_group_keeps_its_order_through_retries(world: World) {
    let serving = start(world.server_on(world.sqs(), "line.fifo")).await;
    let sqs = world.sqs();
    let mut entries = 0;
    sqs.fail_entries(move |_| {
        entries += 1;
        [1, 7].contains(&entries).then_some(Unavailable)
    });
    let service = Client::connect(sqs).await.unwrap().service("line.fifo").await.unwrap();
    let sends = (0..20).map(|n| service.send(echo(n)).group("g").into_future());
    let ids: Vec<_> = join_all(sends).await.into_iter().map(Result::unwrap).collect();

    serving.until(Outcome::Completed, 20).await;
    let runs = world.runs.lock();
    assert_eq!(runs.iter().map(|run| run.correlation_id().unwrap()).collect::<Vec<_>>(), ids);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_a_new_reply_queue_keeps_its_place_in_its_group() {
    let world = World::in_process();
    let serving = start(world.server_on(world.sqs(), "line.fifo")).await;
    let sqs = world.sqs();
    let client = Client::connect(sqs.clone()).await.unwrap();
    let service = client.service("line.fifo").await.unwrap();
    sqs.inject(Operation::CreateQueue, 1, Fault::Delay(secs(3)));
    sqs.delete_queue(&client.reply_queue_url().unwrap()).await.unwrap();
    until(async || client.reply_queue_url().is_none()).await;

    let (call, send) = (service.call(echo(1)).group("g"), service.send(echo(2)).group("g"));
    let (called, second) = tokio::join!(biased; call.into_future(), send.into_future());
    serving.until(Outcome::Completed, 1).await;
    assert_eq!(called.unwrap(), "1");
    assert_eq!(world.runs.lock()[1].correlation_id(), Some(&*second.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_its_order_behind_other_calls_and_in_a_task_that_must_yield() {
    for max_in_flight in [2, 100] {
        let world = World::in_process();
        let serving = start(world.server_on(world.sqs(), "line.fifo")).await;
        let client = Client::builder(world.sqs()).max_in_flight(max_in_flight);
        let service = client.connect().await.unwrap().service("line.fifo").await.unwrap();
        while has_budget_remaining() {
            consume_budget().await;
        }
        let ids = together((0..50).map(|n| service.send(echo(n)).group("g"))).await;
        serving.until(Outcome::Completed, 50).await;
        let runs = world.runs.lock();
        let ran = runs.iter().map(|run| run.correlation_id().unwrap());
        assert!(ran.eq(ids.iter().flatten().map(|id| &**id)), "{max_in_flight}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_waits_only_once_behind_a_busy_clients_other_calls() {
    let world = World::in_process();
    let _serving = start(world.server_on(world.sqs(), "line.fifo")).await;
    let client = Client::builder(world.sqs()).max_in_flight(5).connect().await.unwrap();
    let service = client.service("line.fifo").await.unwrap();
    let busy = together((0..50).map(async |_| {
        loop {
            service.call(Job::Sleep(secs(1))).unordered().await.unwrap();
        }
    }));
    let of_group = together((0..5).map(|n| service.call(echo(n)).group("g").timeout(secs(15))));
    tokio::select! {
        biased;
        _ = busy => {}
        results = of_group => assert!(results.iter().all(Result::is_ok), "{results:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_small_requests_holds_up_no_large_one() {
    let world = World::in_process();
    let _serving = start(world.server_on(world.sqs(), "line.fifo")).await;
    let service = Client::connect(world.sqs()).await.unwrap().service("line.fifo").await.unwrap();
    let mut small = JoinSet::new();
    small.extend((0..2000).map(|n| service.send(echo(n)).group("small").into_future()));
    small.join_next().await;
    for _ in 0..2 {
        service.send(echo("x".repeat(100_000))).group("large").await.unwrap();
    }
    let sent_meanwhile = std::iter::from_fn(|| small.try_join_next()).count();
    assert!(sent_meanwhile < 1000, "{sent_meanwhile}");
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_waits_for_no_timer() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let started = Instant::now();
    for n in 0..20 {
        service.call(echo(n)).await.unwrap();
    }
    assert_eq!(started.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn under_load_a_call_costs_under_four_tenths_of_a_request_even_with_64_slots() {
    let world = World::in_process();
    let serving = world.serve().await;
    let (_client, service) = world.connect().await;
    keep_in_flight(&service, 512, 20).await;
    serving.stop().await;
    let per_call = world.broker.request_count() as f64 / 10_240.0;
    assert!(per_call <= 0.4, "{per_call}");
}

#[tokio::test(start_paused = true)]
async fn slow_requests_overlap_and_stay_full() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.add_latency(Duration::from_millis(10));
    let _serving = start(world.server(sqs.clone()).max_concurrency(512)).await;
    let (_client, service) = connect(sqs).await;
    let started = Instant::now();
    keep_in_flight(&service, 512, 20).await;
    let per_second = 10_240.0 / started.elapsed().as_secs_f64();
    let per_call = world.broker.request_count() as f64 / 10_240.0;
    assert!(per_second >= 5000.0 && per_call <= 0.36, "{per_second} a second, {per_call} a call");
}

#[tokio::test(start_paused = true)]
async fn a_send_that_may_have_arrived_is_never_reported_as_not_run() {
    let world = World::in_process();
    world.create_queue(QUEUE).await;
    let sqs = world.sqs();
    let (_client, service) = connect(sqs.clone()).await;

    sqs.inject(Operation::Send, 1, Fault::LoseResponse);
    sqs.inject(Operation::Send, 1, Fault::Fail(Refused));
    assert_fails(service.call(echo(1)).await, FailureKind::Refused, MayHaveRun, "injected");

    sqs.inject(Operation::Send, 1, Fault::Hang);
    let hung = service.call(echo(2)).timeout(secs(1)).await;
    assert_fails(hung, FailureKind::TimedOut, MayHaveRun, "timed out");

    sqs.inject(Operation::Send, 100, Fault::Fail(Unavailable));
    assert_fails(service.call(echo(3)).await, FailureKind::TimedOut, DidNotRun, "Unavailable");
}

//! A handler stops when nobody wants its result.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use sqs_broker::Faults;
use sqs_rpc_client::{Client, FailureKind, Sweeper, Transport};
use sqs_rpc_server::{Context, Outcome, Server};
use sqs_rpc_tests::Operation;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::long_work::fixture::Counter;
use crate::world::{Job, QUEUE, World, connect, connect_as, echo, millis, secs, start, until};

#[tokio::test(start_paused = true)]
async fn like_aws_a_dropped_call_stops_its_handler_and_a_nested_one_within_three_seconds() {
    for dropped_after in [300, 900, 1500, 14_000] {
        let (world, counter) = (World::with_faults(Faults::like_aws()), Arc::<Counter>::default());
        let inner = Server::builder(world.sqs(), "inner").create_queue().cancellable();
        let inner = start(inner.route_raw("nap", {
            let counter = counter.clone();
            move |_, _| {
                let running = counter.enter();
                async move { (sleep(secs(60)).await, drop(running), Ok("null".to_owned())).2 }
            }
        }))
        .await;
        let nested = Client::connect(world.sqs()).await.unwrap().service("inner").await.unwrap();
        // From a task of its own, which is not dropped with the handler.
        let outer =
            world.server(world.sqs()).cancellable().route_raw("outer", move |_, context| {
                let call =
                    tokio::spawn(nested.call_raw("nap", "null").within(&context).into_future());
                async { call.await.unwrap().map_err(|error| error.to_string()) }
            });
        let (outer, (_client, service)) = (start(outer).await, world.connect().await);
        sleep(secs(5)).await;

        let call = tokio::spawn(service.call_raw("outer", "null").timeout(secs(90)).into_future());
        until(async || counter.running() == 1).await;
        sleep(millis(dropped_after)).await;
        call.abort();
        let dropped = Instant::now();
        outer.until(Outcome::Cancelled, 1).await;
        inner.until(Outcome::Cancelled, 1).await;
        assert!(dropped.elapsed() < secs(3) && counter.running() == 0, "{:?}", dropped.elapsed());
        world.until_empty(QUEUE).await;
        world.until_empty("inner").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_under_a_second_costs_no_request_more() {
    let mut requests = Vec::new();
    for is_cancellable in [false, true] {
        let world = World::in_process();
        let (sqs, count) = (world.sqs(), Arc::new(AtomicU32::new(0)));
        let server = world.server(sqs.clone());
        let _server = start(if is_cancellable { server.cancellable() } else { server }).await;
        let (_client, service) = connect(sqs.clone()).await;
        sleep(secs(1)).await;
        let counted = count.clone();
        sqs.guard(move |operation, _| {
            // These come at random times, with or without calls.
            let is_upkeep = matches!(operation, Operation::Tag | Operation::ListQueues);
            Ok(_ = counted.fetch_add((!is_upkeep).into(), Relaxed))
        });
        for _ in 0..10 {
            service.call(Job::Sleep(millis(990))).await.unwrap();
        }
        sleep(secs(3)).await;
        requests.push(count.load(Relaxed));
    }
    assert_eq!(requests[0], requests[1]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_watches_cleans_up_for_five_seconds_and_its_result_is_ignored() {
    let (world, (told, mut heard)) = (World::in_process(), mpsc::unbounded_channel());
    let server = world.server(world.sqs()).cancellable().route_raw(
        "watch",
        move |body, context: Context| {
            let told = told.clone();
            async move {
                context.cancelled().await;
                sleep(secs(body.parse().unwrap())).await;
                told.send(body.clone()).unwrap();
                Ok(body)
            }
        },
    );
    let (server, (client, service)) = (start(server).await, world.connect().await);
    for clean_up in ["6", "4"] {
        timeout(secs(2), service.call_raw("watch", clean_up)).await.unwrap_err();
    }
    server.until(Outcome::Cancelled, 2).await;
    sleep(secs(10)).await;
    assert_eq!((heard.try_recv().unwrap(), heard.is_empty()), ("4".to_owned(), true));
    assert_eq!((server.monitor.count(Outcome::Answered), client.stats().orphans), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn closing_the_client_or_losing_its_queue_cancels_and_a_one_way_request_runs_on() {
    let world = World::in_process();
    let server = start(world.server(world.sqs()).cancellable()).await;
    for (round, pause) in [(1, 200), (2, 2000)] {
        let (client, service) =
            connect_as(Client::builder(world.sqs()).close_timeout(secs(0))).await;
        let call = tokio::spawn(service.call(Job::Sleep(secs(25))).into_future());
        service.send(Job::Sleep(secs(25))).await.unwrap();
        sleep(millis(pause)).await;
        client.close().await.unwrap();
        assert_eq!(call.await.unwrap().unwrap_err().failure().unwrap().kind(), FailureKind::Closed);
        // For two seconds, a queue that is missing may only be new. The last retry comes up to
        // 240 ms after that, by its jitter.
        timeout(millis(2250 - 200), server.until(Outcome::Cancelled, round)).await.unwrap();
    }
    let (client, service) = world.connect().await;
    let _call = tokio::spawn(service.call(Job::Sleep(secs(25))).into_future());
    sleep(secs(2)).await;
    world.sqs().delete_queue(&client.reply_queue_url().unwrap()).await.unwrap();
    timeout(secs(21), server.until(Outcome::Cancelled, 3)).await.unwrap();
    server.until(Outcome::Completed, 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_does_not_cancel_a_handler_that_may_outlive_its_deadline() {
    let world = World::in_process();
    let server = start(world.server(world.sqs()).cancellable().cancel_at_deadline(false)).await;
    let (_client, service) = world.connect().await;
    let began = Instant::now();
    service.call(Job::Sleep(secs(40))).timeout(secs(3)).await.unwrap_err();
    server.until(Outcome::Expired, 1).await;
    assert!(began.elapsed() >= secs(40));
}

#[tokio::test(start_paused = true)]
async fn a_streaming_route_makes_no_other_cancellable_and_a_released_caller_gets_no_notice() {
    let world = World::in_process();
    let server = start(Arc::<Counter>::default().route(world.server(world.sqs()))).await;
    let (_client, service) = world.connect().await;
    timeout(secs(3), service.call(Job::Sleep(secs(20)))).await.unwrap_err();
    server.until(Outcome::Answered, 1).await;
    server.stop().await;

    let server = start(world.server(world.sqs()).cancellable()).await;
    let replies = world.create_queue("rpc-reply-old").await;
    let body = serde_json::to_string(&Job::Sleep(secs(20))).unwrap();
    world.post(QUEUE, &body, &[("Method", "job"), ("ResponseQueueUrl", &replies)]).await;
    server.until(Outcome::Answered, 1).await;
    assert_eq!(world.depth(&replies).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_notice_can_make_a_client_write_only_to_a_control_queue_of_its_services_account() {
    let world = World::in_process();
    let (work, control) =
        (world.create_queue(QUEUE).await, world.create_queue("rpc-control-1").await);
    let (client, _service) = world.connect().await;
    let account = control.rsplit('/').nth(1).unwrap();
    let elsewhere = control.replace(account, "999999999999");
    let before = client.stats().sqs_requests;
    let notice = async |address: &str| {
        let attributes =
            [("Status", "started"), ("CorrelationId", "unknown"), ("ControlQueueUrl", address)];
        world.post(&client.reply_queue_url().unwrap(), "{}", &attributes).await;
        sleep(secs(2)).await;
    };
    for address in [format!("{work}#a"), format!("{elsewhere}#a"), control.clone()] {
        notice(&address).await;
    }
    assert_eq!(client.stats().sqs_requests - before, 1 + 3 * 2, "a poll and a delete for each");
    notice(&format!("{control}#a")).await;
    assert_eq!((world.depth(QUEUE).await, world.depth(&control).await), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_control_queue_ends_with_its_server_or_is_swept() {
    let world = World::in_process();
    let queues = async || world.sqs().list_queues("rpc-control-", None).await.unwrap().urls.len();
    let _plain = world.serve().await;
    let stopped = start(world.server(world.sqs()).cancellable()).await;
    let crashed = start(world.server(world.sqs()).cancellable()).await;
    world.connect().await.1.call(echo(1)).await.unwrap();
    assert_eq!(queues().await, 2);
    stopped.stop().await;
    crashed.crash().await;
    assert_eq!(queues().await, 1);
    sleep(secs(400)).await;
    Sweeper::new(world.sqs()).sweep().await.unwrap();
    assert_eq!(queues().await, 0);
}

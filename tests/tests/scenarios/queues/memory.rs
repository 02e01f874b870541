//! What clients and servers hold of large bodies.

use std::sync::Arc;

use parking_lot::Mutex;
use sqs_rpc_client::Service;
use sqs_rpc_server::{Limits, Outcome};
use sqs_rpc_tests::{Fault, FaultyStore, Operation, Seen};
use tokio::time::{Instant, sleep};

use crate::world::{Job, QUEUE, World, connect, secs, start, together, until};

/// Each takes 100 s.
async fn send_long_jobs(service: &Service, count: usize, bytes_each: usize) {
    let body = r#"{"Sleep":{"secs":100,"nanos":0}}"#.to_owned() + &" ".repeat(bytes_each);
    for sent in together((0..count).map(|_| service.send_raw("job", &*body))).await {
        sent.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_takes_no_more_requests_while_large_ones_fill_its_bytes() {
    let world = World::in_process();
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    send_long_jobs(&service, 60, 100_000).await;

    let serving = start(world.server(world.sqs()).max_held_bytes(1_500_000)).await;
    sleep(secs(50)).await;
    assert_eq!(world.run_count(), 15);
    sleep(secs(400)).await;
    assert_eq!(serving.monitor.count(Outcome::Completed), 60);
}

#[tokio::test(start_paused = true)]
async fn large_requests_that_wait_in_a_room_hold_up_no_other_method() {
    let world = World::in_process();
    let server = world.server(world.sqs()).route_raw("quick", async |body, _| Ok(body));
    let _serving = start(server.limit("job", Limits::concurrency(1)).max_held_bytes(250_000)).await;
    let (_client, service) = world.connect().await;
    send_long_jobs(&service, 60, 100_000).await;
    service.call_raw("quick", "1").timeout(secs(5)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_body_in_the_store_counts_at_its_stated_size() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect_with(&store).await;
    send_long_jobs(&service, 15, 1_100_000).await;
    let _serving = start(world.server(world.sqs()).store(store).max_held_bytes(5_000_000)).await;
    sleep(secs(50)).await;
    assert_eq!(world.run_count(), 10, "what the first poll brought");
}

#[tokio::test(start_paused = true)]
async fn a_request_counts_again_when_it_leaves_its_room() {
    let world = World::in_process();
    let server = world.server(world.sqs()).route_raw("quick", async |body, _| Ok(body));
    let _serving = start(server.limit("job", Limits::concurrency(1)).max_held_bytes(50_000)).await;
    let (_client, service) = world.connect().await;
    service.send(Job::Sleep(secs(1))).await.unwrap();
    send_long_jobs(&service, 1, 100_000).await;
    // The polls that were open have ended by then.
    sleep(secs(30)).await;
    service.call_raw("quick", "1").timeout(secs(5)).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_false_stated_size_counts_for_no_more_than_a_body_can_be() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let attributes = [("Method", "job"), ("ExtendedPayloadSize", "300000000")];
    world.post(service.url(), r#"{"Sleep":{"secs":100,"nanos":0}}"#, &attributes).await;
    sleep(secs(30)).await;
    service.call(Job::Echo(String::new())).timeout(secs(5)).await.unwrap();
    assert_eq!(world.run_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_client_asks_for_no_more_large_replies_at_once_than_fit_in_32_mib() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let sqs = world.sqs();
    sqs.add_latency(secs(1));
    let received = Arc::<Mutex<Vec<Instant>>>::default();
    sqs.watch({
        let received = received.clone();
        move |seen| received.lock().extend(matches!(seen, Seen::Received(_)).then(Instant::now))
    });
    let (_client, service) = connect(sqs).await;
    let call = |_| service.call(Job::Produce { bytes: 1_000_000 }).timeout(secs(100));
    assert!(together((0..150).map(call)).await.iter().all(Result::is_ok));
    let most = received.lock().chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap();
    assert!((20..=34).contains(&most), "{most}");
}

#[tokio::test(start_paused = true)]
async fn replies_that_cannot_leave_count_against_the_same_bytes() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.inject(Operation::Send, 100, Fault::Delay(secs(4)));
    let _serving = start(world.server(sqs).max_held_bytes(250_000)).await;
    let (_client, service) = world.connect().await;
    let mut calls = Vec::new();
    for _ in 0..10 {
        calls.push(tokio::spawn(service.call(Job::Produce { bytes: 100_000 }).into_future()));
        sleep(secs(1) / 10).await;
    }
    // Polls that were open by then still bring theirs.
    assert!((3..=5).contains(&world.run_count()), "{}", world.run_count());
    for call in calls {
        call.await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_lets_go_of_its_body_once_sqs_has_it() {
    let world = World::in_process();
    let queue = world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    let body = Arc::<str>::from("large");
    let call = tokio::spawn(service.call_raw("job", body.clone()).into_future());
    until(async || world.depth(QUEUE).await == 1).await;
    // In process, the broker shares it too.
    world.broker.request("PurgeQueue", serde_json::json!({"QueueUrl": queue})).await.unwrap();
    assert_eq!((Arc::strong_count(&body), call.is_finished()), (1, false));
}

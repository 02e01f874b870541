//! What clients and servers hold of large bodies.

use std::sync::Arc;

use sqs_rpc_server::Outcome;
use sqs_rpc_tests::{Fault, Operation};
use tokio::time::sleep;

use crate::world::{Job, QUEUE, World, secs, start, together, until};

#[tokio::test(start_paused = true)]
async fn a_server_takes_no_more_requests_while_large_ones_fill_its_bytes() {
    let world = World::in_process();
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    let body = r#"{"Sleep":{"secs":100,"nanos":0}}"#.to_owned() + &" ".repeat(100_000);
    together((0..60).map(|_| service.send_raw("job", &*body)))
        .await
        .into_iter()
        .for_each(|it| drop(it.unwrap()));

    let serving = start(world.server(world.sqs()).max_held_bytes(1_500_000)).await;
    sleep(secs(50)).await;
    assert_eq!(world.run_count(), 15);
    sleep(secs(400)).await;
    assert_eq!(serving.monitor.count(Outcome::Completed), 60);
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

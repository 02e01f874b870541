//! Mailboxes that share one reply queue.

use std::collections::BTreeSet;

use sqs_rpc_client::{Client, VirtualQueueError};
use tokio::time::{Instant, sleep};

use crate::world::{Job, World, echo, secs};

on_both_transports!(the_result_of_a_one_way_request_arrives_in_a_virtual_queue);

async fn the_result_of_a_one_way_request_arrives_in_a_virtual_queue(world: World) {
    let _serving = world.serve().await;
    let (client, service) = world.connect().await;
    let mut results = client.virtual_queue("results #1").unwrap();
    let id = service.send(echo("done")).reply_to(results.address()).await.unwrap();
    let message = results.receive().await.unwrap();
    assert_eq!(message.correlation_id(), Some(&*id));
    assert_eq!(message.result::<Job>().unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_cost_no_request_and_leave_nothing() {
    let world = World::in_process();
    let client = Client::connect(world.sqs()).await.unwrap();
    let requests = client.stats().sqs_requests;
    let mut all: Vec<_> =
        (0..100_000).map(|n| client.virtual_queue(&n.to_string()).unwrap()).collect();
    assert_eq!((client.stats().sqs_requests, client.stats().waiters), (requests, 100_000));

    for (n, mailbox) in all.iter_mut().enumerate().step_by(997) {
        client.send_to(mailbox.address(), n.to_string()).await.unwrap();
        assert_eq!(mailbox.receive().await.unwrap().body(), n.to_string());
    }
    drop(all);
    assert_eq!(client.stats().waiters, 0);
}

#[tokio::test(start_paused = true)]
async fn a_full_one_loses_nothing_holds_up_no_other_and_costs_little() {
    let world = World::in_process();
    let client = Client::builder(world.sqs()).virtual_queue_capacity(5).connect().await.unwrap();
    let [mut full, mut other] = ["full", "other"].map(|name| client.virtual_queue(name).unwrap());
    let sent: BTreeSet<_> = (0..15).map(|n| n.to_string()).collect();
    for body in &sent {
        client.send_to(full.address(), &**body).await.unwrap();
    }
    let started = Instant::now();
    client.send_to(other.address(), "quick").await.unwrap();
    assert_eq!((other.receive().await.unwrap().body(), started.elapsed()), ("quick", secs(0)));

    let requests = client.stats().sqs_requests;
    sleep(secs(120)).await;
    assert!(client.stats().sqs_requests - requests < 40, "{:?}", client.stats());
    let mut received = BTreeSet::new();
    while received.len() < sent.len() {
        received.insert(full.receive().await.unwrap().body().to_owned());
    }
    assert_eq!(received, sent);
}

#[tokio::test(start_paused = true)]
async fn names_are_checked_and_closing_ends_them_all() {
    let world = World::in_process();
    let client = Client::builder(world.sqs()).max_virtual_queues(1).connect().await.unwrap();
    let mut only = client.virtual_queue("a").unwrap();
    assert_eq!(client.virtual_queue("").unwrap_err(), VirtualQueueError::InvalidName);
    assert_eq!(client.virtual_queue("a").unwrap_err(), VirtualQueueError::NameInUse);
    assert_eq!(client.virtual_queue("b").unwrap_err(), VirtualQueueError::TooMany);
    client.close().await.unwrap();
    assert_eq!(only.receive().await.unwrap_err(), VirtualQueueError::Closed);
    assert_eq!(client.virtual_queue("b").unwrap_err(), VirtualQueueError::Closed);
}

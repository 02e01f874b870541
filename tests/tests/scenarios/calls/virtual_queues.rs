//! Mailboxes that share one reply queue.

use std::collections::BTreeSet;

use sqs_broker::Faults;
use sqs_rpc_client::{Client, VirtualQueue, VirtualQueueError};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::world::{Job, World, echo, millis, secs};

on_any_endpoint!(the_result_of_a_one_way_request_arrives_in_a_virtual_queue);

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
async fn one_that_is_not_read_loses_nothing_holds_up_no_other_and_costs_little() {
    let world = World::in_process();
    let client = Client::builder(world.sqs()).connect().await.unwrap();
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

/// Sends the numbers below `count` to `address`, from a client of its own.
async fn flood(world: &World, address: &str, count: u32) {
    let sender = Client::connect(world.sqs()).await.unwrap();
    let sends = (0..count).map(|n| sender.send_to(address, n.to_string()).into_future());
    assert!(sends.collect::<JoinSet<_>>().join_all().await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_burst_arrives_whole_at_its_readers_pace() {
    let world = World::with_faults(Faults::like_aws());
    let client = Client::connect(world.sqs()).await.unwrap();
    let mut mailbox = client.virtual_queue("box").unwrap();
    let (address, started) = (mailbox.address().to_owned(), Instant::now());
    let read = async {
        let mut seen = BTreeSet::new();
        while seen.len() < 50_000 {
            seen.insert(mailbox.receive().await.unwrap().body().to_owned());
            sleep(millis(1)).await;
        }
    };
    let both = async { tokio::join!(flood(&world, &address, 50_000), read) };
    tokio::time::timeout(secs(75), both).await.unwrap();
    assert!(started.elapsed() < secs(53), "{:?}", started.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_mailbox_that_nobody_reads_holds_up_no_call() {
    let world = World::with_faults(Faults::new().latency(millis(20)..=millis(20)));
    let _serving = world.serve().await;
    let (client, service) = world.connect().await;
    let unread = client.virtual_queue("box").unwrap();
    // More than SQS lets a queue have in flight.
    flood(&world, unread.address(), 125_000).await;
    sleep(secs(1)).await;
    for n in 0..10 {
        let started = Instant::now();
        service.call(echo(n)).await.unwrap();
        assert!(started.elapsed() <= millis(60), "{:?}", started.elapsed());
        sleep(secs(1)).await;
    }
    assert_eq!(world.depth(&client.reply_queue_url().unwrap()).await, 0);
}

/// What can be read now: the length of each body, and each loss as a negative number.
fn read_all(mailbox: &mut VirtualQueue) -> Vec<i64> {
    let next = || match mailbox.try_receive() {
        Ok(message) => message.map(|message| message.body().len().try_into().unwrap()),
        Err(VirtualQueueError::Overflowed) => Some(-i64::try_from(mailbox.lost()).unwrap()),
        Err(error) => panic!("{error}"),
    };
    std::iter::from_fn(next).collect()
}

async fn send_sizes(client: &Client, mailbox: &VirtualQueue, sizes: &[usize]) {
    for &size in sizes {
        client.send_to(mailbox.address(), "x".repeat(size)).await.unwrap();
    }
    sleep(secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn past_its_bound_the_reader_is_told_how_many_it_lost_and_where() {
    let world = World::in_process();
    let builder = Client::builder(world.sqs()).virtual_queue_bytes(10_000);
    let client = builder.connect().await.unwrap();
    let mut mailbox = client.virtual_queue("box").unwrap();
    for _ in 0..2 {
        send_sizes(&client, &mailbox, &[4000, 4001, 4002, 4003, 1000, 4004]).await;
        assert_eq!(read_all(&mut mailbox), [4000, 4001, -2, 1000, -1]);
    }
    assert_eq!(client.stats().orphans, 0);
}

#[tokio::test(start_paused = true)]
async fn all_share_a_bound_and_an_empty_one_still_takes_a_message() {
    let world = World::in_process();
    let builder = Client::builder(world.sqs()).max_unread_bytes(10_000);
    let client = builder.connect().await.unwrap();
    let [unread, mut other] = ["unread", "other"].map(|name| client.virtual_queue(name).unwrap());
    send_sizes(&client, &unread, &[3000; 4]).await;
    send_sizes(&client, &other, &[3000; 3]).await;
    assert_eq!(read_all(&mut other), [3000, -2]);

    drop(unread);
    send_sizes(&client, &other, &[3000; 4]).await;
    assert_eq!(read_all(&mut other), [3000, 3000, 3000, -1]);
}

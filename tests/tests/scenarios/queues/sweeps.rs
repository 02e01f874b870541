//! Dead clients' queues go without anyone's help.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use sqs_broker::Faults;
use sqs_rpc_client::{Client, Transport, TransportError, TransportErrorKind};
use sqs_rpc_tests::Operation;
use tokio::time::sleep;

use crate::observing::logs::Log;
use crate::world::{Job, World, connect, echo, secs, start, together};

#[tokio::test(start_paused = true)]
async fn one_client_sweeps_a_dead_queue_among_ten_within_a_minute() {
    for seed in 0..20 {
        let world = World::in_process();
        drop(Client::connect(world.sqs()).await.unwrap());
        let others = Client::builder(world.sqs()).reply_queue_prefix("rpc-other-");
        drop(others.connect().await.unwrap());
        sleep(secs(400)).await;
        for n in 0..9 {
            world.create_queue(&format!("rpc-reply-{n}")).await;
        }
        let _client = Client::builder(world.sqs()).seed(seed).connect().await.unwrap();
        sleep(secs(60)).await;
        assert_eq!(world.reply_queues().await.len(), 10, "seed {seed}");
        assert_eq!(world.sqs().list_queues("rpc-other-", None).await.unwrap().urls.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_sweeps_control_queues_and_a_client_many_dead_ones() {
    let world = World::in_process();
    start(world.server(world.sqs()).cancellable()).await.crash().await;
    drop(together((0..200).map(|_| Client::connect(world.sqs()))).await);
    sleep(secs(400)).await;
    let _running = (start(world.server(world.sqs()).cancellable()).await, world.connect().await);
    sleep(secs(1800)).await;
    assert_eq!(world.sqs().list_queues("rpc-", None).await.unwrap().urls.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_clients_that_start_together_stay_within_the_tagging_quota() {
    let (world, log) =
        (World::with_faults(Faults::like_aws()), Log::capture(tracing::Level::DEBUG));
    let (sqs, looks) = (world.sqs(), Arc::new(AtomicU32::new(0)));
    sqs.guard({
        let looks = looks.clone();
        move |operation, _| {
            Ok(_ = looks.fetch_add((operation == Operation::ReadTags).into(), Relaxed))
        }
    });
    let connect = |seed: u64| {
        let prefix = format!("rpc-reply-{}-", seed % 50);
        Client::builder(sqs.clone()).reply_queue_prefix(prefix).seed(seed).connect()
    };
    let _clients = together((0..1000).map(connect)).await;
    sleep(secs(120)).await;
    let (log, looks) = (log.take(), looks.load(Relaxed));
    assert!(!log.contains("Throttl"), "{log}");
    assert!((1..120 * 5).contains(&looks), "{looks}");
}

#[tokio::test(start_paused = true)]
async fn without_the_right_a_client_says_so_once() {
    let (world, log) = (World::in_process(), Log::capture(tracing::Level::WARN));
    let sqs = world.sqs();
    sqs.guard(|operation, _| match operation {
        Operation::ListQueues => Err(TransportError::from_sqs("AccessDenied", "", true)),
        _ => Ok(()),
    });
    let client = Client::connect(sqs).await.unwrap();
    sleep(secs(36_000)).await;
    assert_eq!(log.take().matches("sqs:ListQueues").count(), 1);
    assert!(client.health().is_healthy());
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_heartbeat_has_lapsed_calls_from_a_new_queue_and_still_hears_the_old() {
    let world = World::in_process();
    let (_server, sqs) = (world.serve().await, world.sqs());
    let (client, service) = connect(sqs.clone()).await;
    let old = client.reply_queue_url().unwrap();
    let slow = tokio::spawn(service.call(Job::Sleep(secs(900))).timeout(secs(999)).into_future());
    sqs.guard(|operation, _| match operation {
        Operation::Tag => Err(TransportError::new(TransportErrorKind::Unavailable, "")),
        _ => Ok(()),
    });
    sleep(secs(301)).await;
    sqs.guard(|_, _| Ok(()));
    service.call(echo(1)).await.unwrap();
    assert_ne!(client.reply_queue_url().unwrap(), old);
    assert_eq!(slow.await.unwrap().unwrap(), "rested");
    sleep(secs(101)).await;
    assert_eq!(world.reply_queues().await, [client.reply_queue_url().unwrap()]);
}

//! A server can let its handlers run on while SQS is away.

use sqs_rpc_server::{TransportError, TransportErrorKind};
use sqs_rpc_tests::Operation::{ChangeVisibility, Delete, DeleteQueue, Receive, Send};
use sqs_rpc_tests::{Fault, FaultyStore};
use tokio::time::{sleep, timeout};

use crate::world::{Job, QUEUE, World, millis, secs, start};

#[tokio::test(start_paused = true)]
async fn a_handler_runs_on_through_an_outage_only_if_its_server_opts_in() {
    for (opts_in, outage, runs) in [(false, 12, 2), (true, 12, 1), (true, 100, 1)] {
        let world = World::in_process();
        let sqs = world.sqs();
        let server = world.server(sqs.clone());
        let _server = start(if opts_in { server.run_through_outages() } else { server }).await;
        let (_client, service) = world.connect().await;
        let call =
            tokio::spawn(service.call(Job::Sleep(secs(60))).timeout(secs(300)).into_future());
        sleep(secs(1)).await;
        sqs.guard(|_, _| Err(TransportError::new(TransportErrorKind::Unavailable, "away")));
        sleep(secs(outage)).await;
        sqs.guard(|_, _| Ok(()));
        assert_eq!(call.await.unwrap().unwrap(), "rested");
        world.until_empty(QUEUE).await;
        assert_eq!(world.run_count(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fifo_queue_cannot_opt_in() {
    let world = World::in_process();
    let refused = world.server_on(world.sqs(), "work.fifo").run_through_outages().build().await;
    assert!(refused.unwrap_err().to_string().contains("FIFO"));
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_within_25_seconds_whatever_is_down() {
    for fault in [Fault::Fail(TransportErrorKind::Unavailable), Fault::Hang] {
        let (world, store) = (World::in_process(), FaultyStore::default());
        let sqs = world.sqs();
        let server = world.server(sqs.clone()).store(store.clone()).cancellable();
        let server = server.run_through_outages().build().await.unwrap();
        let (_client, service) = world.connect_with(&store).await;
        for takes in [2, 19, 600] {
            let call = || service.call(Job::Sleep(secs(takes))).timeout(secs(900));
            tokio::spawn(call().into_future());
            tokio::spawn(call().idempotency_key(takes.to_string()).into_future());
        }
        let signal = async {
            sleep(secs(1)).await;
            store.go_down();
            for operation in [Send, Receive, Delete, ChangeVisibility, DeleteQueue] {
                sqs.inject(operation, 10_000, fault);
            }
        };
        timeout(secs(1) + millis(24_900), server.run(signal)).await.unwrap().unwrap_err();
    }
}

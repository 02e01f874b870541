//! Long waits, long handlers, and SQS that turns a process away for a while.

use sqs_broker::Broker;
use sqs_rpc_client::TransportErrorKind::{Refused, Unavailable};
use sqs_rpc_client::{Client, Sweeper, Transport};
use sqs_rpc_server::Outcome;
use sqs_rpc_tests::{Fault, Operation};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::world::{Job, QUEUE, World, connect, echo, sdk_transport, secs, start, until, work};

#[tokio::test(start_paused = true)]
async fn throttled_tagging_fails_no_call_and_stops_no_later_heartbeat() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let sqs = world.sqs();
    sqs.inject(Operation::Tag, 1000, Fault::Fail(Unavailable));
    let (client, service) = connect(sqs.clone()).await;
    let tags = async || world.sqs().queue_tags(&client.reply_queue_url().unwrap()).await.unwrap();
    let at_birth = tags().await;
    for n in 0..14 {
        sleep(secs(10)).await;
        assert_eq!(service.call(echo(n)).await.unwrap(), n.to_string());
    }
    assert_eq!(tags().await, at_birth);
    sqs.mend();
    sleep(secs(25)).await;
    assert_ne!(tags().await, at_birth);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlasts_the_idle_retention_is_answered_beside_a_sweeper() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let sweeping = async {
        for _ in 0..25 {
            sleep(secs(60)).await;
            assert!(Sweeper::new(world.sqs()).sweep().await.unwrap().swept.is_empty());
        }
    };
    let call = service.call(Job::Sleep(secs(1200))).timeout(secs(1500));
    assert_eq!(tokio::join!(call, sweeping).0.unwrap(), "rested");
}

#[tokio::test(start_paused = true)]
async fn a_handler_of_five_visibility_timeouts_runs_once_beside_a_second_server() {
    let world = World::in_process();
    let _servers = (world.serve().await, world.serve().await);
    let (_client, service) = world.connect().await;
    service.call(Job::Sleep(secs(50))).timeout(secs(60)).await.unwrap();
    assert_eq!(world.run_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn renewals_stop_with_their_requests_in_either_order_and_with_a_duplicate() {
    for (first, second, twice) in [(12, 27, false), (27, 12, false), (12, 27, true)] {
        let world = World::in_process();
        let sqs = world.sqs();
        let serving = start(world.server(sqs.clone())).await;
        let sender = world.sqs();
        sender.inject(Operation::Send, twice.into(), Fault::LoseResponse);
        let (_client, service) = connect(sender).await;
        let (a, b) = tokio::join!(
            service.call(Job::Sleep(secs(first))),
            service.call(Job::Sleep(secs(second)))
        );
        assert!(a.is_ok() && b.is_ok());
        world.until_empty(QUEUE).await;

        let renewals = sqs.batches(Operation::ChangeVisibility).len();
        sleep(secs(60)).await;
        assert!(renewals > 0 && sqs.batches(Operation::ChangeVisibility).len() == renewals);
        assert_eq!((world.run_count(), serving.monitor.count(Outcome::Duplicate) > 0), (2, twice));
        serving.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_loses_the_race_with_the_delete_is_no_error() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.inject(Operation::ChangeVisibility, 1, Fault::Delay(secs(3)));
    let serving = start(world.server(sqs.clone())).await;
    let (_client, service) = world.connect().await;
    service.call(Job::Sleep(secs(6))).await.unwrap();

    let monitor = serving.monitor.clone();
    serving.stop().await;
    assert_eq!(sqs.batches(Operation::ChangeVisibility)[0].accepted, 0);
    assert_eq!((monitor.count(Outcome::Answered), monitor.count(Outcome::Interrupted)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn stopping_flushes_the_deletes_that_wait_in_a_batch() {
    let world = World::in_process();
    let sqs = world.sqs();
    let serving = start(world.server(sqs.clone())).await;
    let (_client, service) = world.connect().await;
    for n in 0..3 {
        service.call(echo(n)).await.unwrap();
    }
    assert!(sqs.batches(Operation::Delete).is_empty());
    serving.stop().await;
    assert_eq!(world.depth(QUEUE).await, 0);
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_wrong_credentials_neither_spins_nor_grows_and_then_mends() {
    let world = World::in_process();
    let sqs = world.sqs();
    let serving = start(world.server(sqs.clone())).await;
    let (client, service) = connect(sqs.clone()).await;
    service.call(echo("before")).await.unwrap();
    let tasks = Handle::current().metrics().num_alive_tasks();

    for operation in [Operation::Send, Operation::Receive, Operation::Tag] {
        sqs.inject(operation, 100_000, Fault::Fail(Refused));
    }
    for _ in 0..60 {
        assert!(service.call(echo("refused")).await.is_err());
        sleep(secs(60)).await;
    }
    assert!(!serving.monitor.health().is_healthy() && !client.health().is_healthy());
    assert!(serving.monitor.sqs_requests() < 1000 && client.stats().sqs_requests < 1000);
    assert!(Handle::current().metrics().num_alive_tasks() <= tasks && client.stats().waiters == 0);

    sqs.mend();
    assert_eq!(service.call(echo("after")).await.unwrap(), "after");
    assert!(serving.monitor.health().is_healthy() && client.health().is_healthy());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_in_flight_complete_across_a_restart_of_a_stored_broker() {
    let folder = tempfile::tempdir().unwrap();
    let listener = Broker::builder().open(&folder).unwrap().listen("127.0.0.1:0").await.unwrap();
    let (address, sqs) = (listener.address(), sdk_transport(listener.url()));
    let (started, mut running) = tokio::sync::mpsc::unbounded_channel();
    let (open_gate, gate) = tokio::sync::watch::channel(false);
    let handler = move |job, context| {
        let (started, mut gate) = (started.clone(), gate.clone());
        async move {
            started.send(()).unwrap();
            gate.wait_for(|open| *open).await.unwrap();
            work(job, context).await
        }
    };
    let server = sqs_rpc_server::Server::builder(sqs.clone(), QUEUE).create_queue().route(handler);
    let _serving = start(server.max_concurrency(20)).await;
    let client = Client::connect(sqs).await.unwrap();
    let service = client.service(QUEUE).await.unwrap();
    let calls: JoinSet<_> =
        (0..50).map(|n| service.call(echo(n)).timeout(secs(60)).into_future()).collect();
    running.recv().await.unwrap();

    drop(listener);
    until(async || !client.health().is_healthy()).await;
    open_gate.send(true).unwrap();
    let mut reopened = None;
    until(async || {
        reopened = Broker::builder().open(&folder).ok();
        reopened.is_some()
    })
    .await;
    let _listener = reopened.unwrap().listen(address).await.unwrap();

    let mut replies: Vec<u32> =
        calls.join_all().await.into_iter().map(|it| it.unwrap().parse().unwrap()).collect();
    replies.sort_unstable();
    assert!(replies.into_iter().eq(0..50));
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_hangs_does_not_cost_the_lease() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.inject(Operation::ChangeVisibility, 1, Fault::Hang);
    let _serving = start(world.server(sqs)).await;
    world.connect().await.1.call(Job::Sleep(secs(25))).await.unwrap();
    assert_eq!(world.run_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_is_always_busy_keeps_its_lease_and_meets_its_deadline() {
    let world = World::in_process();
    let sqs = world.sqs();
    let busy = |_, _| async {
        loop {
            tokio::task::coop::consume_budget().await;
        }
    };
    let serving = start(world.server(sqs.clone()).route_raw("busy", busy)).await;
    let (_client, service) = world.connect().await;
    service.send_raw("busy", "{}").expires_in(secs(12)).await.unwrap();
    // Paused time does not move by itself while a task is ready to run.
    for _ in 0..1300 {
        tokio::time::advance(secs(1) / 100).await;
    }
    assert_eq!(serving.monitor.count(Outcome::Expired), 1);
    assert_eq!(sqs.batches(Operation::ChangeVisibility).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_open_polls_of_a_stopping_server_do_not_use_up_a_requests_receives() {
    let world = World::in_process();
    world.broker.set_faults(sqs_broker::Faults::new().lingering_polls(true));
    let server = world.server_on(world.sqs(), "work.fifo").build().await.unwrap();
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let stopping = tokio::spawn(server.run(stopped));
    let service = Client::connect(world.sqs()).await.unwrap().service("work.fifo").await.unwrap();
    // A burst leaves many polls open.
    (0..200)
        .map(|n| service.call(echo(n)).unordered().into_future())
        .collect::<JoinSet<_>>()
        .join_all()
        .await;

    drop(stop);
    service.send(echo("late")).unordered().await.unwrap();
    stopping.await.unwrap().unwrap();
    assert_eq!((world.depth("work.fifo").await, world.depth("work-dlq.fifo").await), (1, 0));
}

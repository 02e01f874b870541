//! Waiting is not failing: a request that is late still runs.

use std::time::Duration;

use sqs_rpc_client::store::{Condition, Store};
use sqs_rpc_client::{Client, JobState, TransportError, TransportErrorKind};
use sqs_rpc_server::Outcome;
use sqs_rpc_tests::{Fault, FaultyStore, Operation};
use tokio::time::sleep;

use crate::observing::logs::Log;
use crate::world::{Job, QUEUE, World, connect_as, echo, secs, start, together};

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test(start_paused = true)]
async fn ten_long_jobs_on_one_slot_all_run() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _server = start(world.server(world.sqs()).store(store.clone()).max_concurrency(1)).await;
    let (_client, service) = world.connect_with(&store).await;
    for id in together((0..10).map(|_| service.start(Job::Sleep(secs(600))))).await {
        assert_eq!(service.attach::<Job>(&id.unwrap()).await.unwrap(), "rested");
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_ten_days_for_a_server_in_a_queue_that_a_server_made() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    world.serve().await.stop().await;
    let (_client, service) =
        connect_as(Client::builder(world.sqs()).store(store.clone()).send_only()).await;
    let id = service.start(echo(1)).await.unwrap();
    sleep(10 * 24 * HOUR).await;
    let _server = world.serve_with(&store).await;
    assert_eq!(service.attach::<Job>(&id).await.unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_redriven_hours_later_runs() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (bare, (_client, service)) = (world.serve().await, world.connect_with(&store).await);
    let id = service.start(echo(1)).await.unwrap();
    sleep(3 * HOUR).await;
    assert_eq!(world.depth("work-dlq").await, 1);
    bare.stop().await;
    let _server = world.serve_with(&store).await;
    world.redrive().await;
    assert_eq!(service.attach::<Job>(&id).await.unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_start_that_is_repeated_late_runs_whether_or_not_the_job_was_seen_lost() {
    for is_seen_lost in [false, true] {
        let (world, store) = (World::in_process(), FaultyStore::default());
        world.create_queue(QUEUE).await;
        let (_client, service) = world.connect_with(&store).await;
        let start = || service.start(echo(1)).idempotency_key("k").start_within(HOUR);
        let first = start().await.unwrap();
        sleep(HOUR + secs(120)).await;
        if is_seen_lost {
            assert_eq!(service.job_status(&first).await.unwrap().state(), JobState::Lost);
        }
        let second = start().await.unwrap();
        let _server = world.serve_with(&store).await;
        assert_eq!(service.attach::<Job>(&second).await.unwrap(), "1");
        sleep(secs(60)).await;
        assert_eq!((first == second, world.run_count()), (!is_seen_lost, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_sqs_refuses_leaves_nothing_but_spares_an_earlier_one() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    world.create_queue(QUEUE).await;
    let sqs = world.sqs();
    let (_client, service) = connect_as(Client::builder(sqs.clone()).store(store.clone())).await;
    let start = || service.start(echo("x".repeat(2 << 20))).idempotency_key("k");
    let refuse = || sqs.inject(Operation::Send, 1, Fault::Fail(TransportErrorKind::Refused));
    refuse();
    start().await.unwrap_err();
    sleep(secs(1)).await;
    assert_eq!(store.keys().await, [""; 0]);

    let id = start().await.unwrap();
    refuse();
    start().await.unwrap_err();
    sleep(secs(1)).await;
    assert_eq!(service.job_status(&id).await.unwrap().state(), JobState::Queued);
}

#[tokio::test(start_paused = true)]
async fn a_server_logs_and_counts_a_job_that_it_drops() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    world.create_queue(QUEUE).await;
    let log = Log::capture(tracing::Level::WARN);
    world.connect_with(&store).await.1.start(echo(1)).start_within(secs(5)).await.unwrap();
    sleep(secs(10)).await;
    world.serve_with(&store).await.until(Outcome::Lost, 1).await;
    assert!(log.take().contains("start_within"));
}

#[tokio::test(start_paused = true)]
async fn an_undeliverable_request_is_answered_once_it_is_redriven() {
    let world = World::in_process();
    let sqs = world.sqs();
    let (server, (client, service)) =
        (start(world.server(sqs.clone())).await, world.connect().await);
    sqs.guard(|operation, _| match operation {
        Operation::Send => Err(TransportError::from_sqs("AccessDenied", "", true)),
        _ => Ok(()),
    });
    let mut results = client.virtual_queue("results").unwrap();
    service.send(echo(1)).reply_to(results.address()).await.unwrap();
    sleep(HOUR).await;
    assert_eq!((world.depth("work-dlq").await, world.run_count()), (1, 1));
    sqs.guard(|_, _| Ok(()));
    world.redrive().await;
    server.until(Outcome::Answered, 1).await;
    assert_eq!(results.receive().await.unwrap().result::<Job>().unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_send_with_a_reply_address_and_an_expiry_waits_for_room() {
    let world = World::in_process();
    let limits = sqs_rpc_server::Limits::concurrency(1).waiting(0);
    let _server = start(world.server(world.sqs()).limit("job", limits)).await;
    let (client, service) = world.connect().await;
    let mut results = client.virtual_queue("results").unwrap();
    for _ in 0..3 {
        let send = service.send(Job::Sleep(secs(5))).reply_to(results.address());
        send.expires_in(HOUR).await.unwrap();
    }
    for _ in 0..3 {
        assert_eq!(results.receive().await.unwrap().result::<Job>().unwrap(), "rested");
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_claim_is_taken_just_as_it_ends_keeps_its_request() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (_server, (_client, service)) =
        (world.serve_with(&store).await, world.connect_with(&store).await);
    let id = service.start(Job::Sleep(secs(1))).await.unwrap();
    sleep(secs(1) / 2).await;
    // Another server takes it over, and dies.
    let key = store.keys().await.remove(0);
    let record = store.get(&key, usize::MAX).await.unwrap().unwrap().bytes;
    let taken = str::from_utf8(&record).unwrap().replace(r#""run":""#, r#""run":"other-"#);
    store.put(&key, taken.into_bytes().into(), Condition::Always).await.unwrap();
    let result = tokio::time::timeout(secs(60), service.attach::<Job>(&id)).await;
    assert_eq!((result.unwrap().unwrap().as_str(), world.run_count()), ("rested", 2));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_waits_past_its_keys_expiry_does_not_run() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (first, (client, service)) = (world.serve_with(&store).await, world.connect().await);
    service.call(echo(1)).idempotency_key("k").await.unwrap();
    first.stop().await;
    service.send(echo(1)).idempotency_key("k").await.unwrap();
    client.close().await.unwrap();
    sleep(48 * HOUR).await;
    world.serve_with(&store).await.until(Outcome::Completed, 1).await;
    assert_eq!(world.run_count(), 1);
}

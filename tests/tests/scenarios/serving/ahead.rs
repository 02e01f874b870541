//! A server takes requests ahead of its slots, but only those that it can start soon.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sqs_broker::Faults;
use sqs_rpc_client::{Service, TransportErrorKind};
use sqs_rpc_server::{Context, Outcome};
use sqs_rpc_tests::{Faulty, Seen};
use tokio::time::{Instant, sleep};

use crate::world::{
    Job, QUEUE, Serving, World, echo, keep_in_flight, millis, secs, start, together, work,
};

const SLOTS: usize = 8;

fn distant() -> World {
    World::with_faults(Faults::new().latency(millis(20)..=millis(40)))
}

/// Also gives the count of the slow requests that it has received.
async fn serve(world: &World) -> (Serving, Arc<AtomicUsize>) {
    serve_through(world, world.sqs()).await
}

async fn serve_through(world: &World, sqs: Faulty) -> (Serving, Arc<AtomicUsize>) {
    let slow = Arc::<AtomicUsize>::default();
    let count = slow.clone();
    sqs.watch(move |seen| {
        count.fetch_add(
            matches!(seen, Seen::Received(it) if it.body.contains("Sleep")).into(),
            Relaxed,
        );
    });
    (start(world.server(sqs).max_concurrency(SLOTS)).await, slow)
}

async fn send_slow(service: &Service, count: usize) {
    let sent = together((0..count).map(|_| service.send(Job::Sleep(secs(60))))).await;
    assert!(sent.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn quick_handlers_are_kept_busy_and_never_outnumber_the_slots() {
    let (world, counts) = (distant(), Arc::<(AtomicUsize, AtomicUsize)>::default());
    let shared = counts.clone();
    let handler = move |job: Job, context: Context| {
        let counts = shared.clone();
        async move {
            counts.1.fetch_max(counts.0.fetch_add(1, Relaxed) + 1, Relaxed);
            sleep(millis(20)).await;
            counts.0.fetch_sub(1, Relaxed);
            work(job, context).await
        }
    };
    let server = sqs_rpc_server::Server::builder(world.sqs(), QUEUE).create_queue();
    let _server = start(server.max_concurrency(SLOTS).route(handler)).await;
    let (_client, service) = world.connect().await;
    let began = Instant::now();
    keep_in_flight(&service, 100, 16).await;
    assert_eq!(counts.1.load(Relaxed), SLOTS);
    let handlers_alone = millis(20) * 1600 / 8;
    assert!(began.elapsed() < handlers_alone * 5 / 4, "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn soon_after_a_quick_burst_slow_requests_are_left_for_a_new_server() {
    let world = distant();
    let (_first, taken) = serve(&world).await;
    let (_client, service) = world.connect().await;
    keep_in_flight(&service, 100, 10).await;
    sleep(millis(1200)).await;
    send_slow(&service, 2 * SLOTS).await;
    sleep(secs(1)).await;
    assert_eq!(taken.load(Relaxed), SLOTS);
    let _second = serve(&world).await;
    sleep(secs(1)).await;
    assert_eq!(world.run_count(), 1000 + 2 * SLOTS);
}

#[tokio::test(start_paused = true)]
async fn slow_handlers_that_end_together_take_nothing_ahead() {
    let world = distant();
    let (_server, taken) = serve(&world).await;
    send_slow(&world.connect().await.1, 10 * SLOTS).await;
    sleep(secs(30)).await;
    for round in 1..=5 {
        assert_eq!(taken.load(Relaxed), round * SLOTS);
        sleep(secs(60)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn when_handlers_turn_slow_in_a_burst_what_was_taken_goes_to_an_idle_server_as_new() {
    let world = distant();
    let (first, taken) = serve(&world).await;
    let (_client, service) = world.connect().await;
    together((0..500).map(|n| service.send(echo(n)))).await;
    send_slow(&service, 3 * SLOTS).await;
    sleep(secs(5)).await;
    assert!(taken.load(Relaxed) > SLOTS && first.monitor.count(Outcome::HandedBack) > 0);
    let _others = (serve(&world).await, serve(&world).await);
    sleep(secs(2)).await;
    assert_eq!(world.run_count(), 500 + 3 * SLOTS);
    assert!(world.runs.lock().iter().all(|run| run.attempt() == 1));
    sleep(secs(600)).await;
    assert_eq!((world.run_count(), world.depth(QUEUE).await), (500 + 3 * SLOTS, 0));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_may_not_hand_them_back_keeps_a_bounded_number_and_releases_none() {
    let world = distant();
    let sqs = world.sqs();
    sqs.fail_entries(|_| Some(TransportErrorKind::Refused));
    let (_server, taken) = serve_through(&world, sqs).await;
    let (_client, service) = world.connect().await;
    together((0..500).map(|n| service.send(echo(n)))).await;
    send_slow(&service, 10 * SLOTS).await;
    sleep(secs(30)).await;
    assert!((SLOTS + 1..=5 * SLOTS).contains(&taken.load(Relaxed)), "{taken:?}");
    sleep(secs(600)).await;
    assert_eq!((taken.load(Relaxed), world.depth(QUEUE).await), (10 * SLOTS, 0));
}

#[tokio::test(start_paused = true)]
async fn no_call_is_taken_ahead_only_to_be_rejected_by_its_methods_limit() {
    let world = distant();
    let limits = sqs_rpc_server::Limits::concurrency(SLOTS).waiting(0);
    let _server =
        start(world.server(world.sqs()).max_concurrency(SLOTS).limit("job", limits)).await;
    let (_client, service) = world.connect().await;
    let results = together((0..300).map(|_| service.call(Job::Sleep(millis(20))))).await;
    assert_eq!(results.iter().flatten().count(), 300);
}

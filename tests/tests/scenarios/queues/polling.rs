//! Speed and cost when receives are slow and partial. On fake time, only SQS's delays count.

use sqs_broker::Faults;
use sqs_rpc_core::Transport;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::world::{Job, QUEUE, World, echo, keep_in_flight, millis, secs, start};

fn distant(partial: bool) -> Faults {
    Faults::new().latency(millis(40)..=millis(40)).partial_receives(partial.into())
}

/// Calls a second, and SQS requests a call.
async fn measure(faults: Faults, slots: usize, callers: u32) -> (f64, f64) {
    let world = World::with_faults(faults);
    let _serving = start(world.server(world.sqs()).max_concurrency(slots)).await;
    let (_client, service) = world.connect().await;
    let (started, calls) = (Instant::now(), f64::from(callers * 40));
    keep_in_flight(&service, callers, 40).await;
    (calls / started.elapsed().as_secs_f64(), world.broker.request_count() as f64 / calls)
}

#[tokio::test(start_paused = true)]
async fn partial_receives_cost_little_speed() {
    for (slots, least_share) in [(512, 0.9), (64, 0.7)] {
        let (full, _) = measure(distant(false), slots, 128).await;
        let (partial, cost) = measure(distant(true), slots, 128).await;
        assert!(partial >= least_share * full && cost <= 1.6, "{partial} of {full} at {cost}");
    }
}

#[tokio::test(start_paused = true)]
async fn full_receives_are_quick_and_cheap() {
    for (slots, least_rate) in [(512, 1450.0), (64, 720.0)] {
        let (rate, cost) = measure(distant(false), slots, 128).await;
        assert!(rate >= least_rate && cost <= 0.63, "{rate} a second at {cost}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_from_idle_is_at_full_speed_within_a_second() {
    for slots in [512, 64] {
        let world = World::with_faults(Faults::like_aws());
        let _serving = start(world.server(world.sqs()).max_concurrency(slots)).await;
        let (_client, service) = world.connect().await;
        let burst = async || {
            let started = Instant::now();
            keep_in_flight(&service, 500, 1).await;
            started.elapsed()
        };
        sleep(secs(60)).await;
        let from_idle = burst().await;
        keep_in_flight(&service, 500, 5).await;
        let when_warm = burst().await;
        assert!(
            from_idle < secs(1) && from_idle < when_warm + millis(400),
            "{from_idle:?}, {when_warm:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_burst_each_end_is_back_to_one_poll() {
    let world = World::with_faults(Faults::like_aws());
    let serving = start(world.server(world.sqs()).max_concurrency(512)).await;
    let (client, service) = world.connect().await;
    keep_in_flight(&service, 500, 4).await;
    sleep(secs(1)).await;

    let requests = || (client.stats().sqs_requests, serving.monitor.sqs_requests());
    let before = requests();
    sleep(secs(600)).await;
    let (by_client, by_server) = (requests().0 - before.0, requests().1 - before.1);
    // Three polls a minute, and the client's heartbeats and sweeps.
    assert!(by_client <= 30 + 6 + 2 && by_server <= 30, "{by_client}, {by_server}");
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_far_apart_open_no_second_poll() {
    let world = World::with_faults(distant(true));
    let serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let before = serving.monitor.sqs_requests();
    for n in 0..50 {
        sleep(secs(1)).await;
        service.call(echo(n)).await.unwrap();
    }
    sleep(secs(1)).await;
    assert_eq!(serving.monitor.sqs_requests() - before, 50 * 3);
}

#[tokio::test(start_paused = true)]
async fn a_server_takes_no_more_than_it_can_run_when_receives_turn_full() {
    let world = World::with_faults(distant(true));
    let _serving = start(world.server(world.sqs()).max_concurrency(20)).await;
    let (_client, service) = world.connect().await;
    keep_in_flight(&service, 50, 10).await;
    world.runs.lock().clear();
    // The polls for requests ahead of the slots end within a second.
    sleep(secs(2)).await;

    let slow = |_| service.send(Job::Sleep(secs(8))).into_future();
    (0..2000).map(slow).collect::<JoinSet<_>>().join_all().await;
    sleep(secs(4)).await;
    let attributes = world.sqs().queue_attributes(QUEUE).await.unwrap();
    assert_eq!(
        (world.run_count(), &*attributes["ApproximateNumberOfMessagesNotVisible"]),
        (20, "20")
    );
}

//! Many delays, for long, while things go wrong.
//!
//! Each test covers two days. `SQS_RPC_DAYS=366` makes them last for 60 days and for a year.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use sqs_broker::Faults;
use sqs_rpc_client::Client;
use sqs_rpc_server::Outcome;
use sqs_rpc_tests::{Fault, Operation, Seen};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{DAY, Runs};
use crate::world::{QUEUE, World, connect_as, millis, secs, start};

fn longest(most_days: u32) -> Duration {
    DAY * std::env::var("SQS_RPC_DAYS").map_or(2, |days| days.parse().unwrap()).min(most_days)
}

/// Sends 1,000 requests, with as many under a minute as between an hour and two days. Crashes or
/// restarts a server now and then until all are due, each time just as it passes a request on.
///
/// Gives how late each request first ran, with the crashes in its last half hour.
async fn lateness(faults: Faults) -> Vec<(Duration, u32)> {
    let (world, runs, mut rng) = (World::in_process(), Runs::default(), Rng::with_seed(1));
    let mut sqs = world.sqs();
    let mut serving = start(runs.server(sqs.clone()).seed(0)).await;
    let (_client, service) = connect_as(Client::builder(world.sqs()).send_only().seed(1)).await;
    world.broker.set_faults(faults.clone());
    let mut dues = Vec::new();
    for number in 0..1000 {
        let delay = longest(60).as_secs_f64().powf(f64::from(number) / 999.0);
        dues.push(Instant::now() + Duration::from_secs_f64(delay));
        let send = service.send_raw("m", number.to_string()).timeout(secs(600));
        send.delay(Duration::from_secs_f64(delay)).await.unwrap();
    }
    let mut crashes = Vec::new();
    while Instant::now() < dues[999] + secs(1200) {
        sleep(secs(rng.u64(1..3600))).await;
        // Before the copy is sent, or between that and the delete.
        sqs.inject([Operation::Send, Operation::Delete][rng.usize(..2)], 1, Fault::Hang);
        let received = Arc::new(Notify::new());
        let tell = received.clone();
        sqs.watch(move |_| tell.notify_one());
        let _unless_all_have_run = timeout(secs(900), received.notified()).await;
        sleep(millis(rng.u64(..200))).await;
        if rng.bool() {
            serving.crash().await;
        } else {
            sqs.mend();
            serving.stop_anyhow().await;
        }
        crashes.push(Instant::now());
        world.broker.set_faults(Faults::new());
        sqs = world.sqs();
        serving = start(runs.server(sqs.clone()).seed(rng.u64(..))).await;
        world.broker.set_faults(faults.clone());
    }
    world.broker.set_faults(Faults::new());
    assert_eq!(world.depth("work-dlq").await, 0);
    let runs = runs.all();
    let late = |(number, due): (usize, &Instant)| {
        let first = runs.iter().find(|(body, _)| *body == number.to_string());
        let &(_, ran) = first.unwrap_or_else(|| panic!("request {number} is lost"));
        let crashes = crashes.iter().filter(|&&at| at <= ran && at + secs(1800) > *due).count();
        let late = ran.checked_duration_since(*due);
        (late.unwrap_or_else(|| panic!("request {number} is early")), crashes.try_into().unwrap())
    };
    dues.iter().enumerate().map(late).collect()
}

#[tokio::test(start_paused = true)]
async fn none_is_early_and_only_a_crash_makes_one_over_five_seconds_late() {
    for (late, crashes) in lateness(Faults::new().latency(millis(5)..=millis(40))).await {
        assert!(late <= secs(5) + secs(10) * crashes, "{late:?} after {crashes} crashes");
    }
}

#[tokio::test(start_paused = true)]
async fn none_is_early_or_lost_under_the_brokers_faults() {
    let faults = Faults::like_aws().duplicates(0.01).throttling(0.02).server_errors(0.02);
    let lateness = lateness(faults.lost_responses(0.02).failed_entries(0.02)).await;
    assert!(lateness.iter().all(|&(late, _)| late < secs(120)), "{:?}", lateness.iter().max());
}

#[tokio::test(start_paused = true)]
async fn duplicates_do_not_pile_up_among_three_servers() {
    let faults = Faults::new().duplicates(0.01).latency(millis(5)..=millis(40));
    let (world, runs) = (World::with_faults(faults), Runs::default());
    let (mut servers, sent) = (Vec::new(), Arc::<AtomicU64>::default());
    for seed in 0..3 {
        let (sqs, sent) = (world.sqs(), sent.clone());
        sqs.watch(move |seen| _ = sent.fetch_add(matches!(seen, Seen::Sent(..)).into(), Relaxed));
        // Each takes one message at a time, so that copies go to different servers.
        servers.push(start(runs.server(sqs).max_concurrency(1).seed(seed)).await);
    }
    let (_client, service) = connect_as(Client::builder(world.sqs()).send_only().seed(9)).await;
    for number in 0..20 {
        service.send_raw("m", number.to_string()).delay(longest(366)).await.unwrap();
        sleep(secs(7)).await;
    }
    sleep(longest(366) + secs(60)).await;

    let hops = 20 * longest(366).as_secs() / 900;
    let merged: u64 = servers.iter().map(|it| it.monitor.count(Outcome::Duplicate)).sum();
    println!("{} copies sent for {hops} hops, and {merged} merged", sent.load(Relaxed));
    assert!(merged > hops / 400 && (hops + hops / 1000..2 * hops).contains(&sent.load(Relaxed)));
    // The copies that are left can run on different servers.
    assert!((20..40).contains(&runs.all().len()) && world.depth(QUEUE).await == 0);
}

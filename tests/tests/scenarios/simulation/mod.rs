//! Clients and servers on fake time, over a faulty broker, while things crash and vanish.
//!
//! `SQS_RPC_SEEDS=0..10000` runs other seeds, and `SQS_RPC_SEEDS=7..8` replays one.

mod actors;
mod ledger;
mod long_work;
mod tenants;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use sqs_broker::{Broker, Clock, Faults};
use sqs_rpc_client::{RejectionCode, Sweeper, Transport};
use sqs_rpc_core::ReceiveOptions;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::actors::{RunningClient, Stage, Task, Work};
use self::ledger::{Asked, Ledger};
use crate::world::{self, rejection, secs, together};

const SERVERS: usize = 3;
const CLIENTS: usize = 3;
const STEPS: usize = 120;

#[test]
fn the_promises_hold_under_faults() {
    run_seeds(simulate);
}

#[test]
fn the_promises_of_long_work_hold_under_faults() {
    run_seeds(long_work::simulate);
}

#[test]
fn tenants_stay_apart_and_lose_nothing_through_backlogs_and_denials() {
    run_seeds(tenants::simulate);
}

fn run_seeds(simulate: fn(u64) -> Vec<String>) {
    let threads = thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || {
                for seed in seeds().skip(first).step_by(threads) {
                    assert!(catch_unwind(|| simulate(seed)).is_ok(), "seed {seed} broke a promise");
                }
            });
        }
    });
}

#[test]
fn a_seed_replays_its_run() {
    for (seed, simulate) in seeds()
        .take(10)
        .flat_map(|it| [simulate, long_work::simulate, tenants::simulate].map(|run| (it, run)))
    {
        let (first, second) = (simulate(seed), simulate(seed));
        first.iter().zip(&second).for_each(|(a, b)| assert_eq!(a, b, "seed {seed}"));
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
    assert_ne!(simulate(0), simulate(1));
}

#[test]
fn the_first_seeds_meet_all_that_the_checks_are_for() {
    let story = (0..12).flat_map(simulate).collect::<Vec<_>>().concat();
    for sign in [
        "in a pack: None",
        "in a pack: Some(Refused)",
        "answered: Some(Refused)",
        "gets mail",
        "ResponseTooLarge",
        "panicked",
        "follows",
        "comes behind another",
    ] {
        assert!(story.contains(sign), "no run has {sign:?}");
    }
}

fn seeds() -> Range<u64> {
    let range = std::env::var("SQS_RPC_SEEDS").unwrap_or("0..100".to_owned());
    let (first, end) = range.split_once("..").expect("a range such as 0..200");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Gives the story of the run.
fn simulate(seed: u64) -> Vec<String> {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut rng = Rng::with_seed(seed);
        let broker = Broker::builder().clock(Clock::tokio()).seed(seed).build();
        let queue = if rng.u8(..4) == 0 { "work.fifo" } else { "work" };
        let duplicates = rng.bool();
        let mut stage = Stage {
            broker,
            queue,
            rng,
            ledger: Ledger::new(duplicates),
            is_stormy: Arc::new(true.into()),
        };
        storm(&mut stage, duplicates).await;
        calm(&mut stage).await;
        check_nothing_is_left(&stage).await;
        stage.ledger.verdict()
    })
}

fn faults(rng: &mut Rng, duplicates: bool) -> Faults {
    let latency = Duration::from_millis(rng.u64(..400));
    let (lingering, partial, limited) = (rng.bool(), rng.bool(), rng.bool());
    let mut span = |most: u64| Duration::from_millis(if rng.bool() { rng.u64(..most) } else { 0 });
    let (new, deleted, lag, skew) = (span(3000), span(60_000), span(60_000), span(1_200_000));
    let mut chance = || if rng.bool() { rng.f64() * 0.2 } else { 0.0 };
    Faults::new()
        .duplicates(if duplicates { 0.1 + chance() } else { 0.0 })
        .reordering(chance())
        .throttling(chance())
        .server_errors(chance())
        .lost_responses(chance())
        .failed_entries(chance())
        .latency(Duration::ZERO..=latency)
        .lingering_polls(lingering)
        .partial_receives(partial.into())
        .new_queue_delay(new)
        .deleted_queue_delay(deleted)
        .count_lag(lag)
        .rate_limits(limited)
        .denials(chance() / 4.0)
        .clock_skew(skew)
}

async fn storm(stage: &mut Stage, duplicates: bool) {
    let (mut servers, mut clients, mut stopping) = (Vec::new(), Vec::new(), JoinSet::new());
    for _ in 0..SERVERS {
        servers.push(stage.start_server().await);
    }
    for _ in 0..CLIENTS {
        clients.push(stage.start_client().await);
    }
    stage.broker.set_faults(faults(&mut stage.rng, duplicates));

    for _ in 0..STEPS {
        sleep(Duration::from_millis(stage.rng.u64(..1000))).await;
        let (server, client) = (stage.rng.usize(..SERVERS), stage.rng.usize(..CLIENTS));
        match stage.rng.u8(..100) {
            0..4 => servers[server] = stage.start_server().await, // The old one crashes.
            4..7 => {
                let successor = stage.start_server().await;
                stopping.spawn(std::mem::replace(&mut servers[server], successor).stop());
            }
            7..9 => clients[client] = stage.start_client().await, // The old one vanishes.
            9..12 => {
                if let Some(queue) = clients[client].client.reply_queue_url() {
                    stage.ledger.deleting_queue(&queue);
                    let _may_be_throttled = stage.broker.transport().delete_queue(&queue).await;
                }
            }
            12..17 => {
                (0..stage.rng.u8(5..25)).for_each(|_| stage.request(&mut clients[client], true))
            }
            _ => (0..stage.rng.u8(1..5)).for_each(|_| stage.request(&mut clients[client], false)),
        }
    }

    stage.broker.set_faults(Faults::new());
    stage.is_stormy.store(false, Ordering::Relaxed);
    for client in &mut clients {
        client.wait_for_requests().await;
    }
    stopping.join_all().await;
    wait_until_drained(stage).await;
    for client in clients {
        check_has_recovered(stage, &client).await;
        client.close(&stage.ledger).await;
    }
    for server in servers {
        server.stop().await;
    }
}

/// A request that keeps failing takes under 35 minutes to be dead-lettered, but in a FIFO group
/// each waits for the one before it.
async fn wait_until_drained(stage: &Stage) {
    let (mut fewest, mut since) = (usize::MAX, Instant::now());
    while fewest > 0 {
        let left = depth(stage, stage.queue).await;
        if left < fewest {
            (fewest, since) = (left, Instant::now());
        }
        assert!(since.elapsed() < secs(35 * 60), "the queue drains: {left} are stuck");
        // After the last look, this lets every back-off end.
        sleep(secs(60)).await;
    }
}

/// Those who lived through the faults work as before, and leave no reply in their queues.
async fn check_has_recovered(stage: &Stage, client: &RunningClient) {
    let call = |_| {
        let asked = Asked { deadline: Some(Instant::now() + secs(1)), ..Asked::default() };
        let task =
            Task { id: stage.ledger.open(asked), takes: Duration::ZERO, work: Work::Succeed };
        client.service.call(task).unordered().timeout(secs(1))
    };
    for result in together((0..5).map(call)).await {
        let is_answered = result.is_ok() || rejection(&result) == Some(RejectionCode::Overloaded);
        assert!(is_answered, "a call succeeds after the faults: {result:?}");
    }
    // The delete of a reply waits a second for others.
    sleep(secs(2)).await;
    check_is_empty(stage, &client.client.reply_queue_url().unwrap()).await;
}

async fn depth(stage: &Stage, queue: &str) -> usize {
    world::depth(stage.broker.transport().queue_attributes(queue).await.unwrap())
}

async fn check_is_empty(stage: &Stage, queue: &str) {
    assert_eq!(depth(stage, queue).await, 0, "the queues drain: {queue}");
}

/// With the faults gone, a job of several leases runs once and is answered.
async fn calm(stage: &mut Stage) {
    let servers = [stage.start_server().await, stage.start_server().await];
    let client = stage.start_client().await;
    let task =
        Task { id: stage.ledger.open(Asked::default()), takes: secs(25), work: Work::Succeed };
    assert_eq!(client.service.call(task).unordered().await.unwrap().0, task.id);
    assert_eq!(stage.ledger.starts(task.id), 1);
    client.close(&stage.ledger).await;
    for server in servers {
        server.stop().await;
    }
}

async fn check_nothing_is_left(stage: &Stage) {
    let sqs = stage.broker.transport();
    let dead_letter_queue = stage.queue.replace("work", "work-dlq");
    let mut options = ReceiveOptions::new(10, Duration::ZERO);
    options.visibility_timeout = Some(secs(600));
    while let Some(letters) =
        sqs.receive(&dead_letter_queue, options.clone()).await.ok().filter(|it| !it.is_empty())
    {
        letters.iter().for_each(|letter| stage.ledger.dead_lettered(letter));
        let handles: Vec<_> = letters.into_iter().map(|letter| letter.receipt_handle).collect();
        sqs.delete(&dead_letter_queue, &handles).await.unwrap();
    }
    check_is_empty(stage, stage.queue).await;

    // The heartbeats of clients that vanished must be stale, even by a clock that was ahead.
    sleep(secs(3600)).await;
    Sweeper::new(sqs.clone()).sweep().await.unwrap();
    assert_eq!(sqs.list_queues("rpc-reply-", None).await.unwrap().urls, [""; 0]);
    sleep(secs(30)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 1, "only the broker's timer is left");
}

//! A delayed request runs when it is due, as it was sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use sqs_broker::Faults;
use sqs_rpc_client::{Transport, TransportErrorKind};
use sqs_rpc_server::{Next, Outcome, Request, from_fn};
use sqs_rpc_tests::{Fault, Operation};
use tokio::time::{Instant, sleep};

use super::{DAY, Runs};
use crate::world::{Job, QUEUE, Trouble, World, connect, echo, millis, secs, start, until};

#[tokio::test(start_paused = true)]
async fn each_delay_ends_on_time_whether_or_not_sqs_can_do_it_alone() {
    let (world, runs) = (World::in_process(), Runs::default());
    let serving = start(runs.server(world.sqs())).await;
    let (_client, service) = world.connect().await;
    let (began, now) = (Instant::now(), world.sqs().now().unwrap());
    for delay in [Duration::ZERO, millis(1500), secs(900), secs(901), secs(7200)] {
        service.send(echo(1)).delay(delay).await.unwrap();
    }
    for time in [now - DAY, now + secs(60), now + secs(9000)] {
        service.send(echo(1)).at(time).await.unwrap();
    }
    sleep(secs(10_000)).await;
    assert_eq!(runs.seconds_from(began), [0, 0, 2, 60, 900, 902, 7201, 9000]);
    assert_eq!(serving.monitor.count(Outcome::PassedOn), 1 + 8 + 9);
}

async fn a_short_delay_is_the_queues_own(world: World) {
    let runs = Runs::default();
    let _serving = start(runs.server(world.sqs())).await;
    let ((_client, service), began) = (world.connect().await, Instant::now());
    service.send(echo(1)).delay(secs(2)).await.unwrap();
    until(async || !runs.all().is_empty()).await;
    assert!(runs.all()[0].1 >= began + millis(1990));
}

on_any_endpoint!(a_short_delay_is_the_queues_own);

#[tokio::test(start_paused = true)]
async fn it_arrives_with_all_that_it_was_sent_with_and_meets_the_layers_once() {
    let (world, seen) = (World::in_process(), Arc::<AtomicU32>::default());
    let counter = seen.clone();
    let count = from_fn(move |request: Request, next: Next| {
        counter.fetch_add(1, Relaxed);
        next.run(request)
    });
    let _serving = start(world.server(world.sqs()).layer(count)).await;
    let (client, service) = world.connect().await;
    let (mut results, began) = (client.virtual_queue("results").unwrap(), Instant::now());
    let send = service.send(echo("hello")).delay(secs(3600)).expires_in(secs(60)).group("acme");
    let send = send.metadata("a", "b").traceparent("00-1-2-01").tracestate("c=d");
    let id = send.reply_to(results.address()).await.unwrap();

    assert_eq!(results.receive().await.unwrap().body(), r#""hello""#);
    let run = world.runs.lock().remove(0);
    assert_eq!((run.method(), run.correlation_id()), (Some("job"), Some(&*id)));
    assert_eq!((run.traceparent(), run.tracestate()), (Some("00-1-2-01"), Some("c=d")));
    assert_eq!((&*run.metadata()["a"], run.group(), run.attempt()), ("b", Some("acme"), 1));
    assert_eq!(((run.deadline().unwrap() - began).as_secs(), seen.load(Relaxed)), (3661, 1));
}

#[tokio::test(start_paused = true)]
async fn its_lifetime_counts_from_when_it_is_due() {
    let world = World::in_process();
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    for (delay, lifetime) in [(600, 6500), (600, 6700), (3600, 3500), (3600, 3700)] {
        service.send(echo(lifetime)).delay(secs(delay)).expires_in(secs(lifetime)).await.unwrap();
    }
    sleep(secs(7200)).await;
    let runs = Runs::default();
    let serving = start(runs.server(world.sqs())).await;
    serving.until(Outcome::Expired, 2).await;
    world.until_empty(QUEUE).await;
    let bodies = Vec::from_iter(runs.all().into_iter().map(|(body, _)| body));
    assert_eq!(bodies, [r#"{"Echo":"6700"}"#, r#"{"Echo":"3700"}"#]);
}

#[tokio::test(start_paused = true)]
async fn sends_that_are_slow_to_succeed_make_it_no_later() {
    let (world, runs) = (World::in_process(), Runs::default());
    let (servers, clients) = (world.sqs(), world.sqs());
    let _serving = start(runs.server(servers.clone())).await;
    let ((_client, service), began) = (connect(clients.clone()).await, Instant::now());
    service.send(echo(1)).delay(secs(1000)).await.unwrap();
    for sqs in [servers, clients] {
        sqs.inject(Operation::Send, 8, Fault::Fail(TransportErrorKind::Unavailable));
    }
    service.send(echo(2)).delay(secs(600)).await.unwrap();
    assert!(began.elapsed() > secs(5));
    sleep(secs(1100)).await;
    assert_eq!(runs.seconds_from(began), [600, 1001]);
}

#[tokio::test(start_paused = true)]
async fn one_that_fails_when_it_is_due_is_a_dead_letter_and_runs_at_once_when_redriven() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    service.send(Job::Fail(Trouble::Lasting)).delay(secs(3600)).await.unwrap();
    sleep(secs(7200)).await;
    assert_eq!((world.run_count(), world.depth("work-dlq").await), (12, 1));
    world.redrive().await;
    until(async || world.run_count() == 13).await;
}

#[tokio::test(start_paused = true)]
async fn copies_merge_and_one_with_no_correlation_id_gets_one() {
    let (world, runs) = (World::in_process(), Runs::default());
    let sqs = world.sqs();
    sqs.deliver_twice();
    let serving = start(runs.server(sqs)).await;
    let due = world.sqs().now().unwrap() + secs(3600);
    let due = due.duration_since(std::time::UNIX_EPOCH).unwrap().as_millis();
    let options = format!(r#"{{"method":"m","due":{due},"hop":4}}"#);
    let attributes = [("Method", "rpc.later"), ("ResponseQueueUrl", "#"), ("Options", &options)];
    world.post(QUEUE, "1", &attributes).await;
    sleep(secs(4000)).await;
    let counts = [Outcome::PassedOn, Outcome::Duplicate].map(|it| serving.monitor.count(it));
    assert_eq!((counts, runs.all().len()), ([4, 5], 1));
}

/// `docs/later.md` gives this figure.
#[tokio::test(start_paused = true)]
async fn a_day_of_delay_costs_under_400_requests() {
    let requests = async |delay: Option<Duration>| {
        let world = World::with_faults(Faults::new().latency(millis(20)..=millis(20)));
        let serving = world.serve().await;
        let (client, service) = world.connect().await;
        if let Some(delay) = delay {
            service.send(echo(1)).delay(delay).await.unwrap();
        }
        client.close().await.unwrap();
        sleep(DAY / 4 + secs(60)).await;
        serving.monitor.sqs_requests()
    };
    let cost = 4 * (requests(Some(DAY / 4)).await - requests(None).await);
    assert!((288..400).contains(&cost), "{cost}");
}

#[tokio::test(start_paused = true)]
async fn a_lifetime_is_not_spent_on_the_rounding_of_a_delay() {
    let world = World::in_process();
    let serving = world.serve().await;
    let (_client, service) = world.connect().await;
    service.send(echo(1)).delay(millis(1500)).expires_in(millis(400)).await.unwrap();
    serving.until(Outcome::Completed, 1).await;
}

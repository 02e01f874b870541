//! The retry policy, and the rolling deploys that it carries calls through.

use std::sync::Arc;

use parking_lot::Mutex;
use sqs_broker::Faults;
use sqs_rpc_client::{Client, Execution, FailureKind, RejectionCode, Retry, Service};
use sqs_rpc_server::{Next, Rejection, Request, Server, from_fn};
use sqs_rpc_tests::{Fault, Operation};
use tokio::time::{Instant, sleep};

use crate::world::{
    Job, QUEUE, Serving, Trouble, World, assert_fails, connect_as, echo, millis, rejection, secs,
    start, together,
};

async fn retrying(world: &World) -> (Client, Service) {
    connect_as(Client::builder(world.sqs()).retry(Retry::default()).seed(1)).await
}

/// Two servers that have the method `job`, and two that lack it.
async fn half_deployed(world: &World, slots: usize) -> Vec<Serving> {
    let old = || Server::builder(world.sqs(), QUEUE).route_raw("old", async |body, _| Ok(body));
    let new = || world.server(world.sqs()).max_concurrency(slots);
    vec![start(new()).await, start(old()).await, start(new()).await, start(old()).await]
}

/// Rejects each request with `rejection`, and notes when.
async fn rejecting(world: &World, rejection: Rejection) -> (Serving, Arc<Mutex<Vec<Instant>>>) {
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let reject = from_fn(move |_: Request, _: Next| {
        noted.lock().push(Instant::now());
        std::future::ready(Err(rejection.clone()))
    });
    (start(world.server(world.sqs()).layer(reject)).await, times)
}

#[tokio::test(start_paused = true)]
async fn a_thousand_calls_get_through_a_rolling_deploy_and_a_misspelt_one_fails_soon() {
    for faults in [Faults::new(), Faults::like_aws()] {
        let world = World::with_faults(faults);
        let _servers = half_deployed(&world, 64).await;
        let (_client, service) = retrying(&world).await;
        together((0..1000).map(|n| service.call(echo(n))))
            .await
            .into_iter()
            .for_each(|it| drop(it.unwrap()));

        let started = Instant::now();
        let misspelt = service.call_raw("jbo", "1").await;
        assert_fails(misspelt, FailureKind::UnknownMethod, Execution::MayHaveRun, "jbo");
        assert!(started.elapsed() < secs(10), "{:?}", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn calls_get_through_while_the_new_servers_are_busy_and_the_old_get_nearly_every_try() {
    let world = World::in_process();
    let _servers = half_deployed(&world, 4).await;
    let (_client, service) = retrying(&world).await;
    let results =
        together((0..80).map(|_| service.call(Job::Sleep(secs(6))).timeout(secs(200)))).await;
    assert_eq!(results.iter().flatten().count(), 80);
}

#[tokio::test(start_paused = true)]
async fn without_a_policy_a_rolling_deploy_fails_calls() {
    let world = World::in_process();
    let _servers = half_deployed(&world, 64).await;
    let (_client, service) = world.connect().await;
    assert!(together((0..100).map(|n| service.call(echo(n)))).await.iter().any(Result::is_err));
}

#[tokio::test(start_paused = true)]
async fn pauses_double_and_never_pass_the_timeout() {
    let world = World::in_process();
    let (_serving, times) = rejecting(&world, Rejection::overloaded("full")).await;
    let (_client, service) = retrying(&world).await;
    assert_eq!(rejection(&service.call(echo(1)).await), Some(RejectionCode::Overloaded));
    let times = std::mem::take(&mut *times.lock());
    assert_eq!(times.len(), 5);
    for (pair, usual) in times.windows(2).zip([200, 400, 800, 1600].map(millis)) {
        assert!((pair[1] - pair[0]).abs_diff(usual) <= usual / 5 + millis(1));
    }

    // The rejection says more than a timeout would.
    let started = Instant::now();
    assert_eq!(
        rejection(&service.call(echo(1)).timeout(secs(1)).await),
        Some(RejectionCode::Overloaded)
    );
    assert!(started.elapsed() < secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_the_server_asks_or_until_the_client_closes() {
    let world = World::in_process();
    let (_serving, times) =
        rejecting(&world, Rejection::overloaded("").with_retry_after(secs(20))).await;
    let builder = Client::builder(world.sqs()).retry(Retry::default()).close_timeout(secs(1));
    let (client, service) = connect_as(builder).await;
    let started = Instant::now();
    service.call(echo(1)).await.unwrap_err();
    assert_eq!((times.lock().len(), started.elapsed().as_secs()), (2, 20));
    let (result, _) = tokio::join!(service.call(echo(1)), client.close());
    assert_eq!(
        (rejection(&result), started.elapsed().as_secs()),
        (Some(RejectionCode::Overloaded), 21)
    );
}

#[tokio::test(start_paused = true)]
async fn the_budget_keeps_retries_from_multiplying_an_overload() {
    let world = World::in_process();
    let (_serving, times) = rejecting(&world, Rejection::overloaded("full")).await;
    let (_client, service) = retrying(&world).await;
    together((0..2000).map(|n| service.call(echo(n)))).await;
    let retries = times.lock().len() - 2000;
    assert!((490..=100 + 2000 / 5).contains(&retries), "{retries}");
}

#[tokio::test(start_paused = true)]
async fn what_may_have_run_is_retried_only_with_a_key_and_a_final_answer_never() {
    let world = World::in_process();
    let serving = start(world.server(world.sqs()).idempotent("job")).await;
    let (_client, service) = retrying(&world).await;
    service.call(Job::Panic).idempotent().await.unwrap_err();
    service.call(Job::Fail(Trouble::Lasting)).idempotent().idempotency_key("a").await.unwrap_err();
    assert_eq!(world.run_count(), 2);
    service.call(Job::Panic).idempotent().idempotency_key("b").await.unwrap_err();
    let runs = world.runs.lock().split_off(2);
    assert!(runs.len() == 5 && runs.iter().all(|run| run.idempotency_key() == Some("b")));
    assert_ne!(runs[0].correlation_id(), runs[1].correlation_id());
    serving.stop().await;

    let (_serving, times) = rejecting(&world, Rejection::permission_denied("no")).await;
    service.call(echo(1)).idempotency_key("c").await.unwrap_err();
    assert_eq!(times.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn what_did_not_run_is_retried_and_the_worst_attempt_is_reported() {
    let world = World::in_process();
    let _serving = start(world.server(world.sqs()).idempotent("job")).await;
    let sqs = world.sqs();
    let (_client, service) = connect_as(Client::builder(sqs.clone()).retry(Retry::default())).await;
    service.call(echo(0)).await.unwrap();
    sleep(secs(5)).await;
    let missing = Fault::Fail(sqs_rpc_client::TransportErrorKind::QueueMissing);
    sqs.inject(Operation::Send, 2, missing);
    assert_eq!(service.call(echo(1)).await.unwrap(), "1");

    sqs.inject(Operation::Send, 1, Fault::Delay(millis(1)));
    sqs.inject(Operation::Send, 4, missing);
    let result = service.call(Job::Panic).idempotent().idempotency_key("a").await;
    assert_fails(result, FailureKind::QueueMissing, Execution::MayHaveRun, "does not exist");
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_makes_no_sense_is_refused() {
    let retry = Retry::default;
    for policy in
        [retry().max_attempts(0), retry().backoff(secs(2), secs(1)), retry().budget(f64::NAN, 1)]
    {
        let connected = Client::builder(World::in_process().sqs()).retry(policy).connect().await;
        assert!(connected.unwrap_err().to_string().contains("retry"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_never_runs_behind_a_later_request_of_its_fifo_group() {
    let world = World::in_process();
    let is_full = Arc::new(std::sync::atomic::AtomicBool::new(true));
    let every_other = from_fn(move |request: Request, next: Next| {
        let is_full = is_full.fetch_not(std::sync::atomic::Ordering::Relaxed);
        async move { if is_full { Err(Rejection::overloaded("full")) } else { next.run(request).await } }
    });
    let _server = start(world.server_on(world.sqs(), "work.fifo").layer(every_other)).await;
    let client = Client::builder(world.sqs()).retry(Retry::default()).connect().await.unwrap();
    let service = client.service("work.fifo").await.unwrap();
    let results = together([1, 2].map(|n| service.call(echo(n)).group("g"))).await;
    assert!(results.iter().map(rejection).eq([Some(RejectionCode::Overloaded), None]));
    assert_eq!(service.call(echo(3)).group("g").await.unwrap(), "3");
}

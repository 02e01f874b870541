//! A job is followed from any client, and no wait for one is endless.

use std::sync::Arc;

use sqs_rpc_client::{CallError, Execution, FailureKind, JobState, RejectionCode};
use sqs_rpc_server::{Items, Method, Outcome, StreamingMethod};
use sqs_rpc_tests::FaultyStore;
use tokio::time::{sleep, timeout};

use crate::long_work::fixture::{Count, Counter, count};
use crate::world::{Job, QUEUE, Trouble, World, assert_fails, echo, secs, start, until};

#[tokio::test(start_paused = true)]
async fn a_job_outlives_its_starter_and_a_server_and_shows_its_progress() {
    let (world, store, counter) =
        (World::in_process(), FaultyStore::default(), Arc::<Counter>::default());
    let serve = || start(counter.route(world.server(world.sqs()).store(store.clone())));
    world.create_queue(QUEUE).await;
    let id = world.connect_with(&store).await.1.start(count(60, secs(1))).await.unwrap();
    let (_client, service) = world.connect_with(&store).await;
    assert_eq!(service.job_status(&id).await.unwrap().state(), JobState::Queued);

    let first = serve().await;
    sleep(secs(21)).await;
    let status = service.job_status(&id).await.unwrap();
    assert!(matches!(
        (status.state(), status.progress::<Count>()),
        (JobState::Running, Some((18..=21, _)))
    ));
    store.go_down();
    first.crash().await;
    sleep(secs(40)).await;
    store.mend();
    let _second = serve().await;
    assert_eq!(service.attach::<Count>(&id).await.unwrap(), 60);
    let status = service.job_status(&id).await.unwrap();
    assert_eq!((status.state(), status.progress_raw()), (JobState::Succeeded, Some(r#"[59,""]"#)));
    world.until_empty(QUEUE).await;
}

#[tokio::test(start_paused = true)]
async fn a_jobs_failure_is_its_result_and_is_no_dead_letter() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (_server, (_client, service)) =
        (world.serve_with(&store).await, world.connect_with(&store).await);
    let run = async |job| service.attach::<Job>(&service.start(job).await.unwrap()).await;
    assert!(matches!(
        run(Job::Fail(Trouble::Passing)).await,
        Err(CallError::Method(Trouble::Passing))
    ));
    assert_eq!(world.run_count(), 3);
    assert_fails(run(Job::Panic).await, FailureKind::Internal, Execution::MayHaveRun, "panicked");
    assert_eq!(run(echo("x".repeat(2 << 20))).await.unwrap().len(), 2 << 20);
    let misspelt = service.start_raw("jbo", "null").await.unwrap();
    let result = timeout(secs(15), service.attach_raw(&misspelt)).await.unwrap();
    assert_fails(result, FailureKind::UnknownMethod, Execution::MayHaveRun, "jbo");
    assert_fails(
        service.attach_raw("../x").await,
        FailureKind::UnknownJob,
        Execution::MayHaveRun,
        "no job",
    );
    world.until_empty(QUEUE).await;
    assert_eq!((world.depth("work-dlq").await, store.keys().await.len()), (0, 4));

    let bare = world.connect().await.1.start(echo(1)).await.unwrap_err();
    assert!(bare.to_string().contains("need a store"), "{bare}");
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_lost_or_cancelled_never_runs_and_a_running_one_is_stopped() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect_with(&store).await;
    let lost = service.start(echo(1)).start_within(secs(60)).await.unwrap();
    assert_fails(
        service.attach::<Job>(&lost).await,
        FailureKind::JobLost,
        Execution::MayHaveRun,
        "in time",
    );
    let early = service.start(echo(2)).await.unwrap();
    assert_eq!(service.cancel_job(&early).await.unwrap().state(), JobState::Cancelled);
    let server = world.serve_with(&store).await;
    world.until_empty(QUEUE).await;
    assert_eq!(world.run_count(), 0);

    let late = service.start(Job::Sleep(secs(600))).await.unwrap();
    until(async || world.run_count() == 1).await;
    assert_eq!(service.cancel_job(&late).await.unwrap().state(), JobState::Running);
    timeout(secs(3), server.until(Outcome::Cancelled, 2)).await.unwrap();
    let result = timeout(secs(1), service.attach::<Job>(&late)).await.unwrap();
    assert_fails(result, FailureKind::Cancelled, Execution::MayHaveRun, "cancelled");
}

#[tokio::test(start_paused = true)]
async fn starting_again_under_one_key_gives_the_same_job_until_it_expires() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (_server, (_client, service)) =
        (world.serve_with(&store).await, world.connect_with(&store).await);
    let start = |job| service.start(job).idempotency_key("k").keep_for(secs(60));
    let id = start(Job::Sleep(secs(5))).await.unwrap();
    assert_eq!(start(Job::Sleep(secs(5))).await.unwrap(), id);
    assert_eq!(
        start(echo(1)).await.unwrap_err().rejection().unwrap().code(),
        RejectionCode::Conflict
    );
    world.until_empty(QUEUE).await;
    assert_eq!(
        (service.attach::<Job>(&id).await.unwrap().as_str(), world.run_count()),
        ("rested", 1)
    );
    for _ in 0..2 {
        service.start(echo("x".repeat(2 << 20))).idempotency_key("large").await.unwrap();
    }
    sleep(secs(61)).await;
    assert!(store.keys().await.iter().all(|key| key.starts_with("records/")));
    assert_eq!(service.job_status(&id).await.unwrap_err().kind(), FailureKind::UnknownJob);
}

#[tokio::test(start_paused = true)]
async fn a_job_is_not_read_as_one_of_another_method() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let server = world.server(world.sqs()).store(store.clone());
    let _server = start(server.route_stream(async |_: Pages, items: Items<Pages>, _| {
        items.send((1, String::new())).await;
        Ok(42)
    }))
    .await;
    let (_client, service) = world.connect_with(&store).await;
    let id = service.start(Pages).await.unwrap();
    assert_eq!(service.attach::<Pages>(&id).await.unwrap(), 42);
    let other = service.attach::<Count>(&id).await;
    assert_fails(other, FailureKind::InvalidRequest, Execution::MayHaveRun, "pages");
    let status = service.job_status(&id).await.unwrap();
    assert!(status.progress::<Pages>().is_some() && status.progress::<Count>().is_none());
}

/// It has the types of [`Count`].
#[derive(serde::Serialize, serde::Deserialize)]
struct Pages;

impl Method for Pages {
    const NAME: &'static str = "pages";
    type Response = u64;
    type Error = ();
}

impl StreamingMethod for Pages {
    type Item = (u64, String);
}

#[tokio::test(start_paused = true)]
async fn what_a_cancelled_job_makes_of_its_cancelled_calls_is_not_its_result() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    world.serve().await.stop().await;
    let (_client, service) = world.connect_with(&store).await;
    let nested = service.clone();
    let server = world.server(world.sqs()).store(store.clone());
    let _server = start(server.route_raw("gather", move |_, context| {
        assert!(!context.is_cancelled());
        let part = nested.call(Job::Sleep(secs(20))).within(&context);
        async { Ok(part.await.unwrap_or("nothing".to_owned())) }
    }))
    .await;
    let id = service.start_raw("gather", "null").await.unwrap();
    until(async || world.run_count() == 1).await;
    service.cancel_job(&id).await.unwrap();
    assert_fails(
        service.attach_raw(&id).await,
        FailureKind::Cancelled,
        Execution::MayHaveRun,
        "job",
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_that_outlasts_the_longest_lease_runs_once() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _servers = (world.serve_with(&store).await, world.serve_with(&store).await);
    let (_client, service) = world.connect_with(&store).await;
    let id = service.start(Job::Sleep(secs(13 * 3600))).await.unwrap();
    sleep(secs(13 * 3600 + 60)).await;
    let state = service.job_status(&id).await.unwrap().state();
    assert_eq!((state, world.run_count()), (JobState::Succeeded, 1));
    world.until_empty(QUEUE).await;
    assert_eq!(world.depth("work-dlq").await, 0);
}

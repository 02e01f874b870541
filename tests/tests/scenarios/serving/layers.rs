//! Layers around all methods.

use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sqs_rpc_client::{Execution, FailureKind, RejectionCode};
use sqs_rpc_server::{Context, Next, Outcome, Rejection, Request, Response, from_fn};
use tokio::time::{Instant, sleep};
use tower::limit::{ConcurrencyLimitLayer, RateLimitLayer};
use tower::load_shed::LoadShedLayer;
use tower::timeout::TimeoutLayer;
use tower::util::MapResultLayer;
use tower::{Service, ServiceBuilder};
use tracing::Level;

use crate::observing::logs::Log;
use crate::world::{
    Job, QUEUE, World, assert_fails, echo, millis, rejection, secs, start, together,
};

on_any_endpoint!(a_layer_guards_every_method_and_tells_handlers_who_calls);

#[derive(Clone)]
struct User(String);

async fn authenticate(mut request: Request, next: Next) -> Result<Response, Rejection> {
    let user = request.metadata().get("user").cloned();
    let user =
        user.ok_or(Rejection::unauthenticated("who \u{ffff} are you").with_retry_after(secs(2)))?;
    request.extensions_mut().insert(User(user));
    next.run(request).await
}

async fn a_layer_guards_every_method_and_tells_handlers_who_calls(world: World) {
    let greet =
        |_, context: Context| async move { Ok(context.extension::<User>().unwrap().0.clone()) };
    let server = world.server(world.sqs()).layer(from_fn(authenticate)).fallback(greet).describe();
    let _serving = start(server).await;
    let (_client, service) = world.connect().await;

    for method in ["job", "other", "rpc.describe"] {
        let refused = service.call_raw(method, "1").await;
        let rejection = refused.as_ref().unwrap_err().failure().unwrap().rejection().unwrap();
        assert_eq!(
            (rejection.code(), rejection.message(), rejection.retry_after()),
            (RejectionCode::Unauthenticated, "who \u{ffff} are you", Some(secs(2)))
        );
        assert_fails(refused, FailureKind::Rejected, Execution::MayHaveRun, "unauthenticated");
    }
    assert_eq!(world.run_count(), 0);
    assert_eq!(service.call_raw("other", "1").metadata("user", "ada").await.unwrap(), "ada");
    assert_eq!(service.call(echo(1)).metadata("user", "bo").await.unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn the_first_layer_is_outermost_and_sees_each_status() {
    let (world, seen) = (World::in_process(), Arc::new(Mutex::new(Vec::new())));
    let note = |name: &'static str| {
        let seen = seen.clone();
        from_fn(move |request, next| {
            let seen = seen.clone();
            async move {
                let response = next.run(request).await?;
                seen.lock().push(format!("{name} {}", response.status()));
                Ok(response)
            }
        })
    };
    let _serving = start(world.server(world.sqs()).layer(note("outer")).layer(note("inner"))).await;
    let (_client, service) = world.connect().await;
    service.call(Job::Panic).await.unwrap_err();
    service.call_raw("nope", "1").await.unwrap_err();
    let expected =
        ["inner internal", "outer internal", "inner unknown_method", "outer unknown_method"];
    assert_eq!(*seen.lock(), expected);
}

#[tokio::test(start_paused = true)]
async fn any_other_error_or_panic_of_a_layer_is_only_logged() {
    let log = Log::capture(Level::WARN);
    let world = World::in_process();
    let fail = MapResultLayer::new(|_: Result<Response, Rejection>| {
        Err::<Response, tower::BoxError>("secret".into())
    });
    let panic = from_fn(async |request: Request, next: Next| match request.method() {
        Some("job") => next.run(request).await,
        _ => panic!("hidden"),
    });
    let _serving = start(world.server(world.sqs()).layer(panic).layer(fail)).await;
    let (_client, service) = world.connect().await;
    for (method, cause) in [("other", "hidden"), ("job", "secret")] {
        let result = service.call_raw(method, "1").await;
        assert!(!format!("{result:?}").contains(cause) && log.take().contains(cause));
        assert_fails(result, FailureKind::Internal, Execution::MayHaveRun, "a layer");
    }
}

#[tokio::test(start_paused = true)]
async fn towers_timeout_and_rate_limit_hold_across_requests() {
    let world = World::in_process();
    let server = world.server(world.sqs()).layer(RateLimitLayer::new(10, secs(1)));
    let _serving = start(server.layer(TimeoutLayer::new(secs(2)))).await;
    let (_client, service) = world.connect().await;

    let started = Instant::now();
    assert!(together((0..50).map(|n| service.call(echo(n)))).await.iter().all(Result::is_ok));
    assert_eq!(started.elapsed().as_secs(), 4);
    let slow = service.call(Job::Sleep(secs(20))).await;
    assert_fails(slow, FailureKind::Internal, Execution::MayHaveRun, "a layer failed");
    assert_eq!(started.elapsed().as_secs(), 7);
}

on_both_transports!(towers_load_shedder_rejects_just_what_is_over_the_limit);

async fn towers_load_shedder_rejects_just_what_is_over_the_limit(world: World) {
    let stack = ServiceBuilder::new().load_shed().concurrency_limit(3).layer(from_fn(authenticate));
    let apart = world.server(world.sqs()).layer(LoadShedLayer::new());
    for server in
        [apart.layer(ConcurrencyLimitLayer::new(3)), world.server(world.sqs()).layer(stack)]
    {
        let serving = start(server).await;
        let (_client, service) = world.connect().await;
        let call = |_| service.call(Job::Sleep(secs(2))).metadata("user", "ada");
        let results = together((0..10).map(call)).await;
        let shed = results.iter().filter(|it| rejection(it) == Some(RejectionCode::Overloaded));
        assert_eq!((results.iter().flatten().count(), shed.count()), (3, 7));
        serving.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_one_way_request_that_is_shed_waits_and_spends_no_receive() {
    let world = World::in_process();
    let shed = ServiceBuilder::new().load_shed().concurrency_limit(1);
    let serving = start(world.server(world.sqs()).layer(shed).dead_letter_failures()).await;
    let (_client, service) = world.connect().await;
    together((0..100).map(|_| service.send(Job::Sleep(secs(1))))).await;
    serving.until(Outcome::Completed, 100).await;
    assert!(world.runs.lock().iter().all(|run| run.attempt() == 1));
    world.until_empty(QUEUE).await;
}

/// Middleware as tower's documentation has it written, which takes the ready service with it.
#[derive(Clone)]
struct Slow(Next);

impl Service<Request> for Slow {
    type Response = Response;
    type Error = Rejection;
    type Future = BoxFuture<'static, Result<Response, Rejection>>;

    fn poll_ready(&mut self, task: &mut task::Context<'_>) -> Poll<Result<(), Rejection>> {
        self.0.poll_ready(task)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let fresh = self.0.clone();
        let mut ready = std::mem::replace(&mut self.0, fresh);
        Box::pin(async move {
            sleep(secs(1)).await;
            ready.call(request).await
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_waits_holds_up_no_other_request() {
    let world = World::in_process();
    let server = world.server(world.sqs()).layer(tower::layer::layer_fn(Slow));
    let _serving = start(server.layer(ConcurrencyLimitLayer::new(5))).await;
    let (_client, service) = world.connect().await;
    let calls = (0..50).map(|n| service.call(echo(n)).timeout(millis(1500)));
    assert!(together(calls).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_rejection_from_another_language_is_read_unless_its_code_is_new() {
    let world = World::in_process();
    world.create_queue(QUEUE).await;
    let (client, _) = world.connect().await;
    let mut mailbox = client.virtual_queue("box").unwrap();
    let attributes = [("Status", "rejected"), ("__AmazonSQSVirtualQueuesClient.QueueName", "box")];
    let mut read = async |body| {
        world.post(&client.reply_queue_url().unwrap(), body, &attributes).await;
        mailbox.receive().await.unwrap().result::<Job>()
    };
    let known = read(r#"{"code":"conflict","message":"no","more":1}"#).await;
    assert_eq!(rejection(&known), Some(RejectionCode::Conflict));
    let new = read(r#"{"code":"teapot","message":"short and stout"}"#).await;
    assert_fails(new, FailureKind::Internal, Execution::MayHaveRun, "short and stout");
}

#[tokio::test(start_paused = true)]
async fn a_load_shedder_that_has_given_up_holds_up_no_request_that_it_let_in() {
    let world = World::in_process();
    let server =
        world.server(world.sqs()).layer(LoadShedLayer::new()).layer(tower::layer::layer_fn(Slow));
    let _serving = start(server.layer(ConcurrencyLimitLayer::new(1))).await;
    let (_client, service) = world.connect().await;
    let call = async |after| {
        sleep(millis(after)).await;
        service.call(Job::Sleep(secs(2))).await
    };
    let results = together([0, 900, 1500].map(call)).await;
    assert!(results[0].is_ok() && results[1].is_ok(), "{results:?}");
    assert_eq!(rejection(&results[2]), Some(RejectionCode::Overloaded));
}

#[tokio::test(start_paused = true)]
async fn overloaded_is_never_said_of_a_handler_that_has_started() {
    let world = World::in_process();
    let give_up = from_fn(async |request: Request, next: Next| {
        let limited = tokio::time::timeout(secs(1), next.run(request)).await;
        limited.unwrap_or(Err(Rejection::overloaded("too slow")))
    });
    let serving = start(world.server(world.sqs()).layer(give_up).dead_letter_failures()).await;
    let (_client, service) = world.connect().await;
    let result = service.call(Job::Sleep(secs(2))).await;
    assert_fails(result, FailureKind::Internal, Execution::MayHaveRun, "had started");
    service.send(Job::Sleep(secs(2))).await.unwrap();
    serving.until(Outcome::DeadLettered, 1).await;
    assert_eq!(world.run_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_one_way_request_that_must_wait_long_gives_up_its_slot() {
    let world = World::in_process();
    let opens_at = Instant::now() + secs(100);
    let quota = from_fn(move |request: Request, next: Next| async move {
        match request.context().group() {
            Some("broken") => Ok(Response::internal("the quota service is down")),
            Some(_) if Instant::now() < opens_at => {
                Err(Rejection::overloaded("quota").with_retry_after(secs(100)))
            }
            _ => next.run(request).await,
        }
    });
    let serving = start(world.server(world.sqs()).layer(quota).max_concurrency(2)).await;
    let (client, service) = world.connect().await;
    let results = client.virtual_queue("results").unwrap();
    together((0..5).map(|n| service.send(echo(n)).group("greedy").reply_to(results.address())))
        .await;
    service.call(echo(1)).timeout(secs(1)).await.unwrap();
    let broken = service.call(echo(1)).group("broken").await;
    assert_fails(broken, FailureKind::Internal, Execution::MayHaveRun, "a layer failed");
    serving.until(Outcome::Answered, 7).await;
    assert_eq!((world.run_count(), serving.monitor.count(Outcome::Retrying)), (6, 5));
}

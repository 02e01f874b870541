//! Testing a caller or a handler with no broker.

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::StreamExt;
use parking_lot::Mutex;
use sqs_rpc_client::{
    CallError, Execution, Failure, FailureKind, FakeItems, JobState, Outgoing, Rejection,
    RejectionCode, Service, StreamEvent,
};
use sqs_rpc_server::Context;
use tokio::time::{Instant, sleep};

use crate::long_work::fixture::{Count, count};
use crate::world::{Job, Trouble, assert_fails, echo, rejection, secs};

fn fake() -> Service {
    let handler = async |job: Job, request: Outgoing| match job {
        Job::Echo(text) => Ok(text + request.idempotency_key().unwrap_or_default()),
        Job::Fail(trouble) => Err(CallError::Method(trouble)),
        Job::Sleep(span) => {
            sleep(span).await;
            Ok("rested".to_owned())
        }
        _ => Err(Failure::new(FailureKind::Refused, Execution::DidNotRun, "denied").into()),
    };
    Service::fake().route(handler).build()
}

#[tokio::test(start_paused = true)]
async fn a_fake_service_ends_a_call_in_each_way_that_a_real_one_does() {
    let service = fake();
    assert_eq!(service.call(echo("a")).idempotency_key("b").await.unwrap(), "ab");
    let failed = service.call(Job::Fail(Trouble::Lasting)).await;
    assert!(matches!(failed, Err(CallError::Method(Trouble::Lasting))));
    let may = Execution::MayHaveRun;
    assert_fails(
        service.call(Job::Panic).await,
        FailureKind::Refused,
        Execution::DidNotRun,
        "denied",
    );
    assert_fails(service.call(Job::Sleep(secs(31))).await, FailureKind::TimedOut, may, "timed out");
    let late = service.call(echo(1)).deadline(Instant::now()).await;
    assert_fails(late, FailureKind::TimedOut, Execution::DidNotRun, "no time");
    assert_fails(service.call_raw("jbo", "1").await, FailureKind::UnknownMethod, may, "jbo");
    assert_fails(service.call_raw("job", "{").await, FailureKind::BadRequest, may, "EOF");

    service.send(Job::Fail(Trouble::Lasting)).await.unwrap();
    assert_eq!(service.send(Job::Panic).await.unwrap_err().kind(), FailureKind::Refused);
}

#[tokio::test(start_paused = true)]
async fn a_context_for_a_test_is_what_it_was_told_to_be() {
    let context = Context::for_test()
        .with_metadata("a", "b")
        .with_extension(7_u8)
        .with_attempt(3)
        .with_group("g")
        .with_deadline(Instant::now() + secs(60));
    assert_eq!((&*context.metadata()["a"], context.extension::<u8>()), ("b", Some(&7)));
    assert_eq!((context.attempt(), context.group()), (3, Some("g")));
    assert!(context.clone().with_shutdown().is_shutting_down() && !context.is_shutting_down());
    fake().call(Job::Sleep(secs(45))).within(&context).await.unwrap();
    fake().call(Job::Sleep(secs(20))).within(&context).await.unwrap_err();
    assert!(std::panic::catch_unwind(|| context.attempt()).is_ok());
}

fn counting() -> Service {
    let handler = async |count: Count, items: FakeItems<Count>, _| {
        if count.to == 0 {
            return Err(Failure::from(Rejection::permission_denied("no")).into());
        }
        for number in 0..count.to {
            if !count.every.is_zero() {
                sleep(count.every).await;
            }
            items.send((number, String::new())).await;
        }
        Ok(count.to)
    };
    Service::fake().route_stream(handler).build()
}

#[tokio::test(start_paused = true)]
async fn a_fake_streams_as_far_as_it_is_read() {
    let service = counting();
    let stream = service.stream(count(10_000, secs(0))).await.unwrap();
    let events: Vec<_> = stream.map(Result::unwrap).collect().await;
    let items = (0..10_000).map(|number| StreamEvent::Item((number, String::new())));
    assert!(events.into_iter().eq(items.chain([StreamEvent::Done(10_000)])));
    let endless = service.stream(count(u64::MAX, secs(0))).await.unwrap();
    assert_eq!(endless.take(3).count().await, 3);

    let mut slow = service.stream(count(2, secs(20))).await.unwrap();
    assert!(matches!(slow.next().await, Some(Ok(StreamEvent::Item(_)))));
    let may = Execution::MayHaveRun;
    assert_fails(slow.next().await.unwrap(), FailureKind::TimedOut, may, "timed out");
    assert!(service.stream(count(0, secs(0))).await.unwrap_err().rejection().is_some());
    assert_fails(service.call(count(1, secs(0))).await, FailureKind::BadRequest, may, "stream");
}

#[tokio::test(start_paused = true)]
async fn a_fake_runs_jobs_by_the_real_rules() {
    let (service, may) = (counting(), Execution::MayHaveRun);
    let state = async |id: &str| service.job_status(id).await.unwrap().state();
    let start = |to| service.start(count(to, secs(60))).idempotency_key("k");
    let id = start(3).delay(secs(600)).await.unwrap();
    sleep(secs(599)).await;
    assert_eq!(state(&id).await, JobState::Queued);
    sleep(secs(130)).await;
    assert_eq!(start(3).delay(secs(600)).await.unwrap(), id);
    assert_eq!(start(4).await.unwrap_err().rejection().unwrap().code(), RejectionCode::Conflict);
    let status = service.job_status(&id).await.unwrap();
    assert_eq!((status.state(), status.progress::<Count>().unwrap().0), (JobState::Running, 1));
    assert_eq!(service.attach::<Count>(&id).await.unwrap(), 3);

    for delay in [0, 600] {
        let id = service.start(count(9, secs(60))).delay(secs(delay)).await.unwrap();
        sleep(secs(90)).await;
        service.cancel_job(&id).await.unwrap();
        sleep(secs(3000)).await;
        assert_fails(service.attach::<Count>(&id).await, FailureKind::Cancelled, may, "cancelled");
    }
    service.start(count(1, secs(0))).idempotency_key("").await.unwrap_err();
    let id = service.start(count(0, secs(0))).await.unwrap();
    assert_eq!(
        rejection(&service.attach::<Count>(&id).await),
        Some(RejectionCode::PermissionDenied)
    );
    assert_fails(service.attach::<Count>("other").await, FailureKind::UnknownJob, may, "no job");

    let panicking = Service::fake().route(async |_: Job, _| panic!("as requested")).build();
    let id = panicking.start(echo(1)).await.unwrap();
    assert_fails(panicking.attach::<Job>(&id).await, FailureKind::Internal, may, "panicked");
}

#[tokio::test(start_paused = true)]
async fn a_fake_shows_what_was_delayed_and_runs_it_when_it_is_due() {
    let (ran, began) = (Arc::<Mutex<Vec<u64>>>::default(), Instant::now());
    let runs = ran.clone();
    let fake = Service::fake().propagate("token").route(move |_: Job, _| {
        runs.lock().push(began.elapsed().as_secs());
        async { Ok(String::new()) }
    });
    let (delayed, service) = (fake.delayed(), fake.build());
    let (ada, noon) =
        (Context::for_test().with_metadata("token", "ada"), SystemTime::now() + secs(90));
    service.send(echo("soon")).within(&ada).delay(secs(7200)).await.unwrap();
    service.send(echo("now")).await.unwrap();
    service.start(echo("noon")).at(noon).await.unwrap();
    service.send(echo(1)).delay(secs(400 * 86_400)).await.unwrap_err();

    let [soon, at_noon] = &delayed.requests()[..] else { panic!("{delayed:?}") };
    assert_eq!((soon.method(), soon.body()), ("job", r#"{"Echo":"soon"}"#));
    assert_eq!((soon.delay(), &*soon.metadata()["token"]), (Some(secs(7200)), "ada"));
    assert_eq!(at_noon.due(), Some(noon));
    sleep(secs(8000)).await;
    assert!(matches!(ran.lock()[..], [0, 90..=99, 7200]));
}

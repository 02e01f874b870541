//! Testing a caller or a handler with no broker.

use sqs_rpc_client::{CallError, Execution, Failure, FailureKind, Outgoing, Service};
use sqs_rpc_server::Context;
use tokio::time::{Instant, sleep};

use crate::world::{Job, Trouble, assert_fails, echo, secs};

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

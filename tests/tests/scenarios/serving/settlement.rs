//! What becomes of a request on the server, for each way in which it can end.

use serde_json::json;
use sqs_rpc_client::TransportErrorKind::{Refused, Unavailable};
use sqs_rpc_client::{CallError, Client, Execution, FailureKind};
use sqs_rpc_core::{ReceiveOptions, Transport, TransportError};
use sqs_rpc_server::{Outcome, Server};
use sqs_rpc_tests::{Fault, Operation};
use tokio::time::{Instant, sleep};

use crate::world::{
    Job, QUEUE, Trouble, World, assert_fails, connect, echo, secs, start, until, work,
};

const DEAD_LETTERS: &str = "work-dlq";

on_both_transports!(a_request_sent_twice_runs_once);
on_any_endpoint!(
    a_request_that_expires_in_the_queue_never_runs,
    a_slow_handler_keeps_its_lease,
    a_request_whose_reply_queue_is_gone_is_deleted,
);

async fn a_request_that_expires_in_the_queue_never_runs(world: World) {
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    // The first call's deadline is well past by the time that the second has timed out too.
    let (first, _) = tokio::join!(
        service.call(echo(1)).timeout(secs(1)),
        service.call_raw("other", "2").timeout(secs(2)),
    );
    assert_fails(first, FailureKind::TimedOut, Execution::MayHaveRun, "without a reply");
    let serving = world.serve().await;
    serving.until(Outcome::Expired, 1).await;
    world.until_empty(QUEUE).await;
    assert_eq!(world.run_count(), 0);
}

async fn a_slow_handler_keeps_its_lease(world: World) {
    let server = || start(world.server(world.sqs()).visibility_timeout(secs(2)));
    let _servers = (server().await, server().await);
    let (_client, service) = world.connect().await;
    assert_eq!(service.call(Job::Sleep(secs(5))).await.unwrap(), "rested");
    // A lease that lapsed would show as a second delivery. A duplicate from SQS is a first.
    assert!(world.runs.lock().iter().all(|context| context.attempt() == 1));
    assert!(world.run_count() == 1 || !world.is_exact);
}

async fn a_request_sent_twice_runs_once(world: World) {
    let serving = world.serve().await;
    let sqs = world.sqs();
    sqs.inject(Operation::Send, 1, Fault::LoseResponse);
    let (client, service) = connect(sqs).await;
    service.call(Job::Sleep(secs(1))).await.unwrap();
    serving.until(Outcome::Duplicate, 1).await;
    world.until_empty(QUEUE).await;
    assert_eq!((world.run_count(), client.stats().orphans), (1, 0));
}

async fn a_request_whose_reply_queue_is_gone_is_deleted(world: World) {
    let serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let address = service.url().replace(QUEUE, "rpc-reply-gone");
    service.send(echo(1)).reply_to(address).await.unwrap();
    serving.until(Outcome::ReplyQueueGone, 1).await;
    world.until_empty(QUEUE).await;
}

#[tokio::test(start_paused = true)]
async fn a_retryable_error_is_answered_only_on_the_last_attempt() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let started = Instant::now();
    let result = service.call(Job::Fail(Trouble::Passing)).await;
    assert!(matches!(result, Err(CallError::Method(Trouble::Passing))));
    assert_eq!((world.run_count(), started.elapsed().as_secs()), (3, 1 + 2));
    world.until_empty(QUEUE).await;
}

#[tokio::test(start_paused = true)]
async fn a_handler_is_cancelled_at_the_deadline_unless_the_server_opts_out() {
    for (cancel, ends_after) in [(true, 2), (false, 8)] {
        let world = World::in_process();
        let serving = start(world.server(world.sqs()).cancel_at_deadline(cancel)).await;
        let (_client, service) = world.connect().await;
        let started = Instant::now();
        service.call(Job::Sleep(secs(8))).timeout(secs(2)).await.unwrap_err();
        serving.until(Outcome::Expired, 1).await;
        assert_eq!(started.elapsed().as_secs(), ends_after);
        world.until_empty(QUEUE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_retried_under_the_lease_without_running_again() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.inject(Operation::Send, 7, Fault::Fail(Unavailable));
    let serving = start(world.server(sqs)).await;
    let (_client, service) = world.connect().await;
    assert_eq!(service.call(echo(1)).await.unwrap(), "1");
    world.until_empty(QUEUE).await;
    assert_eq!((world.run_count(), serving.monitor.count(Outcome::Duplicate)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_reply_cannot_be_sent_runs_once_and_is_dead_lettered() {
    for kind in [Refused, Unavailable] {
        let world = World::in_process();
        let sqs = world.sqs();
        sqs.inject(Operation::Send, 1000, Fault::Fail(kind));
        let serving = start(world.server(sqs)).await;
        let (client, service) = world.connect().await;
        service.send(echo(1)).reply_to(client.reply_queue_url().unwrap()).await.unwrap();
        sleep(secs(3600)).await;
        assert_eq!((world.run_count(), world.depth(DEAD_LETTERS).await), (1, 1));
        assert_eq!(serving.monitor.count(Outcome::Undeliverable), 12);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_with_nobody_to_tell_is_dead_lettered() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let payments = world.create_queue("payments").await;
    service.send(echo("forged")).reply_to(payments).await.unwrap();
    sleep(secs(3600)).await;
    assert_eq!((world.run_count(), world.depth("payments").await), (0, 0));

    service.send(Job::Fail(Trouble::Lasting)).await.unwrap();
    sleep(secs(3600)).await;
    assert_eq!((world.depth(QUEUE).await, world.depth(DEAD_LETTERS).await), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_server_can_accept_other_reply_addresses() {
    let world = World::in_process();
    let server =
        world.server(world.sqs()).accept_replies_to(|to| to.queue_name().starts_with("my-"));
    let _serving = start(server).await;
    let client = Client::builder(world.sqs()).reply_queue_prefix("my-").connect().await.unwrap();
    assert_eq!(client.service(QUEUE).await.unwrap().call(echo(1)).await.unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_lost_lease_cancels_the_handler_and_the_request_runs_again() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.inject(Operation::ChangeVisibility, 1, Fault::Fail(Refused));
    let serving = start(world.server(sqs).max_concurrency(1)).await;
    let (_client, service) = world.connect().await;
    assert_eq!(service.call(Job::Sleep(secs(15))).await.unwrap(), "rested");
    assert_eq!((world.run_count(), serving.monitor.count(Outcome::Interrupted)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_about_to_run_out_is_not_released() {
    for (takes, releases) in [(secs(4), 1), (secs(9), 0)] {
        let (world, job) = (World::in_process(), Job::Fail(Trouble::Passing));
        let sqs = world.sqs();
        let server = Server::builder(sqs.clone(), QUEUE).create_queue().route(
            move |job, context| async move {
                sleep(takes).await;
                work(job, context).await
            },
        );
        let serving = start(server).await;
        let (_client, service) = world.connect().await;
        service.send(job).await.unwrap();
        if releases == 0 {
            // Both of its renewals.
            sqs.inject(Operation::ChangeVisibility, 2, Fault::Hang);
        }
        serving.until(Outcome::Retrying, 1).await;
        sleep(secs(1) / 2).await;
        assert_eq!(sqs.batches(Operation::ChangeVisibility).len(), releases);
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_finishes_what_it_can_and_releases_the_rest() {
    let world = World::in_process();
    let serving = start(world.server(world.sqs()).grace_period(secs(3))).await;
    let (_client, service) = world.connect().await;
    let [quick, slow] =
        [2, 4].map(|s| tokio::spawn(service.call(Job::Sleep(secs(s))).into_future()));
    until(async || world.run_count() == 2).await;

    serving.stop().await;
    assert!(world.runs.lock().iter().all(|context| context.is_shutting_down()));
    assert!(quick.await.unwrap().is_ok());
    assert_eq!(world.depth(QUEUE).await, 1);

    let restarted = Instant::now();
    let _successor = world.serve().await;
    assert!(slow.await.unwrap().is_ok());
    assert_eq!(restarted.elapsed().as_secs(), 4);
}

#[tokio::test]
async fn what_an_open_poll_brings_during_shutdown_is_released_at_once() {
    let (world, _listener) = World::over_http().await;
    let server = world.server(world.sqs()).visibility_timeout(secs(600)).build().await.unwrap();
    let (_client, service) = world.connect().await;
    let monitor = server.monitor();
    let before = monitor.sqs_requests();
    let poll_is_open = until(async || monitor.sqs_requests() > before);
    let (stopping, stopped) = tokio::sync::oneshot::channel();
    let shutdown = async {
        poll_is_open.await;
        stopping.send(()).unwrap();
    };
    let send = async {
        stopped.await.unwrap();
        service.send(echo(1)).await.unwrap();
    };
    tokio::join!(server.run(shutdown), send).0.unwrap();
    assert_eq!(world.run_count(), 0);

    world.serve().await.until(Outcome::Completed, 1).await;
    assert_eq!(world.runs.lock()[0].attempt(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_answered_holds_its_group_only_until_its_deadline() {
    for case in ["address not accepted", "reply refused", "one-way failure"] {
        let world = World::in_process();
        let sqs = world.sqs();
        sqs.inject(Operation::Send, (case == "reply refused").into(), Fault::Fail(Refused));
        let serving = start(world.server_on(sqs, "line.fifo")).await;
        let client = Client::connect(world.sqs()).await.unwrap();
        let service = client.service("line.fifo").await.unwrap();
        let first = match case {
            "address not accepted" => service.send(echo(1)).reply_to(service.url()),
            "reply refused" => service.send(echo(1)).reply_to(client.reply_queue_url().unwrap()),
            _ => service.send(Job::Fail(Trouble::Lasting)),
        };
        let started = Instant::now();
        first.group("g").expires_in(secs(40)).await.unwrap();
        service.call(echo(2)).group("g").timeout(secs(3600)).await.unwrap();
        assert_eq!(started.elapsed().as_secs(), 40, "{case}");
        assert_eq!(serving.monitor.count(Outcome::Expired), 1, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_raw_result_has_to_suit_sqs_only_if_it_is_sent() {
    let world = World::in_process();
    let server = world.server(world.sqs()).route_raw("quiet", |_, _| async { Ok(String::new()) });
    let serving = start(server.route_raw("binary", |_, _| async { Ok("\0".to_owned()) })).await;
    let (_client, service) = world.connect().await;
    for (method, fault) in [("quiet", "empty"), ("binary", "U+0000")] {
        service.send_raw(method, "{}").await.unwrap();
        let call = service.call_raw(method, "{}").await;
        assert_fails(call, FailureKind::Internal, Execution::MayHaveRun, fault);
    }
    sleep(secs(1)).await;
    assert_eq!((serving.monitor.count(Outcome::Completed), world.depth(QUEUE).await), (2, 0));
}

/// Receives the one request of the queue and releases it, as a stopping server does.
async fn pass_on(world: &World, times: usize) {
    for _ in 0..times {
        let taken = world.sqs().receive(QUEUE, ReceiveOptions::new(1, secs(5))).await.unwrap();
        let release = [(taken[0].receipt_handle.clone(), secs(0))];
        world.sqs().change_visibility(QUEUE, &release).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn deliveries_that_ran_nothing_use_up_no_attempt_unless_none_is_left() {
    // The queue dead-letters after 12 receives.
    for (passed_on, runs) in [(6, 3), (10, 2)] {
        let world = World::in_process();
        world.serve().await.stop().await;
        let (_client, service) = world.connect().await;
        let call = tokio::spawn(service.call(Job::Fail(Trouble::Passing)).into_future());
        pass_on(&world, passed_on).await;
        let _serving = world.serve().await;
        assert!(matches!(call.await.unwrap(), Err(CallError::Method(Trouble::Passing))));
        assert_eq!(world.run_count(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_goes_from_server_to_server_is_answered_before_it_is_dead_lettered() {
    for (may_read_the_limit, runs) in [(true, 5), (false, 3)] {
        let world = World::in_process();
        world.serve().await.stop().await;
        let target = "arn:aws:sqs:us-east-1:000000000000:work-dlq";
        let policy = json!({"deadLetterTargetArn": target, "maxReceiveCount": 5}).to_string();
        let change = json!({"QueueUrl": QUEUE, "Attributes": {"RedrivePolicy": policy}});
        world.broker.request("SetQueueAttributes", change).await.unwrap();
        let sqs = world.sqs();
        sqs.guard(move |asked, _| {
            match asked == Operation::ReadAttributes && !may_read_the_limit {
                true => Err(TransportError::from_sqs("AccessDenied", "no", true)),
                false => Ok(()),
            }
        });
        let mut servers = Vec::new();
        for _ in 0..8 {
            servers.push(start(world.server(sqs.clone())).await);
        }
        let result = world.connect().await.1.call(Job::Fail(Trouble::Passing)).await;
        assert!(matches!(result, Err(CallError::Method(Trouble::Passing))), "{result:?}");
        assert_eq!(world.run_count(), runs);
    }
}

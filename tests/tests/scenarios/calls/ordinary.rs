//! Calls that go as intended.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use sqs_rpc_client::{CallError, Client, Execution, FailureKind};
use sqs_rpc_core::{ReceiveOptions, Transport};
use sqs_rpc_server::{Context, Outcome, Server};
use sqs_rpc_tests::{Seen, attribute, correlation_ids};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tower::timeout::TimeoutLayer;
use tower::{ServiceBuilder, ServiceExt};

use crate::world::{
    Job, QUEUE, Trouble, World, assert_fails, connect, echo, secs, start, until, work,
};

on_any_endpoint!(
    a_call_gives_the_response_or_the_typed_error,
    ten_thousand_calls_each_get_their_own_reply_and_leave_nothing,
    raw_bodies_pass_through_untouched,
    the_handler_sees_what_the_caller_attached,
    a_one_way_request_outlives_its_client,
    a_dropped_call_leaves_no_waiter_and_is_not_sent,
    a_responder_that_echoes_no_attribute_can_be_called,
);

async fn a_call_gives_the_response_or_the_typed_error(world: World) {
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    let text = "日本語 🦀 \0\u{1f}\u{fffe}\u{ffff} <&>\r\n";
    assert_eq!(service.call(echo(text)).await.unwrap(), text);
    let error = service.call(Job::Fail(Trouble::Lasting)).await.unwrap_err();
    assert_eq!(error.execution(), Execution::Ran);
    assert!(matches!(error, CallError::Method(Trouble::Lasting)));
}

/// How often SQS has delivered the same request or reply again. Nothing else excuses a second run or
/// an orphan.
#[derive(Default)]
struct Repeats {
    seen: HashSet<(bool, String)>,
    requests: usize,
    replies: usize,
}

impl Repeats {
    fn note(&mut self, seen: Seen<'_>) {
        let Seen::Received(message) = seen else { return };
        let is_request = attribute(&message.attributes, "Method").is_some();
        for id in correlation_ids(&message.attributes, &message.body) {
            let count = if is_request { &mut self.requests } else { &mut self.replies };
            *count += usize::from(!self.seen.insert((is_request, id)));
        }
    }
}

async fn ten_thousand_calls_each_get_their_own_reply_and_leave_nothing(world: World) {
    const CALLS: usize = 10_000;
    let repeats = Arc::<Mutex<Repeats>>::default();
    let watched = || {
        let (sqs, repeats) = (world.sqs(), repeats.clone());
        sqs.watch(move |seen| repeats.lock().note(seen));
        sqs
    };
    let (mut servers, mut clients) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        servers.push(start(world.server(watched())).await);
    }
    for _ in 0..4 {
        clients.push(connect(watched()).await);
    }
    let mut calls = JoinSet::new();
    for (n, (_, service)) in (0..CALLS).zip(clients.iter().cycle()) {
        let call = service.call(echo(n)).timeout(secs(if world.is_exact { 1 } else { 180 }));
        calls.spawn(async move { assert_eq!(call.await.unwrap(), n.to_string()) });
    }
    calls.join_all().await;
    world.until_empty(QUEUE).await;

    // In real time, a busy machine makes a send time out, and its retry can reach another server.
    let orphans: u64 = clients.iter().map(|(client, _)| client.stats().orphans).sum();
    let Repeats { requests, replies, .. } = *repeats.lock();
    let caught: u64 = servers.iter().map(|it| it.monitor.count(Outcome::Duplicate)).sum();
    assert!(
        (CALLS..=CALLS + requests - usize::try_from(caught).unwrap()).contains(&world.run_count())
    );
    assert!(orphans <= replies as u64, "{orphans} orphans of {replies} repeated replies");
    assert!(!world.is_exact || (requests, replies) == (0, 0));
    for (client, _) in clients {
        assert_eq!(client.stats().waiters, 0);
        world.until_empty(&client.reply_queue_url().unwrap()).await;
        client.close().await.unwrap();
    }
    for serving in servers {
        assert!(serving.monitor.count(Outcome::Answered) > 0);
        serving.stop().await;
    }
    assert_eq!(world.depth(QUEUE).await, 0);
    until(async || world.reply_queues().await.is_empty()).await;
}

async fn raw_bodies_pass_through_untouched(world: World) {
    let server = (world.server(world.sqs()))
        .route_raw("refuse", |body, _| async { Err(body) })
        .fallback(|body, context| async move { Ok(format!("{:?} {body}", context.method())) });
    let _serving = start(server).await;
    let (_client, service) = world.connect().await;
    assert_eq!(service.call_raw("other", " not json").await.unwrap(), r#"Some("other")  not json"#);
    assert_eq!(service.call_raw("", "x").await.unwrap(), "None x");
    assert!(
        matches!(service.call_raw("refuse", "no").await, Err(CallError::Method(e)) if e == "no")
    );
}

async fn the_handler_sees_what_the_caller_attached(world: World) {
    let _serving = start(world.server(world.sqs()).idempotent("job")).await;
    let (_client, service) = world.connect().await;
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let call = service
        .call(echo("hi"))
        .idempotency_key("order-7")
        .traceparent(traceparent)
        .tracestate("a=1");
    let call = (0..30).fold(call, |call, n| call.metadata(format!("key {n}"), "\u{ffff}"));
    call.deadline(Instant::now() + secs(9)).await.unwrap();

    let context = world.runs.lock().remove(0);
    assert_eq!(context.metadata().len(), 31);
    assert_eq!(context.metadata()["key 29"], "\u{ffff}");
    assert_eq!((context.idempotency_key(), context.tracestate()), (Some("order-7"), Some("a=1")));
    assert_eq!((context.traceparent(), context.attempt()), (Some(traceparent), 1));
    assert!((secs(1)..secs(10)).contains(&(context.deadline().unwrap() - Instant::now())));
}

async fn a_one_way_request_outlives_its_client(world: World) {
    world.create_queue(QUEUE).await;
    let (client, service) = world.connect().await;
    let id = service.send(echo("later")).await.unwrap();
    client.close().await.unwrap();

    world.serve().await.until(Outcome::Completed, 1).await;
    world.until_empty(QUEUE).await;
    let context = world.runs.lock().remove(0);
    assert_eq!((context.correlation_id(), context.deadline()), (Some(&*id), None));
}

async fn a_dropped_call_leaves_no_waiter_and_is_not_sent(world: World) {
    let _serving = start(world.server_on(world.sqs(), "line.fifo")).await;
    let sqs = world.sqs();
    sqs.add_latency(Duration::from_millis(200));
    let client = Client::connect(sqs).await.unwrap();
    let service = client.service("line.fifo").await.unwrap();

    // The second call is held behind the first of its group, so it surely has not left.
    let mut first = service.call(echo(1)).group("g").into_future();
    assert!((&mut first).now_or_never().is_none());
    assert!(service.call(echo(2)).group("g").into_future().now_or_never().is_none());
    assert_eq!(client.stats().waiters, 1);
    first.await.unwrap();
    service.call(echo(3)).group("g").await.unwrap();
    assert_eq!(world.run_count(), 2);
}

async fn a_responder_that_echoes_no_attribute_can_be_called(world: World) {
    let queue = world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    let respond = async {
        let request = world.sqs().receive(&queue, ReceiveOptions::new(1, secs(20))).await.unwrap();
        let mut attributes = request[0].attributes.iter();
        let (_, address) = attributes.find(|(name, _)| &**name == "ResponseQueueUrl").unwrap();
        let (host, name) = address.split_once('#').unwrap();
        world.post(host, "pong", &[("__AmazonSQSVirtualQueuesClient.QueueName", name)]).await;
    };
    let call = service.with_virtual_reply_addresses().call_raw("", "ping");
    assert_eq!(tokio::join!(call, respond).0.unwrap(), "pong");
}

#[tokio::test(start_paused = true)]
async fn calls_beyond_the_bound_wait_and_time_out_unsent() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let client = Client::builder(world.sqs()).max_in_flight(1).connect().await.unwrap();
    let service = client.service(QUEUE).await.unwrap();
    let slow = tokio::spawn(service.call(Job::Sleep(secs(5))).into_future());
    until(async || world.run_count() == 1).await;

    let squeezed = service.call(echo("a")).timeout(secs(1)).await;
    assert_fails(squeezed, FailureKind::TimedOut, Execution::DidNotRun, "other calls");
    assert_eq!(service.call(echo("b")).await.unwrap(), "b");
    assert!(slow.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_server_takes_no_more_requests_than_it_has_slots() {
    let world = World::in_process();
    let _serving = start(world.server(world.sqs()).max_concurrency(3)).await;
    let (_client, service) = world.connect().await;
    let started = Instant::now();
    let calls: JoinSet<_> =
        (0..12).map(|_| service.call(Job::Sleep(secs(1))).into_future()).collect();
    assert!(calls.join_all().await.iter().all(Result::is_ok));
    assert_eq!(started.elapsed().as_secs(), 4);
    assert!(world.runs.lock().iter().all(|context| context.attempt() == 1));
}

#[tokio::test(start_paused = true)]
async fn tower_layers_wrap_both_ends() {
    let world = World::in_process();
    let server = Server::builder(world.sqs(), QUEUE).create_queue();
    let handler = |job, context: Context| work(job, context);
    let _serving = start(server.route_layered(TimeoutLayer::new(secs(1)), handler)).await;
    let (_client, service) = world.connect().await;
    let shouting =
        ServiceBuilder::new().map_response(|text: String| text.to_uppercase()).service(service);
    assert_eq!(shouting.clone().oneshot(echo("hi")).await.unwrap(), "HI");
    let slow = shouting.oneshot(Job::Sleep(secs(2))).await;
    assert_fails(slow, FailureKind::Internal, Execution::MayHaveRun, "a layer failed");
}

#[tokio::test(start_paused = true)]
async fn a_seed_repeats_the_ids() {
    let ids = async |seed| {
        let world = World::in_process();
        let queue = world.create_queue(QUEUE).await;
        let client = Client::builder(world.sqs()).seed(seed).connect().await.unwrap();
        (client.reply_queue_url(), client.send_to(&queue, "x").await.unwrap())
    };
    assert_eq!(ids(1).await, ids(1).await);
    assert_ne!(ids(1).await, ids(2).await);
}

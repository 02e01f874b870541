//! Traces, metrics and health.

use std::future::pending;
use std::sync::Arc;

use futures_util::TryFutureExt;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;
use parking_lot::Mutex;
use sqs_rpc_client::Client;
use sqs_rpc_core::{ReceiveOptions, Transport};
use sqs_rpc_server::{Context, Limits, Outcome, Server};
use tokio::time::sleep;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

use crate::observing::logs::Log;
use crate::world::{Job, QUEUE, Trouble, World, echo, secs, start, together, until, work};

/// Exports this thread's spans until the result is dropped.
pub(crate) fn trace() -> impl Sized {
    let tracer = SdkTracerProvider::builder().build().tracer("test");
    // With a single subscriber, tracing would let another test's thread mark the spans as unwanted.
    let second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber =
        tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer));
    (second, tracing::subscriber::set_default(subscriber))
}

#[tokio::test(start_paused = true)]
async fn a_handler_joins_its_callers_trace_beside_thirty_metadata_entries() {
    let _tracing = trace();
    let trace_of = |span: &Span| span.context().span().span_context().trace_id().to_string();

    let (world, seen) = (World::in_process(), Arc::new(Mutex::new(None)));
    let handler = {
        let seen = seen.clone();
        move |job, context: Context| {
            *seen.lock() = Some((trace_of(&Span::current()), context.clone()));
            work(job, context)
        }
    };
    let _serving = start(Server::builder(world.sqs(), QUEUE).create_queue().route(handler)).await;
    let (_client, service) = world.connect().await;
    let checkout = tracing::info_span!("checkout");
    let call = (0..30).fold(service.call(echo(1)), |call, n| call.metadata(n.to_string(), "x"));
    call.into_future().instrument(checkout.clone()).await.unwrap();

    let (trace, context) = seen.lock().take().unwrap();
    assert_eq!((&trace, context.metadata().len()), (&trace_of(&checkout), 30));
    assert!(trace != "0".repeat(32) && context.traceparent().unwrap().contains(&trace));
}

/// Each series since the last look, with the values of its labels.
fn series(recorder: &DebuggingRecorder) -> Vec<String> {
    let mut seen = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels = key.key().labels().map(|label| format!(" {}", label.value()));
        let name = key.key().name().to_owned() + &String::from_iter(labels);
        seen.push(match value {
            DebugValue::Counter(count) => format!("{name} = {count}"),
            DebugValue::Histogram(samples) => format!("{name} has {}", samples.len()),
            DebugValue::Gauge(level) => format!("{name} is {level}"),
        });
    }
    seen.sort();
    seen
}

#[tokio::test(start_paused = true)]
async fn metrics_tell_queue_method_and_status_and_senders_cannot_add_series() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let world = World::in_process();
    let _serving =
        start(world.server(world.sqs()).limit("job", Limits::concurrency(1).waiting(1))).await;
    let (_client, service) = world.connect().await;
    service.call(echo(1)).await.unwrap();
    service.call(Job::Panic).await.unwrap_err();
    together(["junk 1", "junk 2"].map(|method| service.call_raw(method, "1"))).await;
    service.call(Job::Sleep(secs(9))).timeout(secs(1)).await.unwrap_err();
    sleep(secs(1)).await;
    let _slow = tokio::spawn(together([0; 3].map(|_| service.call(Job::Sleep(secs(9))))));
    sleep(secs(1)).await;

    let mut seen = series(&recorder);
    seen.retain(|line| !line.starts_with("sqs_rpc_"));
    let expected = [
        "rpc.client.call.duration sqs_rpc work _OTHER unknown_method unknown_method has 2",
        "rpc.client.call.duration sqs_rpc work job internal internal has 1",
        "rpc.client.call.duration sqs_rpc work job ok has 1",
        "rpc.client.call.duration sqs_rpc work job overloaded overloaded has 1",
        "rpc.client.call.duration sqs_rpc work job timed_out timed_out has 1",
        "rpc.server.call.duration sqs_rpc work _OTHER unknown_method unknown_method has 2",
        "rpc.server.call.duration sqs_rpc work job cancelled cancelled has 1",
        "rpc.server.call.duration sqs_rpc work job internal panic has 1",
        "rpc.server.call.duration sqs_rpc work job ok has 1",
        "rpc.server.call.duration sqs_rpc work job overloaded overloaded has 1",
        "sqs_rpc.client.active_requests sqs_rpc work is 2",
        "sqs_rpc.server.active_requests sqs_rpc work _OTHER is 0",
        "sqs_rpc.server.active_requests sqs_rpc work job is 1",
        "sqs_rpc.server.deliveries sqs_rpc work _OTHER answered = 2",
        "sqs_rpc.server.deliveries sqs_rpc work job answered = 3",
        "sqs_rpc.server.deliveries sqs_rpc work job expired = 1",
        "sqs_rpc.server.queue.duration sqs_rpc work _OTHER has 2",
        "sqs_rpc.server.queue.duration sqs_rpc work job has 6",
        "sqs_rpc.server.waiting_requests sqs_rpc work job is 1",
    ];
    assert_eq!(seen, expected);
}

#[tokio::test(start_paused = true)]
async fn both_spans_tell_queue_method_and_status() {
    let log = Log::capture_spans();
    let world = World::in_process();
    let serving = world.serve().await;
    let (_client, service) = world.connect().await;
    service.call_raw("junk", "1").await.unwrap_err();
    serving.stop().await;
    let lines = log.take();
    for (span, method) in [
        ("rpc.call{", r#"method="junk""#),
        ("rpc.serve{", r#"method="_OTHER" rpc.method_original="junk""#),
    ] {
        let line =
            lines.lines().find(|line| line.contains(span) && line.contains("close")).unwrap();
        let fields = [
            method,
            r#"destination.name="work""#,
            r#"rpc.status_code="unknown_method""#,
            r#"error.type="unknown_method""#,
        ];
        assert!(fields.iter().all(|field| line.contains(field)), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_count_calls_outcomes_orphans_and_requests() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let world = World::in_process();
    let serving = world.serve().await;
    let (client, service) = world.connect().await;
    service.call(echo(1)).await.unwrap();
    service.call(Job::Fail(Trouble::Lasting)).await.unwrap_err();
    world.post(&client.reply_queue_url().unwrap(), "stray", &[]).await;
    until(async || client.stats().orphans == 1).await;

    let mut seen = series(&recorder);
    seen.retain(|line| line.starts_with("sqs_rpc_"));
    let requests = client.stats().sqs_requests + serving.monitor.sqs_requests();
    let expected = [
        "sqs_rpc_client_call_seconds has 2",
        "sqs_rpc_client_calls_total error = 1",
        "sqs_rpc_client_calls_total ok = 1",
        "sqs_rpc_client_orphans_total = 1",
        "sqs_rpc_server_queue_seconds has 2",
        "sqs_rpc_server_requests_total answered = 2",
        &format!("sqs_rpc_sqs_requests_total = {requests}"),
    ];
    assert_eq!(seen, expected);
}

#[tokio::test(start_paused = true)]
async fn only_a_running_server_and_an_open_client_are_healthy() {
    let world = World::in_process();
    let server = world.server(world.sqs()).build().await.unwrap();
    let monitor = server.monitor();
    assert!(!monitor.health().is_healthy());
    let running = tokio::spawn(server.run(pending::<()>()));
    let (client, service) = world.connect().await;
    assert!(client.health().is_healthy());
    service.call(echo(1)).await.unwrap();
    assert!(monitor.health().is_healthy());
    running.abort();
    running.await.unwrap_err();
    assert!(!monitor.health().is_healthy());

    // Both say so as soon as they take no new work, while they finish the old.
    let serving = world.serve().await;
    let monitor = serving.monitor.clone();
    let call = tokio::spawn(service.call(Job::Sleep(secs(5))).into_future());
    until(async || world.run_count() == 2).await;
    let is_either_healthy = || monitor.health().is_healthy() || client.health().is_healthy();
    let meanwhile = async {
        sleep(secs(1)).await;
        assert!(!is_either_healthy());
    };
    tokio::join!(client.close(), serving.stop(), meanwhile).0.unwrap();
    assert!(call.await.unwrap().is_ok() && !is_either_healthy());
}

#[tokio::test(start_paused = true)]
async fn a_tracestate_travels_through_a_handler_to_its_nested_call() {
    let _tracing = trace();
    let world = World::in_process();
    let inner = world.create_queue("inner").await;
    let client = Client::connect(world.sqs()).await.unwrap();
    let nested = client.service("inner").await.unwrap();
    let forward =
        move |body, _| nested.send_raw("any", body).into_future().map_err(|it| it.to_string());
    let serving = start(Server::builder(world.sqs(), QUEUE).create_queue().fallback(forward)).await;

    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    world.post(QUEUE, "1", &[("traceparent", traceparent), ("tracestate", "a=1, b=2")]).await;
    serving.until(Outcome::Completed, 1).await;
    let sent = world.sqs().receive(&inner, ReceiveOptions::new(1, secs(0))).await.unwrap();
    assert!(sent[0].attributes.get("tracestate") == Some(&"a=1,b=2".into()), "{sent:?}");
}

#[tokio::test(start_paused = true)]
async fn spans_are_named_for_their_methods_and_durations_have_their_unit() {
    let (recorder, log) = (DebuggingRecorder::new(), Log::capture_spans());
    let _recording = metrics::set_default_local_recorder(&recorder);
    let world = World::in_process();
    let (serving, (_client, service)) = (world.serve().await, world.connect().await);
    service.call(echo(1)).await.unwrap();
    service.call_raw("junk", "1").await.unwrap_err();
    serving.stop().await;
    let lines = log.take();
    for start in [
        r#"rpc.call{otel.name="job""#,
        r#"rpc.serve{otel.name="job""#,
        r#"rpc.serve{otel.name="sqs_rpc""#,
    ] {
        assert!(lines.contains(start), "{lines}");
    }
    let all = recorder.snapshotter().snapshot().into_vec();
    let durations = all.iter().filter(|(key, ..)| key.key().name().ends_with(".duration"));
    assert!(durations.map(|(_, unit, ..)| *unit).eq([Some(metrics::Unit::Seconds); 6]));
}

//! Traces and metrics.

use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;
use parking_lot::Mutex;
use sqs_rpc_server::{Context, Server};
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

use crate::world::{Job, QUEUE, Trouble, World, echo, start, until, work};

#[tokio::test(start_paused = true)]
async fn a_handler_joins_its_callers_trace_beside_thirty_metadata_entries() {
    let tracer = SdkTracerProvider::builder().build().tracer("test");
    // With a single subscriber, tracing would let another test's thread mark the spans as unwanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber =
        tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer));
    let _tracing = tracing::subscriber::set_default(subscriber);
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

    let mut seen = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels: String =
            key.key().labels().map(|label| format!(" {}", label.value())).collect();
        seen.push(match value {
            DebugValue::Counter(count) => format!("{}{labels} = {count}", key.key().name()),
            DebugValue::Histogram(samples) => format!("{} has {}", key.key().name(), samples.len()),
            DebugValue::Gauge(_) => continue,
        });
    }
    seen.sort();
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

//! The span and the metrics of each request.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics::Key;
use parking_lot::RwLock;
use sqs_rpc_core::Scope;
use sqs_rpc_core::runtime::{Durations, Ending, OK, OTHER, SYSTEM, telemetry, trace};
use tracing::Span;
use tracing::field::Empty;

use crate::error::Failure;

/// A gateway may pass on whatever name it is given. Further ones share a label.
const MAX_METHODS: usize = 200;

/// The metrics of one service.
#[derive(Debug)]
pub(super) struct Meters {
    queue: Box<str>,
    active: Key,
    retries: Key,
    durations: RwLock<BTreeMap<Box<str>, Durations>>,
}

impl Meters {
    pub(super) fn new(queue: &str) -> Self {
        let key = |name| telemetry::key(name, queue, None);
        let (active, retries) =
            (key("sqs_rpc.client.active_requests"), key("sqs_rpc.client.retries"));
        Self { queue: queue.into(), active, retries, durations: RwLock::default() }
    }

    pub(super) fn begin(&self) -> impl Drop + use<> {
        telemetry::raise(&self.active)
    }

    pub(super) fn retry(&self) {
        telemetry::count(&self.retries);
    }

    pub(super) fn end(&self, method: &str, ending: Ending, took: Duration) {
        if let Some(durations) = self.durations.read().get(method) {
            return durations.record(ending, took);
        }
        let mut all = self.durations.write();
        let is_known = all.len() < MAX_METHODS && ending.status != "unknown_method";
        let method = if is_known && !method.is_empty() { method } else { OTHER };
        let new = || Durations::new("rpc.client.call.duration", &self.queue, method);
        all.entry(method.into()).or_insert_with(new).record(ending, took);
    }
}

pub(super) fn call_span(method: &str, meters: Option<&Meters>, scope: Option<&Scope>) -> Span {
    let span = tracing::info_span!(
        "rpc.call",
        otel.name = telemetry::span_name(method),
        otel.kind = "client",
        rpc.system.name = SYSTEM,
        rpc.method = method,
        messaging.system = "aws_sqs",
        messaging.destination.name = meters.map(|it| &*it.queue),
        correlation_id = Empty,
        rpc.status_code = Empty,
        "error.type" = Empty,
        otel.status_code = Empty,
    );
    // A task that a handler has spawned is outside its span.
    if let Some(scope) = scope
        && let Some(traceparent) = &scope.traceparent
        && Span::current().is_none()
    {
        trace::adopt(&span, traceparent, scope.tracestate.as_deref().unwrap_or_default());
    }
    span
}

/// Notes the end of a request. An error with no failure is the method's own.
pub(super) fn note_end(
    span: &Span,
    result: Result<(), Option<&Failure>>,
    took: Duration,
) -> Ending {
    let (outcome, code) = match result {
        Ok(()) => (OK, None),
        Err(None) => ("error", None),
        Err(Some(failure)) => (failure.kind().into(), failure.rejection().map(|it| it.code())),
    };
    match outcome {
        // With a literal label the key is a constant.
        OK => metrics::counter!("sqs_rpc_client_calls_total", "outcome" => "ok"),
        _ => metrics::counter!("sqs_rpc_client_calls_total", "outcome" => outcome),
    }
    .increment(1);
    metrics::histogram!("sqs_rpc_client_call_seconds").record(took);
    let ending = Ending::new(code.map_or(outcome, |it| it.name()));
    ending.mark(span);
    ending
}

//! The span and the metrics of each delivery, by queue and method.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use metrics::{Key, Label};
use sqs_rpc_core::internal::envelope::Attribute;
use sqs_rpc_core::internal::telemetry::{self, Counted, Durations, Ending, OTHER, SYSTEM};
use sqs_rpc_core::internal::trace;
use tokio::time::Instant;
use tracing::Span;
use tracing::field::Empty;

use crate::delivery::Delivery;
use crate::outcome::Outcome;

pub(crate) struct Meters {
    queue: Box<str>,
    routes: BTreeMap<Arc<str>, MethodMeters>,
    /// For every name that has no route, since senders choose those.
    other: MethodMeters,
}

pub(crate) struct MethodMeters {
    name: Box<str>,
    queued: Key,
    waiting: Key,
    active: Key,
    durations: Durations,
    deliveries: Key,
    outcomes: [OnceLock<Key>; Outcome::COUNT],
}

impl Meters {
    pub(crate) fn new<'a>(queue_url: &str, routes: impl Iterator<Item = &'a Arc<str>>) -> Self {
        telemetry::describe_durations(&[
            ("rpc.server.call.duration", "How long the layers and the handler took"),
            ("sqs_rpc.server.queue.duration", "How long a request waited in its queue"),
        ]);
        let queue = telemetry::queue_name(queue_url);
        let named = routes.filter(|name| !name.is_empty());
        Self {
            queue: queue.into(),
            routes: named.map(|name| (name.clone(), MethodMeters::new(queue, name))).collect(),
            other: MethodMeters::new(queue, OTHER),
        }
    }

    /// Takes note of a delivery's arrival, and gives its span and the meters of its method.
    pub(crate) fn begin(&self, delivery: &Delivery) -> (Span, &MethodMeters) {
        let route = self.routes.get(delivery.method());
        let meters = route.unwrap_or(&self.other);
        telemetry::time(&meters.queued, delivery.age);
        metrics::histogram!("sqs_rpc_server_queue_seconds").record(delivery.age);

        let traceparent = delivery.attribute(Attribute::Traceparent);
        let span = tracing::info_span!(
            "rpc.serve",
            otel.name = telemetry::span_name(&meters.name),
            otel.kind = "server",
            rpc.system.name = SYSTEM,
            rpc.method = &*meters.name,
            rpc.method_original = delivery.attribute(Attribute::Method).filter(|_| route.is_none()),
            messaging.system = "aws_sqs",
            messaging.destination.name = &*self.queue,
            messaging.message.id = delivery.message.message_id,
            correlation_id = delivery.attribute(Attribute::CorrelationId),
            attempt = delivery.message.receive_count,
            traceparent,
            rpc.status_code = Empty,
            "error.type" = Empty,
            otel.status_code = Empty,
            sqs_rpc.outcome = Empty,
        );
        if let Some(traceparent) = traceparent {
            trace::adopt(
                &span,
                traceparent,
                delivery.attribute(Attribute::Tracestate).unwrap_or(""),
            );
        }
        (span, meters)
    }
}

impl MethodMeters {
    fn new(queue: &str, method: &str) -> Self {
        let key = |name| telemetry::key(name, queue, Some(method));
        Self {
            name: method.into(),
            queued: key("sqs_rpc.server.queue.duration"),
            waiting: key("sqs_rpc.server.waiting_requests"),
            active: key("sqs_rpc.server.active_requests"),
            durations: Durations::new("rpc.server.call.duration", queue, method),
            deliveries: key("sqs_rpc.server.deliveries"),
            outcomes: Default::default(),
        }
    }

    pub(crate) fn wait(&self) -> Counted {
        Counted::new(&self.waiting)
    }

    pub(crate) fn run<'a>(&'a self, span: &'a Span) -> Timed<'a> {
        let (ending, _active) = (Ending::new("cancelled"), Counted::new(&self.active));
        Timed { meters: self, span, started: Instant::now(), ending, _active }
    }

    /// For a request that is answered without a run.
    pub(crate) fn refuse(&self, span: &Span, ending: Ending) {
        ending.mark(span);
        self.durations.record(ending, Duration::ZERO);
    }

    pub(crate) fn end(&self, span: &Span, outcome: Outcome) {
        span.record("sqs_rpc.outcome", outcome.label());
        let label = || vec![Label::new("sqs_rpc.outcome", outcome.label())];
        let key = &self.outcomes[outcome as usize];
        telemetry::count(key.get_or_init(|| self.deliveries.with_extra_labels(label())));
    }
}

/// One run of the layers and the handler. Dropping it records it, as cancelled unless it has ended.
pub(crate) struct Timed<'a> {
    meters: &'a MethodMeters,
    span: &'a Span,
    started: Instant,
    ending: Ending,
    _active: Counted,
}

impl Timed<'_> {
    pub(crate) fn end(mut self, ending: Ending) {
        self.ending = ending;
    }
}

impl Drop for Timed<'_> {
    fn drop(&mut self) {
        self.ending.mark(self.span);
        self.meters.durations.record(self.ending, self.started.elapsed());
    }
}

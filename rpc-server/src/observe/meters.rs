//! The span and the metrics of each delivery, by queue and method.

use std::collections::BTreeMap;
use std::ops::DerefMut;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use metrics::{Key, Label};
use sqs_rpc_core::protocol::{Attribute, queue_name};
use sqs_rpc_core::runtime::{Durations, Ending, OTHER, SYSTEM, telemetry, trace};
use tokio::time::Instant;
use tracing::Span;
use tracing::field::Empty;

use crate::delivery::{Delivery, Outcome};

pub(crate) struct Meters {
    queue: Box<str>,
    routes: BTreeMap<Arc<str>, MethodMeters>,
    /// For every name that has no route, since senders choose those.
    other: MethodMeters,
}

struct MethodMeters {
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
        telemetry::describe_duration(
            "rpc.server.call.duration",
            "How long the layers and the handler took",
        );
        telemetry::describe_duration(
            "sqs_rpc.server.queue.duration",
            "How long a request waited in its queue",
        );
        let queue = queue_name(queue_url);
        let named = routes.filter(|name| !name.is_empty());
        Self {
            queue: queue.into(),
            routes: named.map(|name| (name.clone(), MethodMeters::new(queue, name))).collect(),
            other: MethodMeters::new(queue, OTHER),
        }
    }

    /// Takes note of a delivery's arrival.
    pub(crate) fn begin(&self, delivery: &Delivery) -> DeliveryMeters<'_> {
        if let Some(hop) = delivery.hop() {
            // It is not waiting for a server, and a span for each hop would bury its trace.
            let method = self.routes.get(&hop.later.method).unwrap_or(&self.other);
            return DeliveryMeters { span: Span::none(), method };
        }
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
        let tracestate = delivery.attribute(Attribute::Tracestate).unwrap_or("");
        traceparent.inspect(|traceparent| trace::adopt(&span, traceparent, tracestate));
        DeliveryMeters { span, method: meters }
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
}

/// The span of one delivery, and the meters of its method.
pub(crate) struct DeliveryMeters<'a> {
    pub(crate) span: Span,
    method: &'a MethodMeters,
}

impl DeliveryMeters<'_> {
    pub(crate) fn wait(&self) -> impl Drop + use<> {
        telemetry::raise(&self.method.waiting)
    }

    /// Times a run of the layers and the handler, until this is dropped. It counts as cancelled
    /// unless it is given another ending.
    pub(crate) fn run(&self) -> impl DerefMut<Target = Ending> {
        let (started, active) = (Instant::now(), telemetry::raise(&self.method.active));
        scopeguard::guard(Ending::new("cancelled"), move |ending| {
            self.ran(ending, started.elapsed());
            drop(active);
        })
    }

    pub(crate) fn ran(&self, ending: Ending, took: Duration) {
        ending.mark(&self.span);
        self.method.durations.record(ending, took);
    }

    pub(crate) fn end(&self, outcome: Outcome) {
        self.span.record("sqs_rpc.outcome", outcome.label());
        let label = || vec![Label::new("sqs_rpc.outcome", outcome.label())];
        let key = &self.method.outcomes[outcome as usize];
        telemetry::count(key.get_or_init(|| self.method.deliveries.with_extra_labels(label())));
    }
}

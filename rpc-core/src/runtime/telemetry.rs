//! The labelled metrics of clients and servers, named by OpenTelemetry's conventions.
//!
//! Keys are made once for a queue and method, since making one costs far more than recording.

use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, with_recorder};
use tracing::Span;

/// The value of `rpc.system.name`.
pub const SYSTEM: &str = "sqs_rpc";
/// Stands for every method name that is not known to be real, so that senders cannot add series.
pub const OTHER: &str = "_OTHER";
/// The status of a call that succeeded.
pub const OK: &str = "ok";

static METADATA: Metadata<'static> = Metadata::new(SYSTEM, Level::INFO, None);

/// Tells the installed recorder that a histogram is in seconds.
pub fn describe_duration(name: &'static str, description: &'static str) {
    metrics::describe_histogram!(name, metrics::Unit::Seconds, description);
}

/// A span is named for its method, or for the system if that is not known.
pub fn span_name(method: &str) -> &str {
    if method.is_empty() || method == OTHER { SYSTEM } else { method }
}

/// The key of the metric `name` for a queue, and perhaps for one of its methods.
pub fn key(name: &'static str, queue: &str, method: Option<&str>) -> Key {
    let mut labels = vec![
        Label::new("rpc.system.name", SYSTEM),
        Label::new("messaging.destination.name", queue.to_owned()),
    ];
    labels.extend(method.map(|method| Label::new("rpc.method", method.to_owned())));
    Key::from_parts(name, labels)
}

/// Adds one to a counter.
pub fn count(key: &Key) {
    with_recorder(|recorder| recorder.register_counter(key, &METADATA)).increment(1);
}

/// Adds a time to a histogram.
pub fn time(key: &Key, took: Duration) {
    with_recorder(|recorder| recorder.register_histogram(key, &METADATA)).record(took);
}

/// Adds one to a gauge, until the result is dropped.
pub fn raise(key: &Key) -> impl Drop + use<> {
    let gauge = with_recorder(|recorder| recorder.register_gauge(key, &METADATA));
    gauge.increment(1.0);
    scopeguard::guard(gauge, |gauge| gauge.decrement(1.0))
}

/// How a call or a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// The value of `rpc.status_code`.
    pub status: &'static str,
    /// The value of `error.type`, if it says more than the status.
    pub error: Option<&'static str>,
}

impl Ending {
    /// One that its status says all about.
    pub fn new(status: &'static str) -> Self {
        Self { status, error: None }
    }

    /// Fills in the fields that `span` has left empty for it.
    pub fn mark(self, span: &Span) {
        span.record("rpc.status_code", self.status);
        if self.status != OK {
            span.record("error.type", self.error.unwrap_or(self.status));
            span.record("otel.status_code", "ERROR");
        }
    }
}

/// A histogram of one method's durations, by how each ended.
#[derive(Debug)]
pub struct Durations {
    any: Key,
    ok: Key,
}

impl Durations {
    pub fn new(name: &'static str, queue: &str, method: &str) -> Self {
        let any = key(name, queue, Some(method));
        Self { ok: any.with_extra_labels(vec![Label::new("rpc.status_code", OK)]), any }
    }

    pub fn record(&self, Ending { status, error }: Ending, took: Duration) {
        if status == OK {
            return time(&self.ok, took);
        }
        let labels = vec![
            Label::new("rpc.status_code", status),
            Label::new("error.type", error.unwrap_or(status)),
        ];
        time(&self.any.with_extra_labels(labels), took);
    }
}

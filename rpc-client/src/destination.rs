//! Where a request goes, with the metrics that are kept for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use metrics::Key;
use parking_lot::RwLock;
use sqs_rpc_core::internal::telemetry::{self, Counted, Durations, Ending, OTHER};

/// A gateway may pass on whatever name it is given. Further ones share a label.
const MAX_METHODS: usize = 200;

#[derive(Debug)]
pub(crate) struct Destination {
    /// A queue URL or a virtual queue's address.
    pub(crate) address: Arc<str>,
    /// None for a mailbox, since reply queues come and go.
    pub(crate) meters: Option<Meters>,
    /// The smallest message that its queue has refused for its size.
    pub(crate) refused_bytes: AtomicUsize,
}

#[derive(Debug)]
pub(crate) struct Meters {
    pub(crate) queue: Box<str>,
    active: Key,
    retries: Key,
    durations: RwLock<BTreeMap<Box<str>, Durations>>,
}

impl Destination {
    pub(crate) fn service(address: Arc<str>) -> Arc<Self> {
        let queue = telemetry::queue_name(&address);
        let meters = Meters {
            queue: queue.into(),
            active: telemetry::key("sqs_rpc.client.active_requests", queue, None),
            retries: telemetry::key("sqs_rpc.client.retries", queue, None),
            durations: RwLock::default(),
        };
        Arc::new(Self { address, meters: Some(meters), refused_bytes: usize::MAX.into() })
    }

    pub(crate) fn mailbox(address: &str) -> Arc<Self> {
        Arc::new(Self { address: address.into(), meters: None, refused_bytes: usize::MAX.into() })
    }

    pub(crate) fn is_service(&self) -> bool {
        self.meters.is_some()
    }
}

impl Meters {
    pub(crate) fn begin(&self) -> Counted {
        Counted::new(&self.active)
    }

    pub(crate) fn retry(&self) {
        telemetry::count(&self.retries);
    }

    pub(crate) fn end(&self, method: &str, ending: Ending, took: Duration) {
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

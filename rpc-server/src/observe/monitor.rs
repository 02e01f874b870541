//! What can be seen of a server while it runs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use metrics::Key;
use sqs_rpc_core::Health;
use sqs_rpc_core::runtime::{HealthCell, SqsClient, StoreClient, telemetry};
use tokio::time::Instant;

use super::refused_hop::RefusedHop;
use super::stalls::StallDetector;
use crate::delivery::Outcome;

/// A server's health and counters, from [`Server::monitor`](crate::Server::monitor).
/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Monitor {
    sqs: Arc<SqsClient>,
    store: Option<Arc<StoreClient>>,
    refused_hop: Arc<RefusedHop>,
    pub(crate) health: HealthCell,
    pub(crate) stalls: Arc<StallDetector>,
    counts: Arc<[AtomicU64; Outcome::COUNT]>,
}

impl Monitor {
    pub(crate) fn new(
        sqs: Arc<SqsClient>,
        store: Option<Arc<StoreClient>>,
        refused_hop: Arc<RefusedHop>,
    ) -> Self {
        let (health, stalls, counts) = Default::default();
        Self { sqs, store, refused_hop, health, stalls, counts }
    }

    /// Whether the server can poll its queue, use its store, pass delayed requests on and run handlers.
    pub fn health(&self) -> Health {
        let store_error = self.store.as_ref().and_then(|store| store.fault());
        self.health.get_with(
            store_error,
            self.refused_hop.get(),
            self.stalls.is_unhealthy(Instant::now()),
        )
    }

    /// How many deliveries have ended with `outcome`.
    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome as usize].load(Ordering::Relaxed)
    }

    /// How many SQS requests the server has made.
    pub fn sqs_requests(&self) -> u64 {
        self.sqs.requests()
    }

    pub(crate) fn record(&self, outcome: Outcome) {
        self.counts[outcome as usize].fetch_add(1, Ordering::Relaxed);
        static KEYS: [OnceLock<Key>; Outcome::COUNT] = [const { OnceLock::new() }; Outcome::COUNT];
        let key =
            || Key::from_parts("sqs_rpc_server_requests_total", &[("outcome", outcome.label())]);
        telemetry::count(KEYS[outcome as usize].get_or_init(key));
    }
}

//! Where a client or server publishes its health.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::StoreError;
use crate::{Health, TransportError};

/// A shared [`Health`], which starts as stopped.
#[derive(Clone, Debug)]
pub struct HealthCell(Arc<Mutex<Health>>);

impl Default for HealthCell {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Health { is_stopped: true, ..Health::default() })))
    }
}

impl HealthCell {
    /// The health as it is now.
    pub fn get(&self) -> Health {
        self.0.lock().clone()
    }

    /// The same for a server, which knows more.
    pub fn get_with(&self, store_error: Option<StoreError>, is_stalled: bool) -> Health {
        Health { store_error, is_stalled, ..self.get() }
    }

    /// Says whether new work is being taken.
    pub fn set_running(&self, is_running: bool) {
        self.0.lock().is_stopped = !is_running;
    }

    pub(super) fn set_error(&self, error: Option<TransportError>) {
        self.0.lock().error = error;
    }

    pub(super) fn poll_succeeded(&self, at: Instant) {
        let mut health = self.0.lock();
        (health.last_good_poll, health.error) = (Some(at), None);
    }
}

//! Whether a client or server can do its work.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::StoreError;
use crate::transport::TransportError;

/// How a client or server is doing, for a readiness check.
#[derive(Clone, Debug, Default)]
pub struct Health {
    last_good_poll: Option<Instant>,
    error: Option<TransportError>,
    store_error: Option<StoreError>,
    delay_error: Option<TransportError>,
    is_stalled: bool,
    is_stopped: bool,
}

impl Health {
    /// True while the client or server takes new work, and none of the troubles below shows.
    ///
    /// So it is false before a server runs, and from the start of a shutdown or a close.
    pub fn is_healthy(&self) -> bool {
        !self.is_stopped
            && self.error.is_none()
            && self.store_error.is_none()
            && self.delay_error.is_none()
            && !self.is_stalled
    }

    /// When a poll last succeeded, with or without messages.
    ///
    /// An idle poll lasts up to 20 s, and a server whose handlers are all busy does not poll.
    pub fn last_good_poll(&self) -> Option<Instant> {
        self.last_good_poll
    }

    /// Why the latest poll failed, if it did.
    pub fn error(&self) -> Option<&TransportError> {
        self.error.as_ref()
    }

    /// What a server's store refuses, or keeps failing with.
    pub fn store_error(&self) -> Option<&StoreError> {
        self.store_error.as_ref()
    }

    /// Why SQS refuses a server's copies of delayed requests, as when it may not send to its own queue.
    ///
    /// It shows until a copy is accepted, or the request that was kept is due for another try.
    pub fn delay_error(&self) -> Option<&TransportError> {
        self.delay_error.as_ref()
    }

    /// Whether handlers have held every thread of a server's runtime for over a minute.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }
}

/// A shared [`Health`], which starts as stopped.
#[derive(Clone, Debug)]
pub struct HealthCell(Arc<Mutex<Health>>);

impl Default for HealthCell {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Health { is_stopped: true, ..Health::default() })))
    }
}

impl HealthCell {
    pub fn get(&self) -> Health {
        self.0.lock().clone()
    }

    /// The same for a server, which knows more.
    pub fn get_with(
        &self,
        store_error: Option<StoreError>,
        delay_error: Option<TransportError>,
        is_stalled: bool,
    ) -> Health {
        Health { store_error, delay_error, is_stalled, ..self.get() }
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

//! Whether a client or server can do its work.

use tokio::time::Instant;

use crate::TransportError;
use crate::store::StoreError;

/// How a client or server is doing, for a readiness check.
#[derive(Clone, Debug, Default)]
pub struct Health {
    pub(crate) last_good_poll: Option<Instant>,
    pub(crate) error: Option<TransportError>,
    pub(crate) store_error: Option<StoreError>,
    pub(crate) is_stalled: bool,
    pub(crate) is_stopped: bool,
}

impl Health {
    /// True while the client or server takes new work, and none of the troubles below shows.
    ///
    /// So it is false before a server runs, and from the start of a shutdown or a close.
    pub fn is_healthy(&self) -> bool {
        !self.is_stopped && self.error.is_none() && self.store_error.is_none() && !self.is_stalled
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

    /// Whether handlers have held every thread of a server's runtime for over a minute.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }
}

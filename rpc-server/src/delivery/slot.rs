//! What a request takes up of its server while it is there.

use sqs_rpc_core::runtime::HeldBytes;
use tokio::sync::OwnedSemaphorePermit;

/// One of the server's slots, with the request's share of `max_held_bytes`. Or a place in a room.
pub(crate) struct Slot {
    _permit: OwnedSemaphorePermit,
    _bytes: Option<HeldBytes>,
    pub(crate) is_in_room: bool,
}

impl Slot {
    pub(crate) fn new(_permit: OwnedSemaphorePermit) -> Self {
        Self { _permit, _bytes: None, is_in_room: false }
    }

    pub(crate) fn count(&mut self, bytes: Option<HeldBytes>) {
        self._bytes = bytes;
    }

    /// Gives up the bytes too, or one method's backlog would stop the polls for all. A room bounds
    /// its own.
    pub(crate) fn trade_for(&mut self, place: OwnedSemaphorePermit) {
        *self = Self { is_in_room: true, ..Self::new(place) };
    }
}

//! What a request takes up of its server while it is there.

use std::sync::Arc;

use sqs_rpc_core::runtime::HeldBytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::pace::{Pace, Stay};

/// One of the server's slots, with the request's share of `max_held_bytes`. Or a place in a room, or
/// one for its reply.
#[derive(Default)]
pub(crate) struct Slot {
    /// Before the permit, so that the poll which takes that finds it counted.
    stay: Option<Stay>,
    permit: Option<OwnedSemaphorePermit>,
    reply_place: Option<Arc<()>>,
    _bytes: Option<HeldBytes>,
    pub(crate) is_in_room: bool,
}

impl Slot {
    pub(crate) fn new(permit: OwnedSemaphorePermit) -> Self {
        Self { permit: Some(permit), ..Self::default() }
    }

    /// One whose use shows in `pace`.
    pub(crate) fn timed(permit: OwnedSemaphorePermit, pace: &Arc<Pace>, now: Instant) -> Self {
        Self { stay: Some(pace.arrive(now)), ..Self::new(permit) }
    }

    /// Whether its request may have been taken beyond the server's slots.
    pub(crate) fn may_be_ahead(&self) -> bool {
        self.stay.as_ref().is_some_and(|stay| stay.may_be_ahead)
    }

    pub(crate) fn count(&mut self, bytes: Option<HeldBytes>) {
        self._bytes = bytes;
    }

    /// Gives up the bytes too, or one method's backlog would stop the polls for all. A room bounds
    /// its own.
    pub(crate) fn trade_for(&mut self, place: OwnedSemaphorePermit) {
        *self = Self { is_in_room: true, ..Self::new(place) };
    }

    /// Frees the slot while the reply travels, unless too many replies are doing so.
    pub(crate) fn leave_to_reply(&mut self) {
        self.reply_place = self.stay.take().and_then(Stay::end);
        self.permit.take_if(|_| self.reply_place.is_some());
    }
}

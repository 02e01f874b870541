//! What all the deliveries of one server pass through.

use std::sync::Arc;

use sqs_rpc_core::internal::envelope::stated_size;
use sqs_rpc_core::internal::limits::received_size;
use sqs_rpc_core::internal::{Link, Share, StoreLink};
use tokio_util::sync::CancellationToken;

use crate::admission::{Admission, Rooms};
use crate::control::ControlQueue;
use crate::delivery::Delivery;
use crate::dispatch::{Dispatcher, Surroundings};
use crate::meters::Meters;
use crate::settlement::Settlement;

pub(crate) struct Pipeline {
    pub(crate) link: Arc<Link>,
    /// For leases and claims, which no handler may hold up.
    pub(crate) apart: Arc<Link>,
    pub(crate) admission: Admission,
    pub(crate) rooms: Rooms,
    pub(crate) control: Option<ControlQueue>,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) settlement: Settlement,
    pub(crate) meters: Meters,
    pub(crate) surroundings: Arc<Surroundings>,
    pub(crate) cancel_at_deadline: bool,
    /// Cancels the handlers that are still running.
    pub(crate) grace_over: CancellationToken,
}

impl Pipeline {
    pub(crate) fn store(&self) -> Option<&Arc<StoreLink>> {
        self.surroundings.records.as_ref().map(|records| &records.store)
    }

    /// What counts against `max_held_bytes`, a body that has yet to be fetched included.
    pub(super) fn share_of(&self, delivery: &Delivery) -> Option<Share> {
        let stated =
            |store: &Arc<StoreLink>| stated_size(&delivery.message).min(store.max_payload_bytes);
        let bytes = received_size(&delivery.message).saturating_add(self.store().map_or(0, stated));
        self.settlement.replies.budget.take(1, bytes)
    }
}

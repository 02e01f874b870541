//! What intake hands on.

use std::sync::Arc;

use super::lease::Lease;
use crate::delivery::{Delivery, Run, Slot};

/// A request that was taken from the queue, with the slot that it runs in.
pub(crate) struct Arrival {
    pub(crate) delivery: Delivery,
    pub(crate) lease: Lease,
    pub(crate) slot: Slot,
    pub(crate) run: Arc<Run>,
    /// The later requests of its FIFO group that came with it.
    pub(crate) followers: Vec<Arrival>,
}

//! The first stage: polls the queue, and keeps each request that it takes hidden under a lease.

mod lease;
mod polls;

pub(crate) use self::lease::Leases;
pub(crate) use self::polls::{Arrival, Intake};

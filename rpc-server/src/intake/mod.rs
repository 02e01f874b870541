//! The first stage: polls the queue, and keeps each request that it takes hidden under a lease.

mod arrival;
mod fifo;
mod lease;
mod polls;

pub(crate) use self::arrival::Arrival;
pub(crate) use self::fifo::put_back;
pub(crate) use self::lease::Leases;
pub(crate) use self::polls::Intake;

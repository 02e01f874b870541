//! What servers agree on through the store: who runs an idempotency key or a job, and its result.

mod access;
mod claim;
mod jobs;
mod keys;

pub(crate) use self::access::Records;
pub(crate) use self::claim::{Claim, Finished};
pub(crate) use self::jobs::Job;
pub(crate) use self::keys::Operation;

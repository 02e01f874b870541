//! What servers agree on through the store: who runs an idempotency key or a job, and its result.

mod claim;
mod jobs;
mod keys;
mod records;

pub(crate) use self::claim::Claim;
pub(crate) use self::keys::Operation;
pub(crate) use self::records::Records;

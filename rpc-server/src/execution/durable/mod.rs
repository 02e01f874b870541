//! What servers agree on through the store: who runs an idempotency key or a job, and its result.

mod claim;
mod completion;
mod jobs;
mod keys;
mod operation;
mod records;
mod results;

pub(crate) use self::claim::Claim;
pub(crate) use self::completion::ResultSlot;
pub use self::completion::{Completed, Completion, Once};
pub(crate) use self::operation::Operation;
pub(crate) use self::records::Records;
pub(crate) use self::results::Name;

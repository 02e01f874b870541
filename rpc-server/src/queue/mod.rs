//! The request queue: finding it, creating it, and checking its settings.

mod create;
mod findings;

pub(crate) use self::create::{RequestQueue, find_or_create, open_queue};
pub use self::findings::{Finding, review_queue};

//! The backend that keeps every queue in memory, and with a data folder in SQLite too.
//!
//! `queue/` is the logic, and the rest drives it. Locks are taken in this order and never held
//! across an await: that of `transfers`, the catalog's, one queue's, then any of the rest.

mod alarms;
mod backend;
mod catalog;
mod holes;
mod journal;
mod live_queue;
mod long_poll;
mod queue;
mod resources;
#[cfg(feature = "storage")]
mod store;
mod timer;
mod transfers;

pub(crate) use self::backend::MemoryBackend;
#[cfg(feature = "storage")]
pub(crate) use self::store::StorageWatch;
#[cfg(feature = "storage")]
pub use self::store::{StorageError, backup};
#[cfg(all(feature = "postgres", feature = "storage"))]
pub(super) use self::{queue::Queue, store::Store};

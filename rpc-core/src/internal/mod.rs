//! Machinery shared by `sqs-rpc-client` and `sqs-rpc-server`.
//!
//! This module is outside the stable surface: any release may change it.

mod address;
mod backoff;
mod batcher;
mod budget;
pub mod control;
mod entropy;
pub mod envelope;
mod health_cell;
pub mod json;
pub mod limits;
mod link;
mod log_limit;
pub mod options;
pub mod own_queue;
pub mod pack;
pub mod payload;
mod poller;
mod receipts;
pub mod record;
pub(crate) mod stopwatch;
mod store_faults;
mod store_link;
pub mod telemetry;
mod thread;
pub mod trace;

pub use address::{QueuePath, is_fifo, is_queue_name, split_address};
pub use backoff::backoff;
pub use batcher::{Attempt, Batcher, Entry, Next};
pub use budget::{Budget, Share};
pub use entropy::{Entropy, is_uuid};
pub use health_cell::HealthCell;
pub use link::{
    Link, each_result, is_transient, may_be_missing, may_be_too_large, queue_may_be_missing,
};
pub use log_limit::LogLimit;
pub use poller::{Poller, Received, check_poll_wait};
pub use receipts::Receipts;
pub use store_link::{StoreLink, StoreSettings};

/// Any error, as `tower` and `?` give it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Fails with `problem` unless a setting is `valid`.
pub fn require(valid: bool, problem: impl std::fmt::Display) -> Result<(), crate::SetupError> {
    if valid { Ok(()) } else { Err(crate::SetupError::Invalid(problem.to_string())) }
}

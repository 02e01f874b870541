//! The machinery that the client and the server share.
//!
//! This module is outside the stable surface: any release may change it.

mod backoff;
mod batcher;
mod budget;
mod entropy;
mod health;
mod log_limit;
mod own_queue;
mod poller;
mod receipts;
mod scope;
mod setup;
mod sqs_client;
mod storage;
pub mod telemetry;
mod thread;
pub mod trace;

pub use self::backoff::Backoff;
pub use self::batcher::{AfterAttempt, Attempt, BatchEntry, Batcher};
pub use self::budget::{Budget, HeldBytes};
pub use self::entropy::Entropy;
pub use self::health::{Health, HealthCell};
pub use self::log_limit::LogLimit;
pub use self::own_queue::{CurrentUrl, OwnQueue, QueueSettings, Recipients, check_prefix, sweep};
pub use self::poller::{Poller, Received, check_poll_wait};
pub use self::receipts::{AfterDelete, Receipts};
pub use self::scope::Scope;
pub use self::setup::{BoxError, SetupError, require};
pub use self::sqs_client::{SqsClient, each_result, may_be_too_large, queue_may_be_missing};
pub use self::storage::{Payload, PayloadError, StoreClient, StoreSettings};
pub use self::telemetry::{Durations, Ending, OK, OTHER, SYSTEM};

//! Amazon SQS in your process or on your machine: all 23 actions, both wire protocols, standard,
//! fair and FIFO queues, with AWS's limits and errors.
//!
//! ```
//! use serde_json::json;
//! use sqs_broker::Broker;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), sqs_broker::Error> {
//! let broker = Broker::new();
//! broker.request("CreateQueue", json!({"QueueName": "jobs"})).await?;
//! broker.request("SendMessage", json!({"QueueUrl": "jobs", "MessageBody": "hello"})).await?;
//!
//! let received = broker.request("ReceiveMessage", json!({"QueueUrl": "jobs"})).await?;
//! assert_eq!(received["Messages"][0]["Body"], "hello");
//! # Ok(()) }
//! ```
//!
//! - [`Broker::listen`] serves any AWS SDK over HTTP.
//! - [`Broker::transport`] serves RPC clients and servers with no socket.
//! - [`Broker::transport_as`] does so for an [`Identity`], to prove that its IAM policy is enough.
//! - A manual [`Clock`] makes days pass at once, and [`Faults`] make SQS misbehave on a seed.
//!
//! A test that embeds the broker can turn the default features off, and builds much less.

#![cfg_attr(
    not(all(feature = "auth", feature = "console", feature = "postgres", feature = "storage")),
    allow(
        dead_code,
        unused_imports,
        reason = "the broker keeps its hooks for the features that are off"
    )
)]

mod actions;
mod backend;
mod broker;
mod builder;
mod clock;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
#[cfg(feature = "console")]
mod console;
mod error;
mod faults;
#[cfg(all(any(test, fuzzing), feature = "auth"))]
pub mod fuzzing;
mod http;
mod limits;
mod listener;
mod model;
mod node;
mod stats;
mod transport;
mod wire;

#[cfg(feature = "storage")]
pub use crate::backend::memory::{StorageError, backup};
#[cfg(feature = "postgres")]
pub use crate::backend::postgres::DatabaseError;
#[cfg(all(feature = "postgres", feature = "storage"))]
pub use crate::backend::postgres::{Migrated, migrate};
pub use crate::broker::Broker;
pub use crate::builder::BrokerBuilder;
pub use crate::clock::Clock;
pub use crate::error::Error;
pub use crate::faults::Faults;
pub use crate::limits::Limits;
pub use crate::listener::Listener;
pub use crate::model::access::Identity;
pub use crate::model::forwards::Forwards;
pub use crate::transport::BrokerTransport;

/// The same cases on every run of a property test.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2012);
    proptest::test_runner::Config {
        cases: 2000,
        rng_seed,
        failure_persistence: None,
        ..<_>::default()
    }
}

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
//! - A manual [`Clock`] makes days pass at once, and [`Faults`] make SQS misbehave on a seed.
//!
//! A test that embeds the broker can turn the default features off, and builds much less.

mod actions;
mod broker;
mod builder;
mod clock;
mod engine;
mod error;
mod faults;
mod http;
mod model;
mod queue;
mod transport;
mod wire;

pub use crate::broker::Broker;
pub use crate::builder::BrokerBuilder;
pub use crate::clock::Clock;
pub use crate::error::Error;
pub use crate::faults::Faults;
pub use crate::http::Listener;
pub use crate::transport::BrokerTransport;

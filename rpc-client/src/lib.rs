//! Typed request-response calls over Amazon SQS: the calling side.
//!
//! A [`Client`] owns one reply queue and matches what arrives there to the calls that wait. A
//! [`Service`] is a request queue to call. Every call ends once and within its timeout, with a
//! response, the method's own error, or a [`Failure`] that says whether the handler ran.
//!
//! ```
//! use std::time::Duration;
//! use sqs_rpc_client::{Client, Execution, Method};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Quote { sku: String }
//!
//! impl Method for Quote {
//!     const NAME: &'static str = "quote";
//!     type Response = u64;
//!     type Error = String;
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use sqs_rpc_client::Transport;
//! # let sqs = sqs_broker::Broker::new().transport();
//! # sqs.create_queue("pricing", &Default::default(), &Default::default()).await?;
//! let client = Client::connect(sqs).await?;
//! let pricing = client.service("pricing").await?;
//! let price = pricing.call(Quote { sku: "tea".into() }).timeout(Duration::from_millis(200)).await;
//!
//! // No server is running here. The request was sent, though, so the client cannot know that.
//! assert_eq!(price.unwrap_err().execution(), Execution::MayHaveRun);
//! client.close().await?;
//! # Ok(()) }
//! ```
//!
//! | For | See |
//! |---|---|
//! | Tokens and other headers | [`ClientBuilder::metadata`], [`ClientBuilder::intercept`] |
//! | Retries | [`Retry`] |
//! | A call from a handler | [`Call::within`], [`ClientBuilder::propagate`] |
//! | A request for later | [`OneWay::delay`] |
//! | Bytes | [`Blob`] |
//! | Items before the result | [`Service::stream`] |
//! | Bodies over 1 MiB | [`ClientBuilder::store`] |
//! | A result that outlives this process | [`Service::start`] |
//! | Calls that are checked against a [`Contract`] | [`Service::typed`] |
//! | Tests with no broker | [`Service::fake`], [`Failure::new`] |
//!
//! Each call has a `tracing` span, which the feature `opentelemetry` joins to the server's, and is
//! counted in the installed `metrics` recorder. The manual's `docs/observing.md` has the names.

// In layers, from the highest down. `call/perform.rs` is the place to start reading.
mod builder;
mod client;
mod sweep;
mod testing;
mod typed;

mod job;
mod service;
mod stream;
mod virtual_queue;

mod call;

mod replies;

mod error;

pub use builder::ClientBuilder;
pub use call::{Call, OneWay, Outgoing, Retry};
pub use client::{Client, Stats};
pub use error::{CallError, Execution, Failure, FailureKind, VirtualQueueError};
pub use job::{JobState, JobStatus, StartJob};
pub use replies::Message;
pub use service::Service;
pub use sqs_rpc_core::*;
pub use stream::{StreamCall, StreamEvent, Streaming};
pub use sweep::{SweepReport, Sweeper};
pub use testing::{Delayed, FakeItems, FakeService};
pub use typed::Typed;
pub use virtual_queue::VirtualQueue;

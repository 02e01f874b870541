//! Typed request-response calls over Amazon SQS: the serving side.
//!
//! A [`Server`] reads one request queue and runs a handler for each [`Method`]. It keeps a request
//! hidden while its handler runs, and deletes it only once SQS has accepted the reply. So a handler
//! runs at least once unless its deadline passes first, and after a crash it can run twice.
//! [`Outcome`] lists every way in which a request can end.
//!
//! ```
//! use sqs_rpc_server::{Context, Method, Outcome, Server};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Halve(u32);
//!
//! impl Method for Halve {
//!     const NAME: &'static str = "halve";
//!     type Response = u32;
//!     type Error = String;
//! }
//!
//! async fn halve(Halve(n): Halve, _: Context) -> Result<u32, String> {
//!     if n % 2 == 0 { Ok(n / 2) } else { Err(format!("{n} is odd")) }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let sqs = sqs_broker::Broker::new().transport();
//! # let shutdown = async {};
//! let server = Server::builder(sqs, "maths").create_queue().route(halve).build().await?;
//! let monitor = server.monitor();
//! server.run(shutdown).await?;
//! assert_eq!(monitor.count(Outcome::Unanswerable), 0);
//! # Ok(()) }
//! ```
//!
//! | For | See |
//! |---|---|
//! | Token checks and other middleware | [`ServerBuilder::layer`], [`from_fn`] |
//! | A slow method that must not starve the others | [`Limits`] |
//! | A handler that blocks its thread | [`ServerBuilder::route_blocking`] |
//! | Stopping work that nobody waits for | [`ServerBuilder::cancellable`] |
//! | Items before the result | [`ServerBuilder::route_stream`] |
//! | Answering later, from any process | [`ServerBuilder::route_deferred`] |
//! | Bodies over 1 MiB, idempotency across servers, and jobs | [`ServerBuilder::store`] |
//! | Checking the routes against a [`Contract`] | [`ServerBuilder::implements`] |
//! | Calling a handler in a test | [`Context::for_test`] |
//! | AWS Lambda | `ServerBuilder::build_lambda`, with the feature `lambda` |
//!
//! Each request has a `tracing` span, which the feature `opentelemetry` joins to the caller's, and
//! is counted in the installed `metrics` recorder. The manual's `docs/observing.md` has the names.

// In layers, from the highest down. `pipeline` is the place to start reading.
mod builder;

#[cfg(feature = "lambda")]
mod lambda;
mod replier;
mod server;

mod pipeline;

mod admission;
mod execution;
mod intake;
mod settlement;

mod delivery;
mod observe;
mod queue;
mod settings;

pub use admission::{Limits, ReplyAddress};
pub use builder::ServerBuilder;
pub use delivery::Outcome;
#[doc(hidden)]
pub use execution::untyped;
pub use execution::{
    Completed, Completion, Context, FromFn, HandlerService, Items, Next, Once, ReplyHandle,
    Request, Response, from_fn,
};
pub use http::Extensions;
#[cfg(feature = "lambda")]
pub use lambda::Lambda;
pub use observe::Monitor;
pub use queue::{Finding, review_queue};
pub use replier::{Replier, ReplyError};
pub use server::{Server, ShutdownError};
pub use sqs_rpc_core::*;

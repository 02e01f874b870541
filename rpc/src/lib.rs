//! Typed request-response calls over Amazon SQS.
//!
//! A [`Method`] is a request type that names its response and its error. A `Server` reads a queue and
//! runs a handler for each method. A `Client` calls them, and hears the replies on a queue of its own.
//! The repository's README has a whole program, and its `docs/` are the manual.
//!
//! | Feature | Adds |
//! |---|---|
//! | `client`, `server` (default) | `Client` and `Server` |
//! | `aws` (default) | `SqsTransport`, over the AWS SDK |
//! | `broker` | `Broker`: SQS in this process, for tests and development |
//! | `postgres` | `store::PostgresStore`, which `ServerBuilder::route_once` needs |
//! | `s3` | `store::S3Store` |
//! | `lambda` | `ServerBuilder::build_lambda` |
//! | `opentelemetry` | One trace across the queue |
//! | `schemars` | `ServerBuilder::schema`, and a schema for `Blob` |
//!
//! A crate that only defines methods turns the default features off, and then compiles no tokio.

#[cfg(feature = "broker")]
pub use sqs_broker::{self as broker, Broker};
#[cfg(feature = "client")]
pub use sqs_rpc_client::*;
// Each of the other two has all of this.
#[cfg(not(any(feature = "client", feature = "server")))]
pub use sqs_rpc_core::*;
#[cfg(feature = "server")]
pub use sqs_rpc_server::*;

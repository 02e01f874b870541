//! What the clients and servers of sqs-rpc agree on.
//!
//! - [`Method`] ties a request type to its name, response and error. A crate that only defines
//!   methods for others to call and serve needs nothing else, and can turn the feature `aws` off.
//! - [`Contract`] says which methods a service has.
//! - [`Transport`] is the few SQS operations that RPC needs. `SqsTransport` (feature `aws`, on by
//!   default) implements it over the AWS SDK, and `sqs-broker` implements it in process.
//! - [`store`] keeps large payloads, idempotency records and jobs.
//!
//! `sqs-rpc-client` and `sqs-rpc-server` re-export what their users need from here.

#[cfg(feature = "aws")]
mod aws;
mod contract;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod health;
mod json;
mod method;
#[cfg(any(feature = "aws", feature = "s3"))]
mod own_pool;
mod pointers;
mod rejection;
mod scope;
mod setup;
pub mod store;
mod transport;

#[doc(hidden)]
pub mod internal;

/// The attribute that an implementation of [`Transport`] needs.
pub use async_trait::async_trait;
#[cfg(feature = "aws")]
pub use aws::SqsTransport;
pub use contract::{Contract, Methods, Offers};
pub use health::Health;
pub use json::to_json;
pub use method::{Metadata, Method, StreamingMethod};
pub use rejection::{Rejection, RejectionCode};
pub use scope::Scope;
pub use setup::SetupError;
pub use transport::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage,
    Transport, TransportError, TransportErrorKind,
};

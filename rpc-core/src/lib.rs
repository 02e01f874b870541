//! What the clients and servers of sqs-rpc agree on. Most programs add the crate `sqs-rpc` instead.
//!
//! - [`Method`] ties a request type to its name, response and error, and [`Contract`] says which
//!   methods a service has. With no default features there is no more than that, and no tokio.
//! - `Transport` is the few SQS operations that RPC needs. `SqsTransport` implements it over the AWS
//!   SDK, and `sqs-broker` implements it in process.
//! - `store` keeps large payloads, idempotency records and jobs.

mod contract;
#[cfg(all(feature = "runtime", any(test, fuzzing)))]
pub mod fuzzing;
#[cfg(feature = "postgres")]
#[doc(hidden)]
pub mod postgres;
#[cfg(feature = "runtime")]
#[doc(hidden)]
pub mod protocol;
#[cfg(feature = "runtime")]
#[doc(hidden)]
pub mod runtime;
#[cfg(feature = "runtime")]
pub mod store;
#[cfg(feature = "runtime")]
mod transport;

/// The attribute that an implementation of [`Transport`] needs.
#[cfg(feature = "runtime")]
pub use async_trait::async_trait;
pub use contract::{
    Blob, Contract, Metadata, Method, Methods, Offers, Rejection, RejectionCode, StreamingMethod,
    to_json,
};
#[cfg(feature = "runtime")]
pub use protocol::{Attributes, OutgoingMessage, ReceivedMessage, Sender};
#[cfg(feature = "runtime")]
pub use runtime::{Health, Scope, SetupError};
#[cfg(feature = "aws")]
pub use transport::SqsTransport;
#[cfg(feature = "runtime")]
pub use transport::{
    BatchResult, Properties, QueuePage, ReceiveOptions, Transport, TransportError,
    TransportErrorKind,
};

//! The few SQS operations that RPC needs, and their implementation over the AWS SDK.

#[cfg(feature = "aws")]
mod aws;
mod error;
mod interface;
#[cfg(any(feature = "aws", feature = "s3"))]
pub(crate) mod own_pool;
pub(crate) mod stopwatch;

#[cfg(feature = "aws")]
pub use self::aws::SqsTransport;
pub use self::error::{TransportError, TransportErrorKind};
pub use self::interface::{BatchResult, Properties, QueuePage, ReceiveOptions, Transport};

//! Failures to set something up or take it down.

use crate::store::StoreError;
use crate::transport::TransportError;

/// Why a client, server or queue could not be set up or taken down.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A setting is out of range or contradicts another.
    #[error("{0}")]
    Invalid(String),
    /// The queue with this name or URL does not exist.
    #[error(
        "the queue {0} does not exist; create it, or check its name, account, region and endpoint"
    )]
    QueueMissing(String),
    /// SQS refused, or could not be reached within a few seconds.
    #[error("could not {action}: {cause}")]
    #[non_exhaustive]
    Sqs {
        /// What was being done.
        action: String,
        /// How the last attempt failed.
        cause: TransportError,
    },
    /// A store failed.
    #[error("the store failed: {0}")]
    Store(StoreError),
}

/// Any error, as `tower` and `?` give it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Fails with `problem` unless a setting is `valid`.
pub fn require(valid: bool, problem: impl std::fmt::Display) -> Result<(), SetupError> {
    if valid { Ok(()) } else { Err(SetupError::Invalid(problem.to_string())) }
}

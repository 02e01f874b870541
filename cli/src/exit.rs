//! What the exit status says.

use sqs_rpc_client::SetupError;

pub(crate) const EXIT_SUCCESS: u8 = 0;
pub(crate) const EXIT_METHOD_ERROR: u8 = 1;
pub(crate) const EXIT_FINDINGS: u8 = 1;
pub(crate) const EXIT_USAGE: u8 = 2;
pub(crate) const EXIT_OTHER: u8 = 3;

/// A mistake on the command line that only shows once a command has started.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub(crate) String);

/// Whether the user has given a wrong setting.
pub fn is_misuse(error: &anyhow::Error) -> bool {
    error.is::<UsageError>() || matches!(error.downcast_ref(), Some(SetupError::Invalid(_)))
}

/// A failure's text already has its source, which must not be printed twice.
pub(crate) fn failed(failure: &sqs_rpc_client::Failure) -> anyhow::Error {
    anyhow::anyhow!("{failure}")
}

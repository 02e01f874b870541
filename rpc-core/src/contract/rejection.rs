//! A refusal that is meant for the caller.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// A server's refusal of a request. A layer returns it, and the caller finds it in its failure.
///
/// ```
/// use sqs_rpc_core::{Rejection, RejectionCode};
///
/// let rejection = Rejection::permission_denied("only staff may refund");
/// assert_eq!(rejection.code(), RejectionCode::PermissionDenied);
/// assert_eq!(rejection.to_string(), "permission_denied: only staff may refund");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Rejection {
    code: RejectionCode,
    #[serde(default)]
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
}

/// Why a request was rejected.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum RejectionCode {
    /// The caller has not shown who it is.
    Unauthenticated,
    /// The caller is known, and may not do this.
    PermissionDenied,
    /// The request is wrong, whoever sends it and whenever.
    InvalidArgument,
    /// The server has no room now. A later try may succeed.
    Overloaded,
    /// The request contradicts an earlier one.
    Conflict,
}

impl Rejection {
    fn new(code: RejectionCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after_ms: None }
    }

    /// With the code [`Unauthenticated`](RejectionCode::Unauthenticated).
    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(RejectionCode::Unauthenticated, message)
    }

    /// With the code [`PermissionDenied`](RejectionCode::PermissionDenied).
    pub fn permission_denied(message: impl Into<String>) -> Self {
        Self::new(RejectionCode::PermissionDenied, message)
    }

    /// With the code [`InvalidArgument`](RejectionCode::InvalidArgument).
    pub fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(RejectionCode::InvalidArgument, message)
    }

    /// With the code [`Overloaded`](RejectionCode::Overloaded).
    pub fn overloaded(message: impl Into<String>) -> Self {
        Self::new(RejectionCode::Overloaded, message)
    }

    /// With the code [`Conflict`](RejectionCode::Conflict).
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(RejectionCode::Conflict, message)
    }

    /// Asks the caller not to try again sooner than this.
    #[must_use]
    pub fn with_retry_after(self, pause: Duration) -> Self {
        let millis = pause.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        Self { retry_after_ms: Some(millis), ..self }
    }

    /// The reason, for a program.
    pub fn code(&self) -> RejectionCode {
        self.code
    }

    /// The reason, for a person. Its first 1,024 bytes reach the caller.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// How long the server asks the caller to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_ms.map(Duration::from_millis)
    }
}

impl RejectionCode {
    /// The name on the wire and in metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

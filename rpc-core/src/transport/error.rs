//! How an SQS request can fail, by what to do next.

use std::fmt;
use std::sync::Arc;

/// A failed SQS request or batch entry.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct TransportError {
    kind: TransportErrorKind,
    code: Option<Arc<str>>,
    message: Arc<str>,
}

/// What to do about a [`TransportError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportErrorKind {
    /// The queue does not exist. Nothing took effect.
    QueueMissing,
    /// The same request would be refused again. Nothing took effect.
    Refused,
    /// Nothing took effect; try again.
    Unavailable,
    /// It may have taken effect; try again.
    Uncertain,
    /// The queue does not exist, or the caller may not use it; SQS does not say which. Nothing
    /// took effect.
    MissingOrDenied,
}

impl TransportError {
    /// An error of this kind, with a message that names the cause.
    pub fn new(kind: TransportErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, code: None, message: message.to_string().into() }
    }

    /// Classifies an error that SQS answered with, by its code (such as `RequestThrottled`) and by
    /// whether SQS blamed the sender (a 4xx status, or `SenderFault` in a batch entry).
    pub fn from_sqs(code: &str, message: &str, sender_fault: bool) -> Self {
        let kind = match code {
            "AWS.SimpleQueueService.NonExistentQueue" | "QueueDoesNotExist" => {
                // Only the wording tells the two apart.
                match message.contains("not have access") {
                    true => TransportErrorKind::MissingOrDenied,
                    false => TransportErrorKind::QueueMissing,
                }
            }
            // The next attempt is signed afresh: with new credentials, and on the clock that this
            // answer's `Date` has shown the SDK.
            "ExpiredToken"
            | "ExpiredTokenException"
            | "RequestExpired"
            | "RequestTimeTooSkewed" => TransportErrorKind::Unavailable,
            _ if message.starts_with("Signature expired")
                || message.starts_with("Signature not yet current") =>
            {
                TransportErrorKind::Unavailable
            }
            "RequestThrottled"
            | "ThrottlingException"
            | "KMS.ThrottlingException"
            | "OverLimit" => TransportErrorKind::Unavailable,
            _ if sender_fault => TransportErrorKind::Refused,
            _ => TransportErrorKind::Uncertain,
        };
        Self { code: Some(code.into()), ..Self::new(kind, format_args!("{code}: {message}")) }
    }

    /// SQS's code for the error, such as `AccessDenied`, if SQS gave one.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// What to do next.
    pub fn kind(&self) -> TransportErrorKind {
        self.kind
    }

    /// Whether another attempt could succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, TransportErrorKind::Unavailable | TransportErrorKind::Uncertain)
    }

    pub(crate) fn is_throttling(&self) -> bool {
        matches!(self.code(), Some("RequestThrottled" | "ThrottlingException"))
    }

    /// Whether the queue was reported missing, be it so or not.
    pub fn may_be_missing(&self) -> bool {
        matches!(self.kind, TransportErrorKind::QueueMissing | TransportErrorKind::MissingOrDenied)
    }
}

#[cfg(test)]
mod tests {
    use super::TransportErrorKind::{MissingOrDenied, QueueMissing, Refused, Unavailable};
    use super::*;

    #[test]
    fn answers_that_share_a_code_are_told_apart_by_their_wording() {
        let (no_queue, mismatch) = ("QueueDoesNotExist", "SignatureDoesNotMatch");
        for (code, message, kind) in [
            (no_queue, "The specified queue does not exist for this wsdl version.", QueueMissing),
            (
                no_queue,
                "The specified queue does not exist or you do not have access to it.",
                MissingOrDenied,
            ),
            (mismatch, "Signature expired: 20141104T062952Z is now earlier than", Unavailable),
            (
                "InvalidSignatureException",
                "Signature not yet current: 20190305T002809Z",
                Unavailable,
            ),
            (mismatch, "The request signature we calculated does not match", Refused),
        ] {
            assert_eq!(TransportError::from_sqs(code, message, true).kind(), kind, "{message}");
        }
    }
}

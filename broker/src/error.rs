//! SQS's errors, and their names on the wire.

use std::borrow::Cow;
use std::fmt::Display;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A message can quote the request, which may be megabytes long.
const MAX_MESSAGE_BYTES: usize = 4096;

/// A refused request, as SQS would report it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", self.code())]
pub struct Error {
    pub(crate) code: Code,
    message: Cow<'static, str>,
    /// How much of the message is SQS's own text. The rest is a hint about this broker.
    own_bytes: usize,
}

impl Error {
    /// The code that AWS SDKs report, such as `AWS.SimpleQueueService.NonExistentQueue`.
    pub fn code(&self) -> &str {
        self.code.wire().legacy
    }

    /// What was wrong, in SQS's words.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        self.message.to_mut().push_str(hint);
        self
    }

    pub(crate) fn without_hint(mut self) -> Self {
        self.message.to_mut().truncate(self.own_bytes);
        self
    }

    pub(crate) fn invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Code::InvalidParameterValue.error(message)
    }

    pub(crate) fn invalid_value(
        parameter: &str,
        value: impl Display,
        reason: impl Display,
    ) -> Self {
        // Cut here, so that the reason survives.
        Self::invalid(format!(
            "Value {value:.2000} for parameter {parameter} is invalid. Reason: {reason}"
        ))
    }

    pub(crate) fn missing(parameter: &str) -> Self {
        Code::MissingParameter.error(format!("The request must contain the parameter {parameter}."))
    }

    pub(crate) fn no_such_queue() -> Self {
        Code::QueueDoesNotExist.error("The specified queue does not exist.")
    }

    pub(crate) fn missing_or_denied() -> Self {
        Code::MissingOrDenied
            .error("The specified queue does not exist or you do not have access to it.")
    }

    pub(crate) fn deleted_recently() -> Self {
        Code::QueueDeletedRecently.error(
            "You must wait 60 seconds after deleting a queue before you can create another with the same name.",
        )
    }

    pub(crate) fn too_many_queues(most: usize) -> Self {
        Code::OverLimit.error(format!("The broker has too many queues (max-queues = {most})."))
    }

    pub(crate) fn invalid_action(action: &str) -> Self {
        Code::InvalidAction.error(format!("The action {action} is not valid for this endpoint."))
    }

    pub(crate) fn malformed(cause: impl Display) -> Self {
        Code::MalformedInput.error(cause.to_string())
    }

    pub(crate) fn internal(cause: impl Display) -> Self {
        Code::InternalError.error(cause.to_string())
    }

    /// SQS's front end refuses this, with no text.
    pub(crate) fn too_large(hint: &str) -> Self {
        Code::RequestTooLarge.error("").with_hint(hint)
    }

    pub(crate) fn throttled() -> Self {
        Code::RequestThrottled.error("Request is throttled.")
    }

    /// What SQS says of a fault of its own.
    pub(crate) fn injected() -> Self {
        Self::internal("We encountered an internal error. Please try again.")
    }

    pub(crate) fn status(&self) -> hyper::StatusCode {
        self.code.wire().status.try_into().unwrap_or(hyper::StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// Whose fault it is, as the wire has it.
    pub(crate) fn blamed(&self) -> &'static str {
        if self.is_senders_fault() { "Sender" } else { "Receiver" }
    }

    pub(crate) fn is_senders_fault(&self) -> bool {
        self.code.wire().status < 500
    }
}

/// Gives a required parameter, or SQS's error for its absence.
pub(crate) fn required<T>(value: Option<T>, parameter: &str) -> Result<T> {
    value.ok_or_else(|| Error::missing(parameter))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Code {
    AccessDenied,
    BatchEntryIdsNotDistinct,
    BatchRequestTooLong,
    EmptyBatchRequest,
    EmptyValue,
    IncompleteSignature,
    InternalError,
    InvalidAction,
    InvalidAddress,
    InvalidAttributeName,
    InvalidAttributeValue,
    InvalidBatchEntryId,
    InvalidClientTokenId,
    InvalidMessageContents,
    InvalidParameterValue,
    InvalidSecurity,
    MalformedInput,
    /// A denial that has the code of a missing queue.
    MissingOrDenied,
    MissingParameter,
    OverLimit,
    PurgeQueueInProgress,
    QueueDeletedRecently,
    QueueDoesNotExist,
    QueueNameExists,
    ReceiptHandleIsInvalid,
    RequestThrottled,
    RequestTimeout,
    RequestTooLarge,
    ResourceNotFound,
    /// An injected fault: over HTTP the connection closes with no answer.
    ResponseLost,
    ServiceUnavailable,
    SignatureDoesNotMatch,
    TooManyEntriesInBatchRequest,
    UnsupportedOperation,
}

/// How one [`Code`] appears on the wire.
pub(crate) struct WireCode {
    pub(crate) status: u16,
    pub(crate) json_type: &'static str,
    pub(crate) legacy: &'static str,
}

impl Code {
    pub(crate) fn error(self, message: impl Into<Cow<'static, str>>) -> Error {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message =
                format!("{}...", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]).into();
        }
        Error { code: self, own_bytes: message.len(), message }
    }

    pub(crate) fn wire(self) -> WireCode {
        macro_rules! wire {
            ($status:literal, coral $name:literal, $legacy:expr) => {
                ($status, concat!("com.amazon.coral.service#", $name), $legacy)
            };
            ($status:literal, sqs $name:literal, $legacy:expr) => {
                ($status, concat!("com.amazonaws.sqs#", $name), $legacy)
            };
            ($status:literal, sqs $name:literal) => {
                wire!($status, sqs $name, $name)
            };
            ($status:literal, prefixed $name:literal) => {
                wire!($status, sqs $name, concat!("AWS.SimpleQueueService.", $name))
            };
        }
        let (status, json_type, legacy) = match self {
            Self::AccessDenied => wire!(403, coral "AccessDeniedException", "AccessDenied"),
            Self::BatchEntryIdsNotDistinct => wire!(400, prefixed "BatchEntryIdsNotDistinct"),
            Self::BatchRequestTooLong => wire!(400, prefixed "BatchRequestTooLong"),
            Self::EmptyBatchRequest => wire!(400, prefixed "EmptyBatchRequest"),
            Self::EmptyValue => wire!(400, sqs "EmptyValue"),
            Self::IncompleteSignature => {
                wire!(400, coral "IncompleteSignatureException", "IncompleteSignature")
            }
            Self::InternalError | Self::ResponseLost => {
                wire!(500, coral "InternalFailure", "InternalError")
            }
            Self::InvalidAction => wire!(400, coral "UnknownOperationException", "InvalidAction"),
            Self::InvalidAddress => wire!(404, sqs "InvalidAddress"),
            Self::InvalidAttributeName => wire!(400, sqs "InvalidAttributeName"),
            Self::InvalidAttributeValue => wire!(400, sqs "InvalidAttributeValue"),
            Self::InvalidBatchEntryId => wire!(400, prefixed "InvalidBatchEntryId"),
            Self::InvalidClientTokenId => {
                wire!(403, coral "UnrecognizedClientException", "InvalidClientTokenId")
            }
            Self::InvalidMessageContents => wire!(400, sqs "InvalidMessageContents"),
            Self::InvalidParameterValue => {
                wire!(400, coral "InvalidParameterValueException", "InvalidParameterValue")
            }
            Self::InvalidSecurity => wire!(403, sqs "InvalidSecurity"),
            Self::MalformedInput => wire!(400, coral "SerializationException", "MalformedInput"),
            Self::MissingParameter => {
                wire!(400, coral "MissingRequiredParameterException", "MissingParameter")
            }
            Self::OverLimit => wire!(403, sqs "OverLimit"),
            Self::PurgeQueueInProgress => wire!(403, prefixed "PurgeQueueInProgress"),
            Self::QueueDeletedRecently => wire!(400, prefixed "QueueDeletedRecently"),
            Self::QueueDoesNotExist | Self::MissingOrDenied => {
                wire!(400, sqs "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")
            }
            Self::QueueNameExists => wire!(400, sqs "QueueNameExists", "QueueAlreadyExists"),
            Self::ReceiptHandleIsInvalid => wire!(404, sqs "ReceiptHandleIsInvalid"),
            Self::RequestThrottled => wire!(403, sqs "RequestThrottled"),
            Self::RequestTimeout => wire!(408, coral "RequestTimeoutException", "RequestTimeout"),
            Self::RequestTooLarge => {
                wire!(413, coral "RequestEntityTooLargeException", "RequestEntityTooLarge")
            }
            Self::ResourceNotFound => wire!(404, sqs "ResourceNotFoundException"),
            Self::ServiceUnavailable => {
                wire!(503, coral "ServiceUnavailableException", "ServiceUnavailable")
            }
            Self::SignatureDoesNotMatch => {
                wire!(403, coral "InvalidSignatureException", "SignatureDoesNotMatch")
            }
            Self::TooManyEntriesInBatchRequest => {
                wire!(400, prefixed "TooManyEntriesInBatchRequest")
            }
            Self::UnsupportedOperation => wire!(400, prefixed "UnsupportedOperation"),
        };
        WireCode { status, json_type, legacy }
    }
}

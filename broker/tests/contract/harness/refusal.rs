//! Errors as SQS words them. Reading one checks its status and JSON type against its code.

use std::fmt::Display;

use super::{Value, json};

pub(crate) const INVALID: &str = "InvalidParameterValue";
const PREFIX: &str = "AWS.SimpleQueueService.";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) code: String,
    pub(crate) message: String,
}

impl Refusal {
    pub(super) fn read(status: u16, fault: &str, code: &str, message: &str) -> Self {
        let expected = match code.trim_start_matches(PREFIX) {
            "AccessDenied"
            | "PurgeQueueInProgress"
            | "OverLimit"
            | "RequestThrottled"
            | "SignatureDoesNotMatch" => (403, "Sender"),
            "ReceiptHandleIsInvalid" | "ResourceNotFoundException" | "InvalidAddress" => {
                (404, "Sender")
            }
            "InternalError" => (500, "Receiver"),
            _ => (400, "Sender"),
        };
        assert_eq!((status, fault), expected, "{code}: {message}");
        refusal(code, message)
    }

    pub(super) fn json_type(&self) -> String {
        let (sqs, coral) = ("com.amazonaws.sqs", "com.amazon.coral.service");
        let (namespace, name) = match self.code.trim_start_matches(PREFIX) {
            INVALID => (coral, "InvalidParameterValueException"),
            "AccessDenied" => (coral, "AccessDeniedException"),
            "MissingParameter" => (coral, "MissingRequiredParameterException"),
            "InvalidAction" => (coral, "UnknownOperationException"),
            "MalformedInput" => (coral, "SerializationException"),
            "InternalError" => (coral, "InternalFailure"),
            "SignatureDoesNotMatch" => (coral, "InvalidSignatureException"),
            "NonExistentQueue" => (sqs, "QueueDoesNotExist"),
            "QueueAlreadyExists" => (sqs, "QueueNameExists"),
            same => (sqs, same),
        };
        format!("{namespace}#{name}")
    }

    /// The same error as a failed entry of a batch.
    pub(crate) fn entry(&self, id: &str) -> Value {
        json!({"Id": id, "SenderFault": true, "Code": self.code, "Message": self.message})
    }
}

pub(crate) fn refusal(code: &str, message: impl Display) -> Refusal {
    Refusal { code: code.to_owned(), message: message.to_string() }
}

/// An error whose code starts with `AWS.SimpleQueueService.`.
pub(crate) fn prefixed(code: &str, message: impl Display) -> Refusal {
    refusal(&format!("{PREFIX}{code}"), message)
}

pub(crate) fn invalid(message: impl Display) -> Refusal {
    refusal(INVALID, message)
}

pub(crate) fn invalid_value(parameter: &str, value: impl Display, reason: &str) -> Refusal {
    invalid(format!("Value {value} for parameter {parameter} is invalid. Reason: {reason}"))
}

pub(crate) fn missing(parameter: &str) -> Refusal {
    refusal("MissingParameter", format!("The request must contain the parameter {parameter}."))
}

pub(crate) fn forbidden_character(hex: &str) -> Refusal {
    let message = format!(
        "Invalid binary character '#x{hex}' was found in the message body, the set of allowed \
         characters is #x9 | #xA | #xD | [#x20-#xD7FF] | [#xE000-#xFFFD] | [#x10000-#x10FFFF]."
    );
    refusal("InvalidMessageContents", message)
}

pub(crate) fn not_for_this_queue_type(parameter: &str, value: impl Display) -> Refusal {
    let reason = "The request include parameter that is not valid for this queue type.";
    invalid_value(parameter, value, reason)
}

pub(crate) fn malformed_token(parameter: &str, value: &str) -> Refusal {
    let rule = "can only include alphanumeric and punctuation characters. 1 to 128 in length.";
    invalid_value(parameter, value, &format!("{parameter} {rule}"))
}

pub(crate) fn no_deduplication_id() -> Refusal {
    invalid(
        "The queue should either have ContentBasedDeduplication enabled or \
         MessageDeduplicationId provided explicitly",
    )
}

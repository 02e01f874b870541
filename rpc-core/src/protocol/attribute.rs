//! The names of the protocol's message attributes.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::message::{OutgoingMessage, ReceivedMessage};

/// The message attributes of the protocol.
#[derive(Clone, Copy, Debug, IntoStaticStr)]
#[strum(const_into_str)]
pub enum Attribute {
    Method,
    /// What ties a reply to its request.
    CorrelationId,
    ResponseQueueUrl,
    /// What was left of the caller's timeout when the request was sent.
    TimeoutMs,
    #[strum(serialize = "traceparent")]
    Traceparent,
    #[strum(serialize = "tracestate")]
    Tracestate,
    /// The caller's headers, as a JSON object.
    Metadata,
    /// What kind of reply this is.
    Status,
    /// The virtual queue that the message is for.
    #[strum(serialize = "__AmazonSQSVirtualQueuesClient.QueueName")]
    VirtualQueue,
    /// The forms of reply that the caller can read.
    Accept,
    /// The record of a job.
    JobId,
    /// Where a run can be reached.
    ControlQueueUrl,
    /// The run that a reply is from.
    Run,
    /// The number of a reply's first item, or in the last reply the count of items.
    Sequence,
    /// The size of the payload that the body points at.
    #[strum(serialize = "ExtendedPayloadSize")]
    PayloadSize,
    /// The older name of that, which is only read.
    #[strum(serialize = "SQSLargePayloadSize")]
    LegacyPayloadSize,
    /// A JSON object for all else, since a message has room for only ten attributes.
    Options,
}

impl Attribute {
    pub const fn name(self) -> &'static str {
        self.into_str()
    }

    pub fn get(self, message: &ReceivedMessage) -> Option<&Arc<str>> {
        message.attributes.get(self.name())
    }

    pub fn set(self, message: &mut OutgoingMessage, value: impl Into<Arc<str>>) {
        message.attributes.insert(self.name(), value);
    }
}

/// The SQS type of the attribute `name`. AWS's extended clients write a payload's size as a number.
pub fn data_type(name: &str) -> &'static str {
    if name == Attribute::PayloadSize.name() { "Number" } else { "String" }
}

/// Whether the body of `message` is a pointer to its payload.
pub fn is_pointer(message: &ReceivedMessage) -> bool {
    payload_size(message).is_some()
}

/// How large a pointer says that its payload is; 0 if it is none, or says nothing likely.
pub fn stated_size(message: &ReceivedMessage) -> usize {
    payload_size(message).and_then(|size| size.parse::<u32>().ok()).map_or(0, |size| size as usize)
}

fn payload_size(message: &ReceivedMessage) -> Option<&Arc<str>> {
    Attribute::PayloadSize.get(message).or(Attribute::LegacyPayloadSize.get(message))
}

//! The few SQS operations that RPC needs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

/// Queue attributes or tags, by name.
pub type Properties = BTreeMap<String, String>;

/// The outcome of a batch: one failure for the whole request, or a result for each entry, in order.
pub type BatchResult = Result<Vec<Result<(), TransportError>>, TransportError>;

/// A way to reach SQS. Each call is one SQS request: an implementation neither retries nor splits.
///
/// Queues are given by URL. A batch has 1 to 10 entries.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Looks up the URL of the queue with this name.
    async fn queue_url(&self, name: &str) -> Result<String, TransportError>;

    /// Creates a queue, or finds it if it exists with these attributes, and gives its URL.
    async fn create_queue(
        &self,
        name: &str,
        attributes: &Properties,
        tags: &Properties,
    ) -> Result<String, TransportError>;

    /// Deletes a queue with all its messages.
    async fn delete_queue(&self, queue: &str) -> Result<(), TransportError>;

    /// Lists one page of the queues whose names start with `prefix`.
    async fn list_queues(
        &self,
        prefix: &str,
        next_token: Option<&str>,
    ) -> Result<QueuePage, TransportError>;

    /// Reads all attributes of a queue.
    async fn queue_attributes(&self, queue: &str) -> Result<Properties, TransportError>;

    /// Reads all tags of a queue.
    async fn queue_tags(&self, queue: &str) -> Result<Properties, TransportError>;

    /// Adds or overwrites tags of a queue.
    async fn tag_queue(&self, queue: &str, tags: &Properties) -> Result<(), TransportError>;

    /// Sends a batch of messages.
    async fn send(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult;

    /// Receives messages, waiting for the first one if there is none.
    ///
    /// # Cancel safety
    /// On SQS a dropped receive lives on, and can still take and hide messages.
    async fn receive(
        &self,
        queue: &str,
        options: ReceiveOptions,
    ) -> Result<Vec<ReceivedMessage>, TransportError>;

    /// Deletes a batch of messages by their receipt handles.
    async fn delete(&self, queue: &str, receipt_handles: &[String]) -> BatchResult;

    /// Hides each message, given by its receipt handle, for that long from now. Zero releases it.
    async fn change_visibility(&self, queue: &str, changes: &[(String, Duration)]) -> BatchResult;

    /// The time on the queue's clock, erring early; `None` until a response has shown it.
    fn now(&self) -> Option<SystemTime>;

    /// Whether a dropped [`receive`](Self::receive) is sure to take no message.
    fn receive_is_cancel_safe(&self) -> bool {
        false
    }

    /// The same way to SQS over connections of its own, or `None` for a queue in this process.
    ///
    /// A server renews its leases through that, on a thread which no handler can block. A transport
    /// that wraps another wraps what the other gives here.
    fn with_own_connections(&self) -> Option<Box<dyn Transport>> {
        None
    }
}

/// A message to send.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutgoingMessage {
    /// The text of the message.
    pub body: Arc<str>,
    /// Message attributes as name and value. Their type is `String`, but `Number` for
    /// `ExtendedPayloadSize`.
    pub attributes: Vec<(Cow<'static, str>, Arc<str>)>,
    /// The FIFO group, or on a standard queue the tenant.
    pub group_id: Option<String>,
    /// The deduplication id, on a FIFO queue.
    pub deduplication_id: Option<String>,
}

impl OutgoingMessage {
    /// A message with this body and no attributes.
    pub fn new(body: impl Into<Arc<str>>) -> Self {
        Self { body: body.into(), attributes: Vec::new(), group_id: None, deduplication_id: None }
    }
}

/// One delivery of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceivedMessage {
    /// The id that SQS gave the message.
    pub message_id: String,
    /// What deletes this delivery or changes its visibility.
    pub receipt_handle: String,
    /// The text of the message.
    pub body: Arc<str>,
    /// Message attributes of the types `String` and `Number`, as name and value.
    pub attributes: Vec<(Cow<'static, str>, Arc<str>)>,
    /// The FIFO group or tenant.
    pub group_id: Option<String>,
    /// Deliveries so far, this one included.
    pub receive_count: u32,
    /// When the queue accepted the message, on the queue's clock.
    pub sent_at: Option<SystemTime>,
    /// When the message was first delivered, on the queue's clock.
    pub first_received_at: Option<SystemTime>,
}

/// What one receive asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceiveOptions {
    /// The most messages to take, 1 to 10.
    pub max_messages: usize,
    /// How long to wait for a first message: whole seconds, at most 20.
    pub wait: Duration,
    /// How long to hide what is taken, in whole seconds; `None` uses the queue's setting.
    pub visibility_timeout: Option<Duration>,
}

impl ReceiveOptions {
    /// Asks for up to `max_messages`, with the queue's own visibility timeout.
    pub fn new(max_messages: usize, wait: Duration) -> Self {
        Self { max_messages, wait, visibility_timeout: None }
    }
}

/// One page of a queue listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueuePage {
    /// The URLs on this page.
    pub urls: Vec<String>,
    /// What asks for the next page, if there is one.
    pub next_token: Option<String>,
}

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

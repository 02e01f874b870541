//! The few SQS operations that RPC needs.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::error::TransportError;
use crate::protocol::{OutgoingMessage, ReceivedMessage};

/// Queue attributes or tags, by name.
pub type Properties = BTreeMap<String, String>;

/// The outcome of a batch: one failure for the whole request, or a result for each entry, in order.
pub type BatchResult = Result<Vec<Result<(), TransportError>>, TransportError>;

/// A way to reach SQS. Each call is one SQS request: an implementation neither retries nor splits.
///
/// Queues are given by URL. A batch has 1 to 10 entries.
#[async_trait]
#[auto_impl::auto_impl(Arc, Box)]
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

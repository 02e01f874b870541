//! Named mailboxes that share the client's reply queue.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use sqs_rpc_core::internal::envelope::{Attribute, Reply};
use sqs_rpc_core::internal::limits::check_text;
use sqs_rpc_core::{Method, ReceivedMessage};
use tokio::sync::{Notify, OwnedSemaphorePermit, TryAcquireError};

use crate::waiters::{Registration, Routed, Waiter};
use crate::{CallError, Client, decode};

const MAX_NAME_BYTES: usize = 256;

/// A mailbox with an address of its own, from [`Client::virtual_queue`]. Dropping it deletes it.
///
/// As on any standard queue, messages can arrive out of order or twice. While the mailbox is full,
/// its messages wait in SQS, for longer each time that they find it so, and hold up no other.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = sqs_rpc_client::Client::connect(sqs_broker::Broker::new().transport()).await?;
/// let mut progress = client.virtual_queue("upload-17")?;
/// client.send_to(progress.address(), "half way").await?;
/// assert_eq!(progress.receive().await?.body(), "half way");
/// # Ok(client.close().await?) }
/// ```
#[derive(Debug)]
pub struct VirtualQueue {
    address: String,
    mailbox: Arc<Mailbox>,
    _registration: Registration,
    _permit: OwnedSemaphorePermit,
    /// Keeps the reply queue read.
    _client: Client,
}

/// Why a virtual queue could not be made, or has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VirtualQueueError {
    /// The name cannot travel in a message.
    #[error("a virtual queue's name must be 1 to 256 bytes, without control characters")]
    InvalidName,
    /// The client has a virtual queue of this name.
    #[error("this client already has a virtual queue of that name")]
    NameInUse,
    /// The client has as many virtual queues as it may.
    #[error("too many virtual queues; drop some, or raise max_virtual_queues")]
    TooMany,
    /// The reply queue vanished, and the address with it.
    #[error("the reply queue vanished; make a new virtual queue, which will have a new address")]
    ReplyQueueLost,
    /// The client was closed.
    #[error("the client is closed")]
    Closed,
}

impl VirtualQueue {
    pub(crate) fn open(client: Client, name: &str) -> Result<Self, VirtualQueueError> {
        if name.len() > MAX_NAME_BYTES || check_text(name).is_err() {
            return Err(VirtualQueueError::InvalidName);
        }
        let shared = &client.0;
        let mailbox = Arc::new(Mailbox {
            capacity: shared.virtual_queue_capacity,
            contents: Mutex::default(),
            changed: Notify::new(),
        });
        // Registered first, so that a close or a loss either ends this mailbox or is seen below.
        let _registration =
            (shared.waiters.register(name.into(), Waiter::Mailbox(mailbox.clone())))
                .ok_or(VirtualQueueError::NameInUse)?;
        let _permit = match shared.virtual_queue_permits.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(TryAcquireError::NoPermits) => return Err(VirtualQueueError::TooMany),
            Err(TryAcquireError::Closed) => return Err(VirtualQueueError::Closed),
        };
        let host = client.reply_queue_url().ok_or(VirtualQueueError::ReplyQueueLost)?;
        let address = format!("{host}#{name}");
        Ok(Self { address, mailbox, _registration, _permit, _client: client })
    }

    /// Where to send to: `<reply queue URL>#<name>`. Give it to [`Client::send_to`] or
    /// [`OneWay::reply_to`](crate::OneWay::reply_to).
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Waits for the next message.
    ///
    /// # Errors
    /// Once the virtual queue has ended and every message that it held has been read.
    ///
    /// # Cancel safety
    /// Safe: dropping the future loses no message.
    pub async fn receive(&mut self) -> Result<Message, VirtualQueueError> {
        loop {
            if let Some(message) = self.try_receive()? {
                return Ok(message);
            }
            self.mailbox.changed.notified().await;
        }
    }

    /// Takes the next message, if one has arrived.
    ///
    /// # Errors
    /// As [`receive`](Self::receive).
    pub fn try_receive(&mut self) -> Result<Option<Message>, VirtualQueueError> {
        let mut contents = self.mailbox.contents.lock();
        match (contents.messages.pop_front(), contents.ended) {
            (None, Some(reason)) => Err(reason),
            (message, _) => Ok(message),
        }
    }
}

/// A message from a [`VirtualQueue`].
#[derive(Clone, Debug)]
pub struct Message {
    reply: Reply,
    correlation_id: Option<Arc<str>>,
}

impl Message {
    /// The body, untouched.
    pub fn body(&self) -> &str {
        &self.reply.body
    }

    /// The id that awaiting a [`OneWay`](crate::OneWay) gave, if this is that message or its result.
    pub fn correlation_id(&self) -> Option<&str> {
        self.correlation_id.as_deref()
    }

    /// Reads the message as the result of a request for `M`.
    ///
    /// # Errors
    /// Those that a call would have ended with, had this been its reply.
    pub fn result<M: Method>(&self) -> Result<M::Response, CallError<M::Error>> {
        decode::json(&self.reply)
    }
}

/// Not a channel, because an empty one of those takes kilobytes and there can be a million of these.
#[derive(Debug)]
pub(crate) struct Mailbox {
    capacity: usize,
    contents: Mutex<Contents>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct Contents {
    messages: VecDeque<Message>,
    ended: Option<VirtualQueueError>,
}

impl Mailbox {
    pub(crate) fn offer(&self, message: &ReceivedMessage) -> Routed {
        let mut contents = self.contents.lock();
        if contents.ended.is_some() {
            return Routed::Orphan;
        }
        if contents.messages.len() >= self.capacity {
            return Routed::MailboxFull;
        }
        let correlation_id = Attribute::CorrelationId.get(message).cloned();
        contents.messages.push_back(Message { reply: Reply::read(message), correlation_id });
        self.changed.notify_one();
        Routed::Delivered
    }

    pub(crate) fn end(&self, reason: VirtualQueueError) {
        self.contents.lock().ended.get_or_insert(reason);
        self.changed.notify_one();
    }
}

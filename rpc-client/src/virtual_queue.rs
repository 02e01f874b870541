//! Named mailboxes that share the client's reply queue.

use std::sync::Arc;

use sqs_rpc_core::protocol::check_text;
use tokio::sync::{OwnedSemaphorePermit, TryAcquireError};

use crate::call::Connection;
use crate::error::VirtualQueueError;
use crate::replies::{Mailbox, Message, Registration, Waiter};

const MAX_NAME_BYTES: usize = 256;

/// A mailbox with an address of its own, from [`Client::virtual_queue`](crate::Client::virtual_queue). Dropping it deletes it.
///
/// As on any standard queue, messages can arrive out of order or twice. Unread ones are kept in
/// memory, up to [`virtual_queue_bytes`](crate::ClientBuilder::virtual_queue_bytes). Past that they
/// are dropped, and the reader is told how many.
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
#[derive(derive_more::Debug)]
#[debug("VirtualQueue {{ address: {:?}, .. }}", self.address)]
pub struct VirtualQueue {
    address: String,
    mailbox: Arc<Mailbox>,
    _registration: Registration,
    _permit: OwnedSemaphorePermit,
    /// Keeps the reply queue read.
    _client: Arc<Connection>,
}

impl VirtualQueue {
    pub(crate) fn open(client: Arc<Connection>, name: &str) -> Result<Self, VirtualQueueError> {
        if name.len() > MAX_NAME_BYTES || check_text(name).is_err() {
            return Err(VirtualQueueError::InvalidName);
        }
        if client.settings.send_only {
            return Err(VirtualQueueError::SendOnly);
        }
        let host = || Some(client.replies.address.get()?.0);
        let mailbox = Mailbox::new(
            host().ok_or(VirtualQueueError::ReplyQueueLost)?,
            client.mailbox_memory.clone(),
        );
        // Registered first, so that a close or a loss either ends this mailbox or is seen below.
        let _registration =
            (client.waiters.register(name.into(), Waiter::Mailbox(mailbox.clone())))
                .ok_or(VirtualQueueError::NameInUse)?;
        let _permit = match client.virtual_queue_permits.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(TryAcquireError::NoPermits) => return Err(VirtualQueueError::TooMany),
            Err(TryAcquireError::Closed) => return Err(VirtualQueueError::Closed),
        };
        let host =
            host().filter(|it| *it == mailbox.host).ok_or(VirtualQueueError::ReplyQueueLost)?;
        let address = format!("{host}#{name}");
        Ok(Self { address, mailbox, _registration, _permit, _client: client })
    }

    /// Where to send to: `<reply queue URL>#<name>`. Give it to
    /// [`Client::send_to`](crate::Client::send_to) or [`OneWay::reply_to`](crate::OneWay::reply_to).
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Waits for the next message.
    ///
    /// # Errors
    /// [`Overflowed`](VirtualQueueError::Overflowed) in the place of messages that were dropped,
    /// and [`Unreadable`](VirtualQueueError::Unreadable) in that of a large one which the store did
    /// not give; reading can go on after those. Any other error means that the virtual queue has ended, and
    /// comes once every message that it held has been read.
    ///
    /// # Cancel safety
    /// Safe: dropping the future loses no message.
    pub async fn receive(&mut self) -> Result<Message, VirtualQueueError> {
        loop {
            if let Some(message) = self.try_receive()? {
                return Ok(message);
            }
            self.mailbox.changed().await;
        }
    }

    /// Takes the next message, if one has arrived.
    ///
    /// # Errors
    /// As [`receive`](Self::receive).
    pub fn try_receive(&mut self) -> Result<Option<Message>, VirtualQueueError> {
        self.mailbox.take()
    }

    /// How many messages the latest [`Overflowed`](VirtualQueueError::Overflowed) stood for, or 0
    /// if there has been none.
    pub fn lost(&self) -> u64 {
        self.mailbox.reported_loss()
    }
}

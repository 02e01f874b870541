//! The unread messages of a virtual queue.
//!
//! They are kept here and not left in SQS, which would expire them unseen, and where they would
//! stand in the way of the replies to calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use sqs_rpc_core::runtime::LogLimit;
use sqs_rpc_core::warn_limited;
use tokio::sync::Notify;

use super::message::Message;
use crate::error::VirtualQueueError;

/// The memory that all mailboxes of a client share.
#[derive(Debug, Default)]
pub(crate) struct MailboxMemory {
    bytes_each: usize,
    bytes_in_all: usize,
    used: AtomicUsize,
    overflow_log: LogLimit,
}

impl MailboxMemory {
    pub(crate) fn new(bytes_each: usize, bytes_in_all: usize) -> Arc<Self> {
        Arc::new(Self { bytes_each, bytes_in_all, ..Self::default() })
    }
}

/// Not a channel, because an empty one of those takes kilobytes and there can be a million of these.
#[derive(Debug)]
pub(crate) struct Mailbox {
    /// The reply queue that its address names.
    pub(crate) host: Arc<str>,
    memory: Arc<MailboxMemory>,
    contents: Mutex<Contents>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct Contents {
    /// Each with the number of those that were dropped just before it.
    messages: VecDeque<(u64, Message)>,
    bytes: usize,
    /// How many were dropped since the last that was kept.
    lost: u64,
    /// The size of the last loss that the reader was told of.
    reported: u64,
    ended: Option<VirtualQueueError>,
}

impl Mailbox {
    pub(crate) fn new(host: Arc<str>, memory: Arc<MailboxMemory>) -> Arc<Self> {
        Arc::new(Self { host, memory, contents: Mutex::default(), changed: Notify::new() })
    }

    /// Keeps `message`, or counts it as lost. False if the mailbox has ended.
    pub(crate) fn offer(&self, message: Message) -> bool {
        let MailboxMemory { bytes_each, bytes_in_all, used, overflow_log } = &*self.memory;
        let (mut contents, bytes) = (self.contents.lock(), message.bytes());
        if contents.ended.is_some() {
            return false;
        }
        let in_all = used.load(Ordering::Relaxed);
        let fits = contents.bytes + bytes <= *bytes_each && in_all + bytes <= *bytes_in_all;
        // Otherwise a large message could never be read, and others that nobody reads could shut it out.
        if fits || contents.messages.is_empty() && in_all / 2 <= *bytes_in_all {
            used.fetch_add(bytes, Ordering::Relaxed);
            contents.bytes += bytes;
            let lost = std::mem::take(&mut contents.lost);
            contents.messages.push_back((lost, message));
        } else {
            contents.lost += 1;
            warn_limited!(overflow_log, "dropped a message for a virtual queue that is full");
        }
        self.changed.notify_one();
        true
    }

    pub(crate) fn count_loss(&self) {
        self.contents.lock().lost += 1;
        self.changed.notify_one();
    }

    /// The next message, or the loss or end that comes first.
    pub(crate) fn take(&self) -> Result<Option<Message>, VirtualQueueError> {
        let Contents { messages, bytes, lost, reported, ended } = &mut *self.contents.lock();
        let lost = std::mem::take(messages.front_mut().map_or(lost, |(lost, _)| lost));
        if lost > 0 {
            *reported = lost;
            return Err(VirtualQueueError::Overflowed);
        }
        let Some((_, message)) = messages.pop_front() else { return ended.map_or(Ok(None), Err) };
        *bytes -= message.bytes();
        self.memory.used.fetch_sub(message.bytes(), Ordering::Relaxed);
        if messages.capacity() > 4 * messages.len().max(4) {
            messages.shrink_to(2 * messages.len());
        }
        if message.is_unreadable() { Err(VirtualQueueError::Unreadable) } else { Ok(Some(message)) }
    }

    pub(crate) fn reported_loss(&self) -> u64 {
        self.contents.lock().reported
    }

    /// Waits until [`take`](Self::take) is worth another try. Cancel safe.
    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }

    pub(crate) fn end(&self, reason: VirtualQueueError) {
        self.contents.lock().ended.get_or_insert(reason);
        self.changed.notify_one();
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.contents.get_mut().bytes, Ordering::Relaxed);
    }
}

//! The unread messages of a virtual queue.
//!
//! They are kept here and not left in SQS, which would expire them unseen, and where they would
//! stand in the way of the replies to calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use sqs_rpc_core::internal::LogLimit;
use sqs_rpc_core::internal::limits::MAX_MESSAGE_BYTES;
use tokio::sync::Notify;

use crate::error::VirtualQueueError;
use crate::message::Message;

/// How much may be unread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) bytes_each: usize,
    pub(crate) bytes_in_all: usize,
    /// A mailbox with fewer messages takes another, whatever the other two say.
    pub(crate) assured_messages: usize,
}

/// The memory that all mailboxes of a client share.
#[derive(Debug)]
pub(crate) struct Budget {
    bounds: Bounds,
    used: AtomicUsize,
    overflow_log: LogLimit,
}

impl Budget {
    pub(crate) fn new(bounds: Bounds) -> Arc<Self> {
        Arc::new(Self { bounds, used: AtomicUsize::new(0), overflow_log: LogLimit::default() })
    }
}

/// Not a channel, because an empty one of those takes kilobytes and there can be a million of these.
#[derive(Debug)]
pub(crate) struct Mailbox {
    /// The reply queue that its address names.
    pub(crate) host: Arc<str>,
    budget: Arc<Budget>,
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
    pub(crate) fn new(host: Arc<str>, budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { host, budget, contents: Mutex::default(), changed: Notify::new() })
    }

    /// Keeps `message`, or counts it as lost. False if the mailbox has ended.
    pub(crate) fn offer(&self, message: Message) -> bool {
        let Budget { bounds, used, overflow_log } = &*self.budget;
        let (mut contents, bytes) = (self.contents.lock(), message.bytes());
        if contents.ended.is_some() {
            return false;
        }
        let in_all = used.load(Ordering::Relaxed);
        let fits =
            contents.bytes + bytes <= bounds.bytes_each && in_all + bytes <= bounds.bytes_in_all;
        // A hundred payloads from the store would be gigabytes.
        let is_assured = match message.body().len() {
            ..=MAX_MESSAGE_BYTES => contents.messages.len() < bounds.assured_messages,
            _ => contents.messages.is_empty() && in_all <= bounds.bytes_in_all,
        };
        if fits || is_assured {
            used.fetch_add(bytes, Ordering::Relaxed);
            contents.bytes += bytes;
            let lost = std::mem::take(&mut contents.lost);
            contents.messages.push_back((lost, message));
        } else {
            contents.lost += 1;
            if let Some(suppressed) = overflow_log.allow() {
                tracing::warn!(suppressed, "dropped a message for a virtual queue that is full");
            }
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
        self.budget.used.fetch_sub(message.bytes(), Ordering::Relaxed);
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
        self.budget.used.fetch_sub(self.contents.get_mut().bytes, Ordering::Relaxed);
    }
}

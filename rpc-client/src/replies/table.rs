//! The table of whoever waits on the reply queue: calls and virtual queues.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::{DashMap, Entry};
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::{Attribute, Reply, Unpacked, accepts, pack};
use sqs_rpc_core::runtime::{LogLimit, Recipients};

use super::controls::Controls;
use super::large_messages::LargeMessages;
use super::mailbox::Mailbox;
use super::message::Message;
use super::pending::Pending;
use super::stream_inbox::StreamInbox;
use crate::error::{Failure, FailureKind, VirtualQueueError};

#[derive(Clone, Debug)]
pub(crate) enum Waiter {
    /// With the inbox of a stream.
    Call(Arc<Pending>, Option<Arc<StreamInbox>>),
    Mailbox(Arc<Mailbox>),
}

/// Waiters by correlation id or virtual queue name. Each holds a permit, which bounds the table.
#[derive(Debug)]
pub(crate) struct Waiters {
    table: DashMap<Arc<str>, Waiter, foldhash::fast::RandomState>,
    pub(crate) controls: Arc<Controls>,
    large: Option<Arc<LargeMessages>>,
    orphans: AtomicU64,
    orphan_log: LogLimit,
}

/// A place in the table, given up on drop.
#[derive(Debug)]
pub(crate) struct Registration {
    waiters: Arc<Waiters>,
    key: Arc<str>,
}

impl Waiters {
    pub(crate) fn new(controls: Arc<Controls>, large: Option<Arc<LargeMessages>>) -> Arc<Self> {
        let (table, orphans, orphan_log) = Default::default();
        Arc::new(Self { table, controls, large, orphans, orphan_log })
    }

    /// Adds a waiter, unless its key is taken.
    pub(crate) fn register(
        self: &Arc<Self>,
        key: Arc<str>,
        waiter: Waiter,
    ) -> Option<Registration> {
        let Entry::Vacant(place) = self.table.entry(key.clone()) else { return None };
        place.insert(waiter);
        Some(Registration { waiters: self.clone(), key })
    }

    /// Hands a message to its waiter, and says whether that still wanted it.
    fn hand_over(&self, waiter: &Waiter, message: &ReceivedMessage, reply: &Reply) -> bool {
        match waiter {
            Waiter::Call(call, _) if !call.awaits_reply => false,
            Waiter::Call(call, Some(inbox)) => {
                inbox.hear(call, message, self.controls.address_in(message));
                true
            }
            Waiter::Call(call, None) if reply.status.is_final() => call.end(Ok(reply.clone())),
            Waiter::Call(call, None) => {
                self.controls.address_in(message).is_some_and(|it| call.note_run(it))
            }
            Waiter::Mailbox(_) if Attribute::VirtualQueue.get(message).is_none() => false,
            Waiter::Mailbox(mailbox) => match self.large.as_ref().filter(|_| reply.is_pointer) {
                Some(large) => {
                    large.fetch_into(mailbox, Message::read(message));
                    true
                }
                // Another sender's pointer is left for the user to follow.
                None if reply.is_pointer && accepts(message, "pointer") => {
                    mailbox.offer(Message::read(message).with_payload(None))
                }
                None => mailbox.offer(Message::read(message)),
            },
        }
    }

    /// Ends the call that an entry of a pack is for, and says whether that still waited.
    fn hand_over_entry(&self, entry: Unpacked<'_>) -> bool {
        let (id, ending) = match entry {
            Unpacked::Reply(id, reply) => (id, Ok(reply)),
            Unpacked::Malformed(id) => {
                let message = "the call's entry in a pack of replies is malformed";
                (id, Err(Failure::unsure(FailureKind::BadReply, message)))
            }
            Unpacked::Unreadable => return false,
        };
        self.table.get(&*id).is_some_and(|waiter| match &*waiter {
            Waiter::Call(call, None) => call.awaits_reply && call.end(ending),
            _ => false,
        })
    }

    fn count_orphan(&self) {
        self.orphans.fetch_add(1, Ordering::Relaxed);
        metrics::counter!("sqs_rpc_client_orphans_total").increment(1);
        if let Some(suppressed) = self.orphan_log.allow() {
            tracing::info!(suppressed, "deleted a reply that nobody was waiting for");
        }
    }

    fn discard(&self, queue: &str, reply: &Reply) {
        if let Some(large) = self.large.as_ref().filter(|_| reply.is_pointer) {
            large.discard(queue, &reply.body);
        }
    }

    /// Ends everything.
    pub(crate) fn client_closed(&self) {
        for waiter in self.in_key_order() {
            match waiter {
                Waiter::Call(call, _) => self.fail(&call, Failure::closed()),
                Waiter::Mailbox(mailbox) => mailbox.end(VirtualQueueError::Closed),
            }
        }
    }

    /// The handler is cancelled at once, since the call may not be polled again in time.
    fn fail(&self, call: &Pending, failure: Failure) {
        call.end(Err(failure));
        self.controls.cancel(call.take_run());
    }

    /// Waking in the table's own order would make seeded runs differ.
    fn in_key_order(&self) -> impl Iterator<Item = Waiter> {
        let mut all: Vec<_> =
            self.table.iter().map(|entry| (entry.key().clone(), entry.value().clone())).collect();
        all.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        all.into_iter().map(|(_, waiter)| waiter)
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn orphans(&self) -> u64 {
        self.orphans.load(Ordering::Relaxed)
    }
}

impl Recipients for Waiters {
    /// A reply that is late, a duplicate or for nobody is an orphan.
    fn route(&self, queue: &Arc<str>, message: &ReceivedMessage) {
        if pack::is_pack(message) {
            for entry in pack::read(&message.body) {
                if !self.hand_over_entry(entry) {
                    self.count_orphan();
                }
            }
            return;
        }
        let key =
            Attribute::VirtualQueue.get(message).or_else(|| Attribute::CorrelationId.get(message));
        let reply = Reply::read(message);
        match key.and_then(|key| self.table.get(key)).map(|it| self.hand_over(&it, message, &reply))
        {
            Some(true) => return,
            _ if !reply.status.is_final() => {
                return self.controls.cancel(self.controls.address_in(message));
            }
            // Its call may be reading the payload, through an earlier copy of this message.
            Some(false) => {}
            None => self.discard(queue, &reply),
        }
        self.count_orphan();
    }

    fn queue_lost(&self, queue: &str) {
        let failure = Failure::unsent(FailureKind::ReplyQueueLost, "the reply queue vanished");
        for waiter in self.in_key_order().filter(|waiter| waiter.awaits(queue)) {
            match waiter {
                Waiter::Call(call, _) => self.fail(&call, failure.clone()),
                Waiter::Mailbox(mailbox) => mailbox.end(VirtualQueueError::ReplyQueueLost),
            }
        }
    }

    fn awaits(&self, queue: &str) -> bool {
        self.table.iter().any(|waiter| waiter.awaits(queue))
    }
}

impl Waiter {
    fn awaits(&self, queue: &str) -> bool {
        match self {
            Self::Call(call, _) => call.reply_queue().as_deref() == Some(queue),
            Self::Mailbox(mailbox) => *mailbox.host == *queue,
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some((_, Waiter::Call(call, _))) = self.waiters.table.remove(&self.key) {
            let (run, unread) = call.abandon();
            self.waiters.controls.cancel(run);
            unread.inspect(|reply| {
                self.waiters.discard(&call.reply_queue().unwrap_or_default(), reply)
            });
        }
    }
}

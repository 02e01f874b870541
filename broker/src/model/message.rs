//! A stored message, and how far it has come.

use std::sync::Arc;
use std::time::Duration;

use md5::{Digest as _, Md5};
use uuid::Uuid;

use crate::model::message_attributes::{Digest, MessageAttribute};
use crate::model::name::QueueName;
use crate::model::receipt::{Key, QueueId, Receipt};
use crate::model::time::Timestamp;

/// What a sender wrote. Clones share the text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Content {
    pub(crate) body: Arc<str>,
    /// None while nobody has asked, as in process.
    pub(crate) body_digest: Option<Digest>,
    /// Behind a pointer, so that a plain message pays eight bytes for all of it.
    pub(crate) extras: Option<Arc<Extras>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Extras {
    /// Sorted by name.
    pub(crate) attributes: Vec<MessageAttribute>,
    pub(crate) trace_header: Option<Arc<str>>,
    pub(crate) group: Option<Arc<str>>,
    pub(crate) deduplication_id: Option<Arc<str>>,
    /// The queue that dead-lettered the message.
    pub(crate) source: Option<QueueName>,
    /// Its `SenderId`, unless an administrator sent it.
    pub(crate) sender: Option<Arc<str>>,
}

static NO_EXTRAS: Extras = Extras {
    attributes: Vec::new(),
    trace_header: None,
    group: None,
    deduplication_id: None,
    source: None,
    sender: None,
};

impl Content {
    pub(crate) fn new(body: Arc<str>, extras: Extras) -> Self {
        Self { body, body_digest: None, extras: (extras != NO_EXTRAS).then(|| Arc::new(extras)) }
    }

    pub(crate) fn digest(&self) -> Digest {
        self.body_digest.unwrap_or_else(|| Md5::digest(self.body.as_bytes()).into())
    }

    pub(crate) fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or(&NO_EXTRAS)
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }

    /// A standard queue shows no deduplication id, even of what a FIFO queue forwards to it.
    pub(crate) fn suited_to(mut self, queue: &QueueName) -> Self {
        if !queue.is_fifo() && self.extras().deduplication_id.is_some() {
            self.extras_mut().deduplication_id = None;
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) id: Uuid,
    pub(crate) content: Content,
    pub(crate) sent_at: Timestamp,
    /// When it came to this queue: later than `sent_at` if it was dead-lettered.
    pub(crate) arrived_at: Timestamp,
    pub(crate) progress: Progress,
}

/// The part of a message that changes while it is in one queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub(crate) phase: Phase,
    /// When it became visible, or will.
    pub(crate) visible_at: Timestamp,
    /// Its turn on a standard queue: its key, unless it was sent to the back.
    pub(crate) turn: u64,
    pub(crate) receive_count: u32,
    pub(crate) first_received_at: Timestamp,
    /// The latest delivery, or the send while there has been none.
    pub(crate) received_at: Timestamp,
    /// Whether this queue has delivered it. Until then it cannot be dead-lettered again, or a
    /// cycle of dead-letter queues would never end.
    pub(crate) delivered_here: bool,
    /// Whether its visibility was changed since the latest delivery.
    pub(crate) touched: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    Delayed,
    #[default]
    Visible,
    InFlight,
}

impl Progress {
    /// Hides a message that has not been delivered yet, unless `until` has already come.
    pub(crate) fn delay(&mut self, until: Timestamp, now: Timestamp) {
        self.phase = if until > now { Phase::Delayed } else { Phase::Visible };
        self.visible_at = until;
    }

    pub(crate) fn hide(&mut self, until: Timestamp) {
        self.phase = Phase::InFlight;
        self.visible_at = until;
    }
}

impl Message {
    pub(crate) fn group(&self) -> Option<&Arc<str>> {
        self.content.extras().group.as_ref()
    }

    /// The receipt of the latest delivery.
    #[expect(clippy::cast_possible_truncation, reason = "the low bits are enough for a mark")]
    pub(crate) fn receipt(&self, queue: QueueId, key: Key) -> Receipt {
        Receipt {
            queue,
            key,
            message_mark: self.id.as_fields().0,
            receive_count: self.progress.receive_count,
            time_mark: self.progress.received_at.0 as u32,
        }
    }
}

/// What a sender is told of its message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Accepted {
    pub(crate) id: Uuid,
    pub(crate) key: Key,
}

/// Where a new message goes. The default is the back of the queue, after the queue's own delay.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Placement {
    pub(crate) delay: Option<Duration>,
    /// An injected fault: how many later messages may overtake this one.
    pub(crate) places_behind: u64,
    /// An injected fault: store the message twice.
    pub(crate) twice: bool,
}

/// A message as one receive took it.
#[derive(Clone, Debug)]
pub(crate) struct Delivery {
    pub(crate) receipt: Receipt,
    pub(crate) message: Message,
}

/// A FIFO message's sequence number. Like AWS's, it has 20 digits and does not fit 64 bits.
/// Each queue counts from a base of its own, so that a moved message gets a new number.
pub(crate) fn sequence_number(queue: QueueId, key: Key) -> u128 {
    18_800_000_000_000_000_000 + u128::from(queue.0 >> 8) + u128::from(key)
}

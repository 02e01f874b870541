//! A queue's messages with their indexes. Each change keeps the indexes true in O(log n), and
//! records its event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::event::{Event, Events};
use super::groups::Groups;
use super::tenants::Tenants;
use super::work_limit::WorkLimit;
use crate::model::counts::Counts;
use crate::model::message::{Message, Phase, Progress};
use crate::model::receipt::Key;
use crate::model::time::Timestamp;

#[derive(Debug)]
pub(super) struct Backlog {
    /// Boxed, because keys rise and so leave the tree's nodes half empty.
    messages: BTreeMap<Key, Box<Message>>,
    indexes: Indexes,
    footprint: usize,
    /// The footprint of the messages that have left one by one, until the driver asks.
    pub(super) freed: usize,
    pub(super) events: Events,
}

#[derive(Clone, Debug)]
struct Indexes {
    order: Order,
    /// Delayed and in-flight messages, by when they become visible.
    hidden: BTreeSet<(Timestamp, Key)>,
    /// Messages whose retention began before they arrived. All others expire in key order.
    aged: BTreeSet<(Timestamp, Key)>,
    counts: Counts,
}

#[derive(Clone, Debug)]
enum Order {
    Standard(Tenants),
    Fifo(Groups),
}

impl Indexes {
    fn track(
        &mut self,
        key: Key,
        message: &Message,
        before: Option<&Progress>,
        after: Option<&Progress>,
        now: Timestamp,
    ) {
        if let Some(before) = before {
            *self.counts.of(before.phase) -= 1;
            if before.phase != Phase::Visible {
                self.hidden.remove(&(before.visible_at, key));
            }
        }
        if let Some(after) = after {
            *self.counts.of(after.phase) += 1;
            if after.phase != Phase::Visible {
                self.hidden.insert((after.visible_at, key));
            }
        }
        match (&mut self.order, message.group()) {
            (Order::Standard(tenants), tenant) => tenants.track(key, tenant, before, after, now),
            (Order::Fifo(groups), Some(group)) => groups.track(key, group, before, after),
            (Order::Fifo(groups), None) => groups.track(key, &Arc::default(), before, after),
        }
    }

    /// A dead-lettered message keeps its age on a standard queue, and starts afresh on a FIFO queue.
    fn retained_since(&self, message: &Message) -> Timestamp {
        match self.order {
            Order::Standard(_) => message.sent_at,
            Order::Fifo(_) => message.arrived_at,
        }
    }
}

impl Backlog {
    pub(super) fn new(fifo: bool) -> Self {
        let order =
            if fifo { Order::Fifo(Groups::default()) } else { Order::Standard(Tenants::default()) };
        let indexes = Indexes {
            order,
            hidden: BTreeSet::new(),
            aged: BTreeSet::new(),
            counts: Counts::default(),
        };
        let (messages, events) = Default::default();
        Self { messages, indexes, footprint: 0, freed: 0, events }
    }

    /// Gives all that it held.
    pub(super) fn clear(&mut self) -> Self {
        let mut events = std::mem::take(&mut self.events);
        events.record(|| Event::Purged);
        let is_fifo = matches!(self.indexes.order, Order::Fifo(_));
        std::mem::replace(self, Self { events, ..Self::new(is_fifo) })
    }

    /// Adds a message under a key higher than any before it.
    pub(super) fn insert(&mut self, key: Key, message: Message, now: Timestamp) {
        let retained_since = self.indexes.retained_since(&message);
        if retained_since < message.arrived_at {
            self.indexes.aged.insert((retained_since, key));
        }
        self.indexes.track(key, &message, None, Some(&message.progress), now);
        self.footprint += message.content.footprint();
        self.events.record(|| Event::Stored(key, message.clone()));
        self.messages.insert(key, Box::new(message));
    }

    pub(super) fn update(
        &mut self,
        key: Key,
        now: Timestamp,
        change: impl FnOnce(&mut Progress),
    ) -> Option<&Message> {
        let message = self.messages.get_mut(&key)?;
        let before = message.progress;
        change(&mut message.progress);
        self.indexes.track(key, message, Some(&before), Some(&message.progress), now);
        self.events.record(|| Event::Progressed(key, message.progress));
        Some(message)
    }

    /// Makes visible the hidden messages whose time has come.
    pub(super) fn reveal_due(&mut self, now: Timestamp, work: &mut WorkLimit) {
        while let Some((_, key)) = self.next_to_appear().filter(|&(at, _)| at <= now)
            && !work.is_spent()
            && let Some(message) = self.messages.get_mut(&key)
        {
            work.step();
            let before = message.progress;
            message.progress.phase = Phase::Visible;
            self.indexes.track(key, message, Some(&before), Some(&message.progress), now);
        }
    }

    pub(super) fn remove(&mut self, key: Key, now: Timestamp) -> Option<Message> {
        self.events.record(|| Event::Removed(key));
        self.remove_unrecorded(key, now)
    }

    pub(super) fn remove_unrecorded(&mut self, key: Key, now: Timestamp) -> Option<Message> {
        let message = *self.messages.remove(&key)?;
        let footprint = message.content.footprint();
        self.footprint -= footprint;
        self.freed += footprint;
        self.indexes.aged.remove(&(self.indexes.retained_since(&message), key));
        self.indexes.track(key, &message, Some(&message.progress), None, now);
        Some(message)
    }

    pub(super) fn get(&self, key: Key) -> Option<&Message> {
        self.messages.get(&key).map(Box::as_ref)
    }

    /// The messages from this key on, in the order of arrival.
    pub(super) fn starting_at(&self, key: Key) -> impl Iterator<Item = (Key, &Message)> {
        self.messages.range(key..).map(|(&key, message)| (key, message.as_ref()))
    }

    /// The same, for putting equal messages in their places.
    pub(super) fn places_from(
        &mut self,
        key: Key,
    ) -> impl Iterator<Item = (Key, &mut Box<Message>)> {
        self.messages.range_mut(key..).map(|(&key, place)| (key, place))
    }

    /// Builds the same trees again, in fresh memory.
    pub(super) fn copy_indexes(&mut self) {
        self.messages = std::mem::take(&mut self.messages).into_iter().collect();
        self.indexes = self.indexes.clone();
    }

    pub(super) fn footprint(&self) -> usize {
        self.footprint
    }

    pub(super) fn counts(&self) -> Counts {
        self.indexes.counts
    }

    /// The hidden message that is next to become visible, and when.
    pub(super) fn next_to_appear(&self) -> Option<(Timestamp, Key)> {
        self.indexes.hidden.first().copied()
    }

    /// The message that is next to expire, and when its retention began.
    pub(super) fn next_to_expire(&self) -> Option<(Timestamp, Key)> {
        let (&key, first) = self.messages.first_key_value()?;
        let first = (self.indexes.retained_since(first), key);
        Some(self.indexes.aged.first().map_or(first, |&aged| aged.min(first)))
    }

    pub(super) fn has_ready(&self) -> bool {
        match &self.indexes.order {
            Order::Standard(tenants) => tenants.has_ready(),
            Order::Fifo(groups) => groups.has_ready(),
        }
    }

    /// The message that a receive takes next, given the group and key of the one it took last.
    pub(super) fn next_ready(&mut self, last: Option<(&str, Key)>, now: Timestamp) -> Option<Key> {
        match &mut self.indexes.order {
            Order::Standard(tenants) => tenants.next(now),
            Order::Fifo(groups) => groups.next(last),
        }
    }
}

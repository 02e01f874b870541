//! One queue, as a pure state machine: no task, lock, socket or clock.
//!
//! The driver calls [`Queue::advance`] with the time, then one operation with the same time, and
//! comes back no later than [`Queue::next_wakeup`].

mod backlog;
mod event;
mod expiring;
mod footprint;
mod groups;
mod message;
mod move_task;
mod receive;
mod send;
mod settle;
mod tenants;

use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::backlog::Backlog;
pub(crate) use self::backlog::Counts;
pub(crate) use self::event::Event;
pub(crate) use self::expiring::Expiring;
pub(crate) use self::message::{Content, Delivery, Extras, Message, Phase, sequence_number};
pub(crate) use self::move_task::{MoveTask, TaskStatus};
use self::receive::Attempt;
pub(crate) use self::receive::{Leeway, ReceiveFault, Take};
pub(crate) use self::send::{Accepted, Placement};
pub(crate) use self::settle::HandleFault;
use crate::clock::Timestamp;
use crate::model::name::QueueName;
use crate::model::quota::{MAX_DELAY_SECONDS, MAX_IN_FLIGHT, seconds};
use crate::model::receipt::{Key, QueueId};
use crate::model::settings::Settings;
use crate::model::tags::Tags;

/// How long a changed deduplication scope takes to reach sends, as on AWS.
const SCOPE_PROPAGATION: Duration = Duration::from_secs(60);

/// A short stand-in for an id that a FIFO queue remembers.
type Fingerprint = [u8; 16];

/// All of a queue but its messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) id: QueueId,
    pub(crate) name: QueueName,
    pub(crate) settings: Settings,
    pub(crate) tags: Tags,
    pub(crate) created_at: Timestamp,
    pub(crate) modified_at: Timestamp,
    pub(crate) purged_at: Option<Timestamp>,
    /// Until this time, sends obey the deduplication scope that the settings do not show.
    other_scope_until: Timestamp,
}

impl Definition {
    pub(crate) fn new(
        id: QueueId,
        name: QueueName,
        settings: Settings,
        tags: Tags,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            name,
            settings,
            tags,
            created_at: now,
            modified_at: now,
            purged_at: None,
            other_scope_until: Timestamp::default(),
        }
    }

    pub(crate) fn set_settings(&mut self, settings: Settings, now: Timestamp) {
        if settings.deduplicates_by_group != self.settings.deduplicates_by_group {
            let changed_back = now < self.other_scope_until;
            self.other_scope_until = if changed_back { now } else { now + SCOPE_PROPAGATION };
        }
        self.settings = settings;
        self.modified_at = now;
    }

    fn deduplicates_by_group(&self, now: Timestamp) -> bool {
        self.settings.deduplicates_by_group != (now < self.other_scope_until)
    }
}

#[derive(Debug)]
pub(crate) struct Queue {
    definition: Definition,
    definition_footprint: usize,
    backlog: Backlog,
    next_key: Key,
    rng: Rng,
    recent_sends: Expiring<Fingerprint, Accepted>,
    recent_attempts: Expiring<Fingerprint, Attempt>,
    /// Messages that receives took out for the dead-letter queue, until the driver fetches them.
    dead_letters: Vec<(Key, Message)>,
    /// The latest tasks that moved messages out of this queue, newest first.
    move_tasks: Vec<MoveTask>,
}

impl Queue {
    pub(crate) fn new(definition: Definition, rng: Rng) -> Self {
        Self {
            backlog: Backlog::new(definition.name.is_fifo()),
            definition_footprint: definition.footprint(),
            definition,
            next_key: 1,
            rng,
            recent_sends: Expiring::default(),
            recent_attempts: Expiring::default(),
            dead_letters: Vec::new(),
            move_tasks: Vec::new(),
        }
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.definition
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.definition.settings
    }

    pub(crate) fn counts(&self) -> Counts {
        self.backlog.counts()
    }

    /// The messages from this key on, oldest first, hidden or not.
    pub(crate) fn peek(&self, from: Key) -> impl Iterator<Item = (Key, &Message)> {
        self.backlog.starting_at(from)
    }

    /// Whether a receive would take a message.
    pub(crate) fn has_ready(&self) -> bool {
        self.backlog.has_ready() && self.counts().in_flight < MAX_IN_FLIGHT
    }

    /// Lets happen all that is due. Harmless when called early or twice.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        while let Some((_, key)) = self.next_expiry().filter(|&(at, _)| at <= now) {
            self.backlog.remove(key, now);
        }
        self.backlog.reveal_due(now);
        if self.recent_sends.expire(now) | self.recent_attempts.expire(now) {
            self.backlog.events.record(|| Event::Forgot(now));
        }
    }

    fn next_expiry(&self) -> Option<(Timestamp, Key)> {
        let (since, key) = self.backlog.next_to_expire()?;
        Some((since + seconds(self.settings().retention_seconds), key))
    }

    pub(crate) fn next_wakeup(&self) -> Option<Timestamp> {
        // Nobody waits for an id to be forgotten, so those wake-ups are gathered by the second.
        let forget = [self.recent_sends.next_expiry(), self.recent_attempts.next_expiry()];
        let times = [
            self.backlog.next_to_appear().map(|(at, _)| at),
            self.next_expiry().map(|(at, _)| at),
            forget.into_iter().flatten().min().map(Timestamp::up_to_whole_second),
            self.next_move_at(),
        ];
        times.into_iter().flatten().min()
    }

    pub(crate) fn redefine(&mut self, definition: Definition, now: Timestamp) {
        let delay_changed = definition.settings.delay_seconds != self.settings().delay_seconds;
        self.definition_footprint = definition.footprint();
        self.definition = definition;
        self.record_definition();
        if delay_changed && self.is_fifo() {
            self.delay_afresh(now);
        }
        self.advance(now);
    }

    /// A FIFO queue's delay applies to the messages that it already holds.
    fn delay_afresh(&mut self, now: Timestamp) {
        let delay = seconds(self.settings().delay_seconds);
        let newest_first: Vec<_> = (self.backlog.starting_at(0).rev())
            .take_while(|(_, message)| message.arrived_at + seconds(MAX_DELAY_SECONDS) > now)
            .filter(|(_, message)| message.progress.receive_count == 0)
            .map(|(key, message)| (key, message.arrived_at + delay))
            .collect();
        for (key, until) in newest_first.into_iter().rev() {
            self.backlog.update(key, now, |progress| progress.delay(until, now));
        }
    }

    pub(crate) fn purge(&mut self, now: Timestamp) {
        self.backlog.clear();
        self.recent_sends = Expiring::default();
        self.recent_attempts = Expiring::default();
        self.definition.purged_at = Some(now);
        self.record_definition();
    }

    fn is_fifo(&self) -> bool {
        self.definition.name.is_fifo()
    }

    fn new_key(&mut self) -> Key {
        self.next_key += 1;
        self.next_key - 1
    }

    fn new_id(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.rng.u128(..).to_le_bytes()).into_uuid()
    }
}

/// The first half of a SHA-256. The parts hold no spaces, so a space keeps them apart.
fn fingerprint(scope: &str, id: &str) -> Fingerprint {
    use sha2::{Digest, Sha256};
    let hash = Sha256::new().chain_update(scope).chain_update(" ").chain_update(id).finalize();
    std::array::from_fn(|index| hash[index])
}

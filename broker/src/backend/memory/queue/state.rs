//! What a queue holds, and what the passing of time does to it.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use uuid::Uuid;

use super::backlog::Backlog;
use super::event::Event;
use super::work_limit::WorkLimit;
use crate::model::counts::{Counts, Summary};
use crate::model::definition::Definition;
use crate::model::expiring::Expiring;
use crate::model::memo::{Attempt, Fingerprint};
use crate::model::message::{Accepted, Message};
use crate::model::move_task::MoveTask;
use crate::model::quota::{MAX_DELAY_SECONDS, MAX_IN_FLIGHT, seconds};
use crate::model::receipt::Key;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;

#[derive(Debug)]
pub(crate) struct Queue {
    pub(super) definition: Arc<Definition>,
    pub(super) definition_footprint: usize,
    pub(super) backlog: Backlog,
    pub(super) next_key: Key,
    rng: Rng,
    pub(super) recent_sends: Expiring<Fingerprint, Accepted>,
    pub(super) recent_attempts: Expiring<Fingerprint, Attempt>,
    /// Messages that receives took out for the dead-letter queue, until the driver fetches them.
    pub(super) dead_letters: Vec<(Key, Message)>,
    /// The latest tasks that moved messages out of this queue, newest first.
    pub(super) move_tasks: Vec<MoveTask>,
    /// The keys that a FIFO queue's new delay has yet to reach.
    pub(super) to_delay: Range<Key>,
    is_behind: bool,
}

impl Queue {
    pub(crate) fn new(definition: Definition, rng: Rng) -> Self {
        Self {
            backlog: Backlog::new(definition.name.is_fifo()),
            definition_footprint: definition.footprint(),
            definition: Arc::new(definition),
            next_key: 1,
            rng,
            recent_sends: Expiring::default(),
            recent_attempts: Expiring::default(),
            dead_letters: Vec::new(),
            move_tasks: Vec::new(),
            to_delay: 0..0,
            is_behind: false,
        }
    }

    pub(crate) fn definition(&self) -> &Arc<Definition> {
        &self.definition
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.definition.settings
    }

    pub(crate) fn counts(&self) -> Counts {
        self.backlog.counts()
    }

    pub(crate) fn summary(&self, now: Timestamp) -> Summary {
        Summary {
            name: self.definition.name.clone(),
            counts: self.counts(),
            oldest_age: self.peek(0).next().map(|(_, oldest)| now.since(oldest.arrived_at)),
            dead_letter_queue: self.settings().redrive.as_ref().map(|it| it.target.clone()),
        }
    }

    /// The messages from this key on, oldest first, hidden or not.
    pub(crate) fn peek(&self, from: Key) -> impl Iterator<Item = (Key, &Message)> {
        self.backlog.starting_at(from)
    }

    /// Whether a receive would take a message.
    pub(crate) fn has_ready(&self) -> bool {
        self.backlog.has_ready() && self.counts().in_flight < MAX_IN_FLIGHT
    }

    /// Lets some of what is due happen. Harmless when called early or twice.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        let mut work = WorkLimit::new();
        while let Some((_, key)) = self.next_expiry().filter(|&(at, _)| at <= now)
            && !work.is_spent()
            && let Some(expired) = self.backlog.remove(key, now)
        {
            work.spend(expired.content.footprint());
        }
        self.delay_afresh(now, &mut work);
        self.backlog.reveal_due(now, &mut work);
        self.forget_due(now, &mut work);
        self.is_behind = work.is_spent();
    }

    /// Whether more was due than [`advance`](Self::advance) could do. Until that is done, the queue
    /// can take in what is moved to it, but no request can rely on it.
    pub(crate) fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Sends and attempts go in one order of time, since the store forgets both by one time.
    fn forget_due(&mut self, now: Timestamp, work: &mut WorkLimit) {
        let mut forgotten_until = None;
        while let Some(at) = self.next_forgetting().filter(|&at| at <= now && !work.is_spent()) {
            if !self.recent_sends.expire_one(at) {
                self.recent_attempts.expire_one(at);
            }
            work.step();
            forgotten_until = Some(at);
        }
        if let Some(until) = forgotten_until {
            self.backlog.events.record(|| Event::Forgot(until));
        }
    }

    fn next_forgetting(&self) -> Option<Timestamp> {
        let times = [self.recent_sends.next_expiry(), self.recent_attempts.next_expiry()];
        times.into_iter().flatten().min()
    }

    fn next_expiry(&self) -> Option<(Timestamp, Key)> {
        let (since, key) = self.backlog.next_to_expire()?;
        Some((since + seconds(self.settings().retention_seconds), key))
    }

    pub(crate) fn next_wakeup(&self) -> Option<Timestamp> {
        let times = [
            self.is_behind.then(Timestamp::default),
            self.backlog.next_to_appear().map(|(at, _)| at),
            self.next_expiry().map(|(at, _)| at),
            // Nobody waits for an id to be forgotten, so those wake-ups are gathered by the second.
            self.next_forgetting().map(Timestamp::up_to_whole_second),
            self.next_move_at(),
        ];
        times.into_iter().flatten().min()
    }

    pub(crate) fn redefine(&mut self, definition: Definition, now: Timestamp) {
        let delay_changed = definition.settings.delay_seconds != self.settings().delay_seconds;
        self.definition_footprint = definition.footprint();
        self.definition = Arc::new(definition);
        self.record_definition();
        if delay_changed && self.is_fifo() {
            self.to_delay = 0..self.next_key;
        }
        self.advance(now);
    }

    /// A FIFO queue's delay applies to the messages that it already holds.
    fn delay_afresh(&mut self, now: Timestamp, work: &mut WorkLimit) {
        while !self.to_delay.is_empty() && !work.is_spent() {
            let next = self.backlog.starting_at(self.to_delay.start).next();
            let Some((key, message)) = next.filter(|(key, _)| self.to_delay.contains(key)) else {
                self.to_delay = 0..0;
                return;
            };
            let Message { arrived_at, progress, .. } = *message;
            let until = arrived_at + seconds(self.settings().delay_seconds);
            let is_recent = arrived_at + seconds(MAX_DELAY_SECONDS) > now;
            if progress.receive_count == 0 && is_recent && progress.visible_at != until {
                self.backlog.update(key, now, |progress| progress.delay(until, now));
            }
            self.to_delay.start = key + 1;
            work.step();
        }
    }

    /// Gives what it held, which can take long to drop.
    pub(crate) fn purge(&mut self, now: Timestamp) -> impl Send + use<> {
        Arc::make_mut(&mut self.definition).purged_at = Some(now);
        let (sends, attempts) = (&mut self.recent_sends, &mut self.recent_attempts);
        let held = (self.backlog.clear(), std::mem::take(sends), std::mem::take(attempts));
        self.record_definition();
        held
    }

    pub(super) fn is_fifo(&self) -> bool {
        self.definition.name.is_fifo()
    }

    pub(super) fn new_key(&mut self) -> Key {
        self.next_key += 1;
        self.next_key - 1
    }

    pub(super) fn new_id(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.rng.u128(..).to_le_bytes()).into_uuid()
    }
}

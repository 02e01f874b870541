//! How a queue hands its events to the store, and how the store gives it back what they said.

use super::event::{Event, Events};
use super::state::Queue;
use crate::model::memo::{Memo, Remembered};
use crate::model::message::Message;
use crate::model::move_task::MoveTask;
use crate::model::quota::{MAX_DELAY_SECONDS, seconds};
use crate::model::receipt::Key;
use crate::model::time::Timestamp;

impl Queue {
    pub(crate) fn start_recording(&mut self) {
        self.backlog.events = Events(Some(Vec::new()));
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        self.backlog.events.0.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn record_definition(&mut self) {
        self.backlog.events.record(|| Event::Defined(self.definition.clone()));
    }

    /// Starts remembering, or remembers again after a restart. Memos come in the order of expiry.
    pub(crate) fn remember(&mut self, memo: Memo) {
        match &memo.of {
            Remembered::Send(it) => self.recent_sends.insert(memo.id, *it, memo.expires_at),
            Remembered::Attempt(it) => {
                self.recent_attempts.insert(memo.id, it.clone(), memo.expires_at);
            }
        }
        self.backlog.events.record(|| Event::Remembered(memo));
    }

    /// All that it remembers.
    pub(crate) fn memos(&self) -> impl Iterator<Item = Memo> {
        let sends = self.recent_sends.iter().map(|(id, at, it)| (id, at, Remembered::Send(*it)));
        let attempts = self
            .recent_attempts
            .iter()
            .map(|(id, at, it)| (id, at, Remembered::Attempt(it.clone())));
        sends.chain(attempts).map(|(&id, expires_at, of)| Memo { expires_at, id, of })
    }

    pub(crate) fn next_key(&self) -> Key {
        self.next_key
    }

    /// Puts back a stored message. They come in key order.
    pub(crate) fn restore_message(&mut self, key: Key, message: Message) {
        let arrived_at = message.arrived_at;
        self.backlog.insert(key, message, arrived_at);
    }

    /// Puts back the stored counters. A running task does not make up for the time it was down.
    pub(crate) fn resume(&mut self, next_key: Key, tasks: Vec<MoveTask>, now: Timestamp) {
        self.next_key = next_key;
        // A crash may have cut short the work of a new delay.
        if self.is_fifo() && self.definition.modified_at + seconds(MAX_DELAY_SECONDS) > now {
            self.to_delay = 0..next_key;
        }
        self.move_tasks = tasks;
        self.move_tasks.iter_mut().for_each(|task| task.pace_from(now));
    }
}

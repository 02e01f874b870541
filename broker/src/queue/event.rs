//! What a queue tells the store, and how the store gives it back.

use serde::{Deserialize, Serialize};

use super::message::{Message, Progress};
use super::receive::Attempt;
use super::{Accepted, Definition, Fingerprint, MoveTask, Queue};
use crate::clock::Timestamp;
use crate::model::receipt::Key;

/// One change. What follows from the time alone, such as the end of a delay, is no event.
#[derive(Debug)]
pub(crate) enum Event {
    Defined(Box<Definition>),
    Stored(Key, Message),
    Progressed(Key, Progress),
    Removed(Key),
    Remembered(Memo),
    /// Every memo that expires by this time is gone.
    Forgot(Timestamp),
    TasksChanged(Vec<MoveTask>),
    Purged,
    /// With the time until which the name stays taken.
    Deleted(Option<Timestamp>),
}

/// Something that a FIFO queue remembers for five minutes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Memo {
    pub(crate) expires_at: Timestamp,
    pub(super) id: Fingerprint,
    pub(super) of: Remembered,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Remembered {
    Send(Accepted),
    Attempt(Attempt),
}

/// The events that the driver has not fetched yet. With no store, none is even made.
#[derive(Debug, Default)]
pub(super) struct Events(Option<Vec<Event>>);

impl Events {
    pub(super) fn record(&mut self, event: impl FnOnce() -> Event) {
        if let Some(events) = &mut self.0 {
            events.push(event());
        }
    }
}

impl Queue {
    pub(crate) fn start_recording(&mut self) {
        self.backlog.events = Events(Some(Vec::new()));
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        self.backlog.events.0.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn record_definition(&mut self) {
        self.backlog.events.record(|| Event::Defined(Box::new(self.definition.clone())));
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

    /// Puts back a stored message. They come in key order.
    pub(crate) fn restore_message(&mut self, key: Key, message: Message) {
        let arrived_at = message.arrived_at;
        self.backlog.insert(key, message, arrived_at);
    }

    /// Puts back the stored counters. A running task does not make up for the time it was down.
    pub(crate) fn resume(&mut self, next_key: Key, tasks: Vec<MoveTask>, now: Timestamp) {
        self.next_key = next_key;
        self.move_tasks = tasks;
        self.move_tasks.iter_mut().for_each(|task| task.pace_from(now));
    }
}

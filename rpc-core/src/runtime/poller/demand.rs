//! How many polls a queue needs, and how many messages each should ask for. Pure.
//!
//! A full receive is no guide: on a short queue SQS gives 1 to 3 messages, however many wait. What
//! shows a lack of polls is a message that had to wait for one.

use std::time::Duration;

use crate::protocol::{MAX_BATCH_ENTRIES, ReceivedMessage, received_size};

/// At 40 ms a request and two messages a receive, this many polls carry 6,400 messages a second.
/// Past that the queue grows deep, and its receives come back full.
const MAX_POLLS: f64 = 128.0;
/// What a poll that was early takes off the number of polls, while a late one adds 1. So polls
/// double with each round trip in a burst, and then settle where one in nine is late.
const DECAY: f64 = 1.0 / 8.0;
/// The weight of the latest receive in the mean of their sizes.
const WEIGHT: f64 = 1.0 / 8.0;
/// A poll asks for this much more than the mean, which is how it finds out that there is more.
const HEADROOM: f64 = 1.4;

#[derive(Debug)]
pub(super) struct Demand {
    polls: f64,
    mean_size: f64,
    /// What a message is expected to take. It rises at once, and falls slowly.
    message_bytes: usize,
}

/// Whether messages were waiting when a poll reached the queue: it was answered about as soon as
/// any request, or what it brought had been there for a good part of the time that it took.
pub(super) fn was_late(messages: &[ReceivedMessage], took: Duration, round_trip: Duration) -> bool {
    let has_waited = |message: &ReceivedMessage| {
        let age = message.first_received_at.zip(message.sent_at);
        age.and_then(|(received, sent)| received.duration_since(sent).ok()) > Some(took / 4)
    };
    took < round_trip * 5 / 4 || messages.iter().any(has_waited)
}

#[expect(clippy::cast_possible_truncation, reason = "both numbers are small")]
impl Demand {
    pub(super) fn new() -> Self {
        Self { polls: 1.0, mean_size: MAX_BATCH_ENTRIES as f64, message_bytes: 0 }
    }

    pub(super) fn polls(&self) -> usize {
        self.polls as usize
    }

    /// The fewest messages that are worth asking for, beside polls that are open.
    pub(super) fn size(&self) -> usize {
        (self.mean_size * HEADROOM).ceil() as usize
    }

    pub(super) fn message_bytes(&self) -> usize {
        self.message_bytes
    }

    pub(super) fn note_bytes(&mut self, messages: &[ReceivedMessage]) {
        let bytes = messages.iter().map(received_size).sum::<usize>() / messages.len().max(1);
        self.message_bytes = bytes.max(self.message_bytes - self.message_bytes / 8);
    }

    /// Takes note of a poll that `brought` some of the messages that it `asked` for.
    pub(super) fn served(&mut self, asked: usize, brought: usize, was_late: bool) {
        self.polls = (self.polls + if was_late { 1.0 } else { -DECAY }).clamp(1.0, MAX_POLLS);
        let size = brought as f64;
        // One that got all that it asked for does not show that receives are small.
        if brought < asked || size > self.mean_size {
            self.mean_size += (size - self.mean_size) * WEIGHT;
        }
    }

    /// Takes note of a poll that ended with nothing. Only the last of them is replaced.
    pub(super) fn idle(&mut self, still_open: usize) {
        self.polls = self.polls.min(still_open as f64).max(1.0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_poll_was_late_if_it_was_prompt_or_its_message_old() {
        let millis = Duration::from_millis;
        let late = |age, took| {
            let (sent_at, first_received_at) = (Some(UNIX_EPOCH), Some(UNIX_EPOCH + millis(age)));
            let message = ReceivedMessage { sent_at, first_received_at, ..Default::default() };
            was_late(&[message], millis(took), millis(40))
        };
        assert!(late(0, 41) && late(300, 400));
        assert!(!late(0, 80) && !late(15, 5000));
    }

    #[test]
    fn polls_follow_the_size_of_receives_down_and_up_again() {
        let mut demand = Demand::new();
        for brought in [1, 2, 3].repeat(20) {
            demand.served(demand.size().min(10), brought, true);
        }
        assert_eq!((demand.polls(), demand.size()), (61, 3));
        for _ in 0..30 {
            demand.served(demand.size().min(10), demand.size().min(10), true);
        }
        assert!(demand.size() >= 10);
        demand.idle(0);
        assert_eq!(demand.polls(), 1);
    }
}

//! Remembers requests, so that one that is delivered twice runs once.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::outcome::Outcome;

/// A keyed 128-bit hash of reply address and id. Senders choose those, at any length, so keeping
/// them whole would leave the memory without a bound.
type Key = (u64, u64);

/// How many requests' failed runs are counted. One that is forgotten gets its attempts again.
const MAX_FAILING: usize = 100_000;

/// Requests that are running, and the latest `capacity` that must not run again.
#[derive(Debug)]
pub(crate) struct Duplicates {
    hashers: [RandomState; 2],
    capacity: usize,
    table: Mutex<Table>,
}

#[derive(Debug, Default)]
struct Table {
    /// The keys are hashes that no sender can steer, so a fast hasher is safe.
    requests: HashMap<Key, State, foldhash::fast::RandomState>,
    /// The keys of ended requests, oldest first.
    ended: VecDeque<Key>,
    /// How often each request has failed here with a retryable error.
    failures: HashMap<Key, u32, foldhash::fast::RandomState>,
    /// The keys of those, oldest first.
    failing: VecDeque<Key>,
}

#[derive(Debug)]
enum State {
    /// With the duplicates that wait for it, each of which holds a handler slot.
    Running(Vec<oneshot::Sender<Outcome>>),
    /// With the time at which its message was sent.
    Ended(Outcome, Option<SystemTime>),
}

/// What is known of a request that has just been delivered.
#[derive(Debug)]
pub(crate) enum Seen<'a> {
    First(Claim<'a>),
    Running(oneshot::Receiver<Outcome>),
    Ended(Outcome),
}

/// The right to run a request. Dropping it without an outcome counts as an interruption.
#[derive(Debug)]
pub(crate) struct Claim<'a> {
    duplicates: &'a Duplicates,
    key: Key,
    sent_at: Option<SystemTime>,
    outcome: Outcome,
}

impl Duplicates {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { hashers: Default::default(), capacity, table: Mutex::default() }
    }

    pub(crate) fn look_up(
        &self,
        reply_address: Option<&str>,
        id: &str,
        sent_at: Option<SystemTime>,
    ) -> Seen<'_> {
        let key = self.hashers.each_ref().map(|hasher| hasher.hash_one((reply_address, id))).into();
        let mut table = self.table.lock();
        match table.requests.get_mut(&key) {
            Some(State::Running(waiting)) => {
                let (tell, told) = oneshot::channel();
                waiting.retain(|duplicate| !duplicate.is_closed());
                waiting.push(tell);
                return Seen::Running(told);
            }
            // A redrive sends it anew, and asks for another try.
            Some(&mut State::Ended(Outcome::Undeliverable, before)) if sent_at > before => {}
            Some(State::Ended(outcome, _)) => return Seen::Ended(*outcome),
            None => {}
        }
        table.requests.insert(key, State::Running(Vec::new()));
        Seen::First(Claim { duplicates: self, key, sent_at, outcome: Outcome::Interrupted })
    }

    fn end(&self, key: Key, outcome: Outcome, sent_at: Option<SystemTime>) {
        let mut table = self.table.lock();
        let was = if outcome.is_final() {
            table.ended.push_back(key);
            table.requests.insert(key, State::Ended(outcome, sent_at))
        } else {
            table.requests.remove(&key)
        };
        if table.ended.len() > self.capacity
            && let Some(oldest) = table.ended.pop_front()
            && matches!(table.requests.get(&oldest), Some(State::Ended(..)))
        {
            table.requests.remove(&oldest);
        }
        drop(table);
        if let Some(State::Running(waiting)) = was {
            for duplicate in waiting {
                let _ = duplicate.send(outcome);
            }
        }
    }
}

impl Claim<'_> {
    /// Counts a failed run, and gives how many there have been. The receive count cannot tell: it
    /// also rises with deliveries that were interrupted, or that nobody saw.
    pub(crate) fn count_failure(&self) -> u32 {
        let Table { failures, failing, .. } = &mut *self.duplicates.table.lock();
        let count = *failures.entry(self.key).and_modify(|count| *count += 1).or_insert(1);
        if count == 1 {
            failing.push_back(self.key);
        }
        if failing.len() > MAX_FAILING
            && let Some(oldest) = failing.pop_front()
        {
            failures.remove(&oldest);
        }
        count
    }

    pub(crate) fn end(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.duplicates.end(self.key, self.outcome, self.sent_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim<'a>(duplicates: &'a Duplicates, id: &str) -> Claim<'a> {
        match duplicates.look_up(None, id, None) {
            Seen::First(claim) => claim,
            other => panic!("{id} is known: {other:?}"),
        }
    }

    #[test]
    fn a_duplicate_learns_how_the_running_request_ended() {
        let duplicates = Duplicates::new(1);
        let running = claim(&duplicates, "a");
        let Seen::Running(mut told) = duplicates.look_up(None, "a", None) else {
            panic!("not running")
        };
        assert!(matches!(duplicates.look_up(Some("elsewhere"), "a", None), Seen::First(_)));
        running.end(Outcome::Retrying);
        assert_eq!(told.try_recv(), Ok(Outcome::Retrying));
        claim(&duplicates, "a");
    }

    #[test]
    fn the_oldest_request_is_forgotten_first() {
        let duplicates = Duplicates::new(2);
        for id in ["a", "b", "c"] {
            claim(&duplicates, id).end(Outcome::Answered);
        }
        assert!(matches!(duplicates.look_up(None, "b", None), Seen::Ended(Outcome::Answered)));
        claim(&duplicates, "a");
    }
}

//! Remembers requests, so that one that is delivered twice runs once.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::delivery::{Answer, Event, Outcome};

/// A keyed 128-bit hash of reply address and id. Senders choose those, at any length, so keeping
/// them whole would leave the memory without a bound.
type Key = (u64, u64);

/// How many requests' failed runs are counted. One that is forgotten gets its attempts again.
const MAX_FAILING: usize = 100_000;

/// Requests that are running, and the latest `capacity` that must not run again.
#[derive(Debug)]
pub(crate) struct Duplicates {
    hashers: [RandomState; 2],
    tables: Mutex<Tables>,
}

/// The keys are hashes that no sender can steer, so a fast hasher is safe.
type FastHasher = foldhash::fast::RandomState;

#[derive(Debug)]
struct Tables {
    /// With the duplicates that wait for it, each of which holds a handler slot.
    running: HashMap<Key, Vec<oneshot::Sender<Outcome>>, FastHasher>,
    /// With the time at which its message was sent.
    ended: LruCache<Key, (Outcome, Option<SystemTime>), FastHasher>,
    /// How often each request has failed here with a retryable error.
    failures: LruCache<Key, u32, FastHasher>,
}

/// What is known of a request that has just been delivered.
#[derive(Debug)]
pub(crate) enum Seen<'a> {
    First(FirstCopy<'a>),
    Running(oneshot::Receiver<Outcome>),
    Ended(Outcome),
}

/// The right to run a request. Dropping it without an outcome counts as an interruption.
#[derive(Debug)]
pub(crate) struct FirstCopy<'a> {
    duplicates: &'a Duplicates,
    key: Key,
    sent_at: Option<SystemTime>,
    outcome: Outcome,
}

impl Duplicates {
    pub(crate) fn new(capacity: usize) -> Self {
        let tables = Tables {
            running: HashMap::default(),
            ended: LruCache::with_hasher(capacity, FastHasher::default()),
            failures: LruCache::with_hasher(MAX_FAILING, FastHasher::default()),
        };
        Self { hashers: Default::default(), tables: Mutex::new(tables) }
    }

    pub(crate) fn look_up(
        &self,
        reply_address: Option<&str>,
        id: &str,
        sent_at: Option<SystemTime>,
    ) -> Seen<'_> {
        let key = self.hashers.each_ref().map(|hasher| hasher.hash_one((reply_address, id))).into();
        let mut tables = self.tables.lock();
        if let Some(waiting) = tables.running.get_mut(&key) {
            let (tell, told) = oneshot::channel();
            waiting.retain(|duplicate| !duplicate.is_closed());
            waiting.push(tell);
            return Seen::Running(told);
        }
        match tables.ended.peek(&key) {
            // A redrive sends it anew, and asks for another try.
            Some(&(Outcome::Undeliverable, before)) if sent_at > before => {
                _ = tables.ended.remove(&key)
            }
            Some(&(outcome, _)) => return Seen::Ended(outcome),
            None => {}
        }
        tables.running.insert(key, Vec::new());
        Seen::First(FirstCopy { duplicates: self, key, sent_at, outcome: Outcome::Interrupted })
    }
}

impl FirstCopy<'_> {
    /// If `event` is a retryable error, counts it, and gives how many there have been. The receive
    /// count cannot tell: it also rises with deliveries that were interrupted, or that nobody saw.
    pub(crate) fn count_failures(&self, event: &Event) -> u32 {
        let Event::Ran(Answer { retryable: true, .. }) = event else { return 0 };
        let failures = &mut self.duplicates.tables.lock().failures;
        let count = failures.get(&self.key).map_or(1, |count| count + 1);
        failures.insert(self.key, count);
        count
    }

    pub(crate) fn end(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for FirstCopy<'_> {
    fn drop(&mut self) {
        let mut tables = self.duplicates.tables.lock();
        if self.outcome.is_final() {
            tables.ended.insert(self.key, (self.outcome, self.sent_at));
        }
        for duplicate in tables.running.remove(&self.key).into_iter().flatten() {
            let _ = duplicate.send(self.outcome);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first<'a>(duplicates: &'a Duplicates, id: &str) -> FirstCopy<'a> {
        match duplicates.look_up(None, id, None) {
            Seen::First(first) => first,
            other => panic!("{id} is known: {other:?}"),
        }
    }

    #[test]
    fn a_duplicate_learns_how_the_running_request_ended() {
        let duplicates = Duplicates::new(1);
        let running = first(&duplicates, "a");
        let Seen::Running(mut told) = duplicates.look_up(None, "a", None) else {
            panic!("not running")
        };
        assert!(matches!(duplicates.look_up(Some("elsewhere"), "a", None), Seen::First(_)));
        running.end(Outcome::Retrying);
        assert_eq!(told.try_recv(), Ok(Outcome::Retrying));
        first(&duplicates, "a");
    }

    #[test]
    fn the_oldest_request_is_forgotten_first() {
        let duplicates = Duplicates::new(2);
        for id in ["a", "b", "c"] {
            first(&duplicates, id).end(Outcome::Answered);
        }
        assert!(matches!(duplicates.look_up(None, "b", None), Seen::Ended(Outcome::Answered)));
        first(&duplicates, "a");
    }
}

//! The entries bound for one queue, and when they may leave. Pure: time is an argument.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::Entry;
use crate::internal::limits::{MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES};

const MAX_REQUESTS_IN_FLIGHT: usize = 64;
/// The longest that a partial batch waits behind requests in flight, which may be hanging.
const MAX_WAIT_BEHIND_OTHERS: Duration = Duration::from_millis(10);

pub(super) struct Queued<E> {
    pub(super) entry: E,
    pub(super) attempts: u32,
    since: Instant,
}

pub(super) struct Lane<E> {
    ready: VecDeque<Queued<E>>,
    /// For each group with an entry under way, the entries behind it.
    held: BTreeMap<String, VecDeque<Queued<E>>>,
    requests_in_flight: usize,
}

impl<E: Entry> Lane<E> {
    pub(super) fn new() -> Self {
        Self { ready: VecDeque::new(), held: BTreeMap::new(), requests_in_flight: 0 }
    }

    pub(super) fn push(&mut self, entry: E, now: Instant) {
        let queued = Queued { entry, attempts: 0, since: now };
        if let Some(group) = queued.entry.group() {
            if let Some(behind) = self.held.get_mut(group) {
                return behind.push_back(queued);
            }
            self.held.insert(group.to_owned(), VecDeque::new());
        }
        self.ready.push_back(queued);
    }

    /// Takes back an entry for another attempt. It is still the head of its group.
    pub(super) fn retry(&mut self, queued: Queued<E>) {
        self.ready.push_front(queued);
    }

    /// Notes the end of a request, and of the entries that headed `finished_groups`.
    pub(super) fn request_ended(&mut self, finished_groups: Vec<String>) {
        self.requests_in_flight -= 1;
        for group in finished_groups {
            match self.held.get_mut(&group).and_then(VecDeque::pop_front) {
                Some(next) => self.ready.push_back(next),
                None => drop(self.held.remove(&group)),
            }
        }
    }

    /// When what is ready should leave even as a partial batch; `None` if nothing can leave.
    pub(super) fn due_at(&self, linger: Option<Duration>) -> Option<Instant> {
        let oldest = self.ready.front().filter(|_| self.has_room())?.since;
        Some(match linger {
            Some(linger) => oldest + linger,
            None if self.requests_in_flight == 0 => oldest,
            None => oldest + MAX_WAIT_BEHIND_OTHERS,
        })
    }

    /// Takes the next batch if it is full, or in any case with `partial`.
    pub(super) fn take_batch(&mut self, partial: bool) -> Option<Vec<Queued<E>>> {
        if self.ready.is_empty() || !self.has_room() {
            return None;
        }
        let mut bytes = 0;
        let fits = |queued: &&Queued<E>| {
            bytes += queued.entry.size();
            bytes <= MAX_MESSAGE_BYTES
        };
        // An entry that is too large even alone goes alone, for SQS to refuse.
        let count = self.ready.iter().take(MAX_BATCH_ENTRIES).take_while(fits).count().max(1);
        let full = count == MAX_BATCH_ENTRIES || count < self.ready.len();
        (full || partial).then(|| {
            self.requests_in_flight += 1;
            self.ready.drain(..count).collect()
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.held.is_empty() && self.requests_in_flight == 0
    }

    fn has_room(&self) -> bool {
        self.requests_in_flight < MAX_REQUESTS_IN_FLIGHT
    }
}

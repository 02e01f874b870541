//! Decides when each of a broker's [`Faults`] strikes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use super::settings::Faults;
use crate::clock::Clock;
use crate::model::counts::Counts;
use crate::model::definition::Definition;
use crate::model::expiring::Expiring;
use crate::model::message::Accepted;
use crate::model::name::QueueName;
use crate::model::receipt::{Key, QueueId};
use crate::model::time::{Timestamp, millis};

const MOST_PLACES_BEHIND: u64 = 16;
/// A fault that has to remember this many queues spares further ones.
const MAX_REMEMBERED_QUEUES: usize = 10_000;

/// Requests that share one of SQS's rate limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Quota {
    Tag,
    Untag,
    ListTags,
    FifoSend(QueueId),
    FifoReceive(QueueId),
    FifoDelete(QueueId),
}

impl Quota {
    fn per_second(self) -> u32 {
        match self {
            Self::Tag | Self::Untag | Self::ListTags => 30,
            Self::FifoSend(_) | Self::FifoReceive(_) | Self::FifoDelete(_) => 300,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Injector {
    /// Keeps the lock off the path of a broker with no faults.
    has_faults: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    faults: Faults,
    rng: Rng,
    clock: Clock,
    started: Instant,
    new_queues: Expiring<QueueName, ()>,
    deleted_queues: Expiring<QueueName, Arc<Definition>>,
    counts: Expiring<QueueId, Counts>,
    /// The current second, and its requests.
    rates: (u64, BTreeMap<Quota, u32>),
}

impl State {
    fn new(faults: Faults, rng: Rng, clock: Clock) -> Self {
        Self {
            faults,
            rng,
            clock,
            started: Instant::now(),
            new_queues: Expiring::default(),
            deleted_queues: Expiring::default(),
            counts: Expiring::default(),
            rates: Default::default(),
        }
    }

    /// Forgets what is due, and gives the time. It runs even while a manual clock stands, or a new
    /// queue would be missing for ever.
    fn advance(&mut self) -> Timestamp {
        let now = Timestamp::default() + self.started.elapsed() + self.clock.skipped();
        self.new_queues.expire(now);
        self.deleted_queues.expire(now);
        self.counts.expire(now);
        now
    }

    fn strikes(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }
}

impl Injector {
    pub(crate) fn new(faults: Faults, rng: Rng, clock: Clock) -> Self {
        let has_faults = AtomicBool::new(faults != Faults::new());
        Self { has_faults, state: Mutex::new(State::new(faults, rng, clock)) }
    }

    /// Replaces the faults, and ends what the old ones began.
    pub(crate) fn set(&self, faults: Faults) {
        let mut state = self.state.lock();
        self.has_faults.store(faults != Faults::new(), Ordering::Relaxed);
        *state = State::new(faults, state.rng.clone(), state.clock.clone());
    }

    fn with<T: Default>(&self, decide: impl FnOnce(&mut State) -> T) -> T {
        if !self.has_faults.load(Ordering::Relaxed) {
            return T::default();
        }
        decide(&mut self.state.lock())
    }

    pub(crate) fn strikes(&self, chance: fn(&Faults) -> f64) -> bool {
        self.with(|state| state.strikes(chance(&state.faults)))
    }

    pub(crate) fn places_behind(&self) -> u64 {
        self.with(|state| match state.strikes(state.faults.reordering) {
            true => state.rng.u64(2..=MOST_PLACES_BEHIND + 1),
            false => 0,
        })
    }

    pub(crate) fn latency(&self) -> Duration {
        self.with(|state| {
            let (least, most) = state.faults.latency;
            Duration::from_millis(state.rng.u64(millis(least)..=millis(most.max(least))))
        })
    }

    pub(crate) fn polls_linger(&self) -> bool {
        self.with(|state| state.faults.lingering_polls)
    }

    pub(crate) fn hides_hints(&self) -> bool {
        self.with(|state| state.faults.hides_hints)
    }

    /// Whether a receive that is dropped may still take messages.
    pub(crate) fn can_strand_messages(&self) -> bool {
        self.with(|State { faults, .. }| {
            faults.lingering_polls || faults.latency != Default::default()
        })
    }

    pub(crate) fn clock_skew(&self) -> Duration {
        self.with(|state| state.faults.clock_skew)
    }

    /// The most that this receive may take from a short queue, if it is to be a partial one.
    pub(crate) fn partial_receive(&self) -> Option<usize> {
        self.with(|state| {
            state.strikes(state.faults.partial_receives).then(|| state.rng.usize(1..=3))
        })
    }

    pub(crate) fn hide_new_queue(&self, queue: &QueueName) {
        self.with(|state| {
            let until = state.advance() + state.faults.new_queue_delay;
            if state.new_queues.len() < MAX_REMEMBERED_QUEUES {
                state.new_queues.insert(queue.clone(), (), until);
            }
        });
    }

    pub(crate) fn hides(&self, queue: &QueueName) -> bool {
        self.with(|state| {
            state.advance();
            state.new_queues.get(queue).is_some()
        })
    }

    pub(crate) fn keep_taking_sends(&self, queue: &Arc<Definition>) {
        self.with(|state| {
            let until = state.advance() + state.faults.deleted_queue_delay;
            if state.deleted_queues.len() < MAX_REMEMBERED_QUEUES {
                state.deleted_queues.insert(queue.name.clone(), queue.clone(), until);
            }
        });
    }

    /// A deleted queue that still takes sends.
    pub(crate) fn deleted_queue(&self, name: &QueueName) -> Option<Arc<Definition>> {
        self.with(|state| {
            state.advance();
            state.deleted_queues.get(name).cloned()
        })
    }

    /// What the sender of a message to such a queue is told.
    pub(crate) fn pretend_to_accept(&self, key: Key) -> Accepted {
        let id: Uuid = self.with(|state| {
            uuid::Builder::from_random_bytes(state.rng.u128(..).to_le_bytes()).into_uuid()
        });
        Accepted { id, key }
    }

    /// The counts to show of a queue that has `exact`.
    pub(crate) fn counts(&self, queue: QueueId, exact: Counts) -> Counts {
        let stale = self.with(|state| {
            let until = state.advance() + state.faults.count_lag;
            let stale = state.counts.get(&queue).copied();
            if stale.is_none() && state.counts.len() < MAX_REMEMBERED_QUEUES {
                state.counts.insert(queue, exact, until);
            }
            stale
        });
        stale.unwrap_or(exact)
    }

    /// Counts a request, and says whether it is one too many for this second.
    pub(crate) fn exceeds(&self, quota: Quota) -> bool {
        self.with(|state| {
            let second = state.advance().whole_seconds();
            if state.rates.0 != second {
                state.rates = (second, BTreeMap::new());
            }
            let requests = state.rates.1.entry(quota).or_default();
            *requests += u32::from(state.faults.rate_limits);
            *requests > quota.per_second()
        })
    }
}

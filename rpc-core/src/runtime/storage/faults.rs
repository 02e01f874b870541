//! What a store has lately failed at, so that all who use it back off together.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::protocol::RESULTS;
use crate::store::StoreError;

/// After so many failures in a row, they are no accident.
const LASTING: u32 = 5;
/// An operation that keeps being refused is tried this often, and otherwise fails unasked.
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(1);
/// A fault that nothing has met again for so long may be over.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// An operation and a part of the store, since rights are given for each apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Access(pub(super) &'static str, Option<&'static str>);

impl Access {
    pub(super) fn new(operation: &'static str, key: &str) -> Self {
        let parts = ["records/idempotency/", "records/jobs/", RESULTS, "payloads/"];
        Self(operation, parts.into_iter().find(|part| key.starts_with(part)))
    }
}

#[derive(Debug, Default)]
pub(super) struct Faults {
    latest: Mutex<BTreeMap<Access, Fault>>,
    /// Since anything was last mended.
    retries: AtomicU32,
    /// Told when something that had failed succeeds.
    pub(super) mended: Notify,
}

#[derive(Debug)]
struct Fault {
    error: StoreError,
    at: Instant,
    in_a_row: u32,
}

impl Fault {
    fn would_come_again(&self) -> bool {
        let is_fresh = self.at.elapsed() < RETRY_REFUSED_AFTER;
        !self.error.is_transient() && self.in_a_row >= LASTING && is_fresh
    }
}

impl Faults {
    /// Fails with the refusal that `access` is sure to meet.
    pub(super) fn check(&self, access: Access) -> Result<(), StoreError> {
        match self.latest.lock().get(&access) {
            Some(fault) if fault.would_come_again() => Err(fault.error.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn note<T>(&self, access: Access, result: &Result<T, StoreError>) {
        let mut latest = self.latest.lock();
        match (latest.remove(&access), result) {
            (before, Err(error)) => {
                let in_a_row = before.map_or(1, |fault| fault.in_a_row.saturating_add(1));
                latest.insert(access, Fault { error: error.clone(), at: Instant::now(), in_a_row });
            }
            (Some(_), Ok(_)) => {
                self.retries.store(0, Relaxed);
                self.mended.notify_waiters();
            }
            (None, Ok(_)) => {}
        }
    }

    /// Gives the number of this one.
    pub(super) fn count_retry(&self) -> u32 {
        self.retries.fetch_add(1, Relaxed).saturating_add(1)
    }

    /// Whether anything has failed in passing, and not succeeded since.
    pub(super) fn is_failing(&self) -> bool {
        let is_passing = |it: &Fault| it.error.is_transient() && it.at.elapsed() < FORGOTTEN_AFTER;
        self.latest.lock().values().any(is_passing)
    }

    /// A refusal, or a failure that lasts.
    pub(super) fn worst(&self) -> Option<StoreError> {
        let latest = self.latest.lock();
        let mut recent = latest.values().filter(|fault| fault.at.elapsed() < FORGOTTEN_AFTER);
        let is_bad = |fault: &&Fault| !fault.error.is_transient() || fault.in_a_row >= LASTING;
        recent.find(is_bad).map(|fault| fault.error.clone())
    }
}

//! Counts of requests and errors, and the depth of each queue.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::Engine;
use crate::actions::ActionName;
use crate::clock::Timestamp;
use crate::error::Error;
use crate::model::name::QueueName;
use crate::queue::{Counts, Queue};

#[derive(Debug, Default)]
pub(crate) struct Stats {
    requests: [AtomicU64; ActionName::ALL.len()],
    errors: Mutex<BTreeMap<&'static str, u64>>,
}

impl Stats {
    pub(crate) fn count_request(&self, action: ActionName) {
        self.requests[action as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn requests(&self, action: ActionName) -> u64 {
        self.requests[action as usize].load(Ordering::Relaxed)
    }

    pub(crate) fn count_error(&self, error: &Error) {
        *self.errors.lock().entry(error.code.wire().legacy).or_default() += 1;
    }

    pub(crate) fn errors(&self) -> Vec<(&'static str, u64)> {
        self.errors.lock().clone().into_iter().collect()
    }
}

pub(crate) struct Summary {
    pub(crate) name: QueueName,
    pub(crate) counts: Counts,
    /// As in CloudWatch, a dead letter's age counts from its move.
    pub(crate) oldest_age: Option<Duration>,
}

impl Summary {
    pub(crate) fn of(queue: &Queue, now: Timestamp) -> Self {
        Self {
            name: queue.definition().name.clone(),
            counts: queue.counts(),
            oldest_age: queue.peek(0).next().map(|(_, oldest)| now.since(oldest.arrived_at)),
        }
    }
}

impl Engine {
    /// Every queue, in name order.
    pub(crate) fn summaries(&self) -> Vec<Summary> {
        let queues = self.list("", "", usize::MAX).into_iter();
        queues
            .filter_map(|live| self.with(&live, |queue, now| Summary::of(queue, now)).ok())
            .collect()
    }
}

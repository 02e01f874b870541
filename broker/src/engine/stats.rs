//! Counts of requests.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::actions::ActionName;

#[derive(Debug, Default)]
pub(crate) struct Stats {
    requests: [AtomicU64; ActionName::ALL.len()],
}

impl Stats {
    pub(crate) fn count_request(&self, action: ActionName) {
        self.requests[action as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn requests(&self, action: ActionName) -> u64 {
        self.requests[action as usize].load(Ordering::Relaxed)
    }
}

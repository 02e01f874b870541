//! The memory that has been freed among the messages, and when it is worth repacking them.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::limits::Budget;

const LEAST_WORTH_IT: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct Holes {
    /// At most: new messages of the same sizes fill them again.
    bytes: AtomicUsize,
    grown: Notify,
}

impl Holes {
    pub(super) fn add(&self, bytes: usize, memory: &Budget) {
        if bytes > 0 && self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes >= tolerated(memory)
        {
            self.grown.notify_one();
        }
    }

    /// Waits until there are too many, and counts afresh from then.
    pub(super) async fn too_many(&self, memory: &Budget) {
        while self.bytes.load(Ordering::Relaxed) < tolerated(memory) {
            self.grown.notified().await;
        }
        self.bytes.store(0, Ordering::Relaxed);
    }
}

/// Repacking copies all that is stored. So a message pays for one copy when it leaves, or for up to
/// four near the limit.
fn tolerated(memory: &Budget) -> usize {
    memory.used().min(memory.limit() / 4).max(LEAST_WORTH_IT)
}

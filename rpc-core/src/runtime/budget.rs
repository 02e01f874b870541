//! A bound on the bytes of large messages that a client or server holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

/// Up to this size a message is bounded well enough by its count, and costs no accounting.
const SMALL_BYTES: usize = 16 << 10;

/// Bytes are counted when they are there already, so the bound holds back only what comes next.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    freed: Notify,
}

/// Bytes that count until this is dropped.
#[derive(Debug)]
pub struct HeldBytes {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), freed: Notify::new() })
    }

    /// Counts `count` messages of this size, unless they are small.
    pub fn take(self: &Arc<Self>, count: usize, bytes_each: usize) -> Option<HeldBytes> {
        (bytes_each > SMALL_BYTES).then(|| {
            let bytes = count * bytes_each;
            self.used.fetch_add(bytes, Ordering::SeqCst);
            HeldBytes { budget: self.clone(), bytes }
        })
    }

    /// Waits until any is left, and says for how many messages of this size. Only one may wait.
    pub(super) async fn room_for(&self, bytes_each: usize) -> usize {
        loop {
            match self.limit.saturating_sub(self.used.load(Ordering::SeqCst)) {
                0 => self.freed.notified().await,
                _ if bytes_each <= SMALL_BYTES => return usize::MAX,
                left => return left.div_ceil(bytes_each),
            }
        }
    }
}

impl Drop for HeldBytes {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::SeqCst);
        self.budget.freed.notify_one();
    }
}

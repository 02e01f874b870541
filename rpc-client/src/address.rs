//! Where replies go right now.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Notify;

/// The reply queue's URL, or none while the queue is being replaced.
///
/// Not a `watch` channel: that wakes in a random order, which would reorder a FIFO group's calls.
#[derive(Debug, Default)]
pub(crate) struct Address {
    url: RwLock<Option<Arc<str>>>,
    changed: Notify,
}

impl Address {
    pub(crate) fn get(&self) -> Option<Arc<str>> {
        self.url.read().clone()
    }

    pub(crate) fn set(&self, url: Option<Arc<str>>) {
        *self.url.write() = url;
        self.changed.notify_waiters();
    }

    /// Waits until there is a URL.
    pub(crate) async fn wait(&self) -> Arc<str> {
        loop {
            let changed = self.changed.notified();
            if let Some(url) = self.get() {
                return url;
            }
            changed.await;
        }
    }
}

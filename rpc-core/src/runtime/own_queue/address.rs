//! Where messages go right now.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::protocol::NEW_QUEUE_DELAY;
use crate::runtime::sqs_client::SqsClient;

/// The queue's URL, or none while the queue is being replaced.
///
/// Not a `watch` channel: that wakes in a random order, which would reorder a FIFO group's calls.
#[derive(Debug)]
pub struct CurrentUrl {
    sqs: Arc<SqsClient>,
    current: RwLock<Option<Current>>,
    changed: Notify,
    /// Told by whoever finds that the heartbeat has lapsed.
    pub(super) lapsed: Notify,
}

#[derive(Debug)]
struct Current {
    url: Arc<str>,
    new_until: Instant,
    /// On the queue's clock, until when no sweeper can take it. None for a queue of the user's.
    safe_until: Option<SystemTime>,
}

impl CurrentUrl {
    pub(super) fn new(sqs: Arc<SqsClient>) -> Self {
        let (current, changed, lapsed) = Default::default();
        Self { sqs, current, changed, lapsed }
    }

    /// The URL, and until when parts of SQS may not know of it yet.
    pub fn get(&self) -> Option<(Arc<str>, Instant)> {
        self.current.read().as_ref().map(|current| (current.url.clone(), current.new_until))
    }

    pub(super) fn set(&self, url: Arc<str>, safe_until: Option<SystemTime>) {
        let new_until = Instant::now() + NEW_QUEUE_DELAY;
        *self.current.write() = Some(Current { url, new_until, safe_until });
        self.changed.notify_waiters();
    }

    pub(super) fn clear(&self) {
        *self.current.write() = None;
    }

    /// Takes note of a heartbeat, unless that came too late to be sure of.
    pub(super) fn extend(&self, safe_until: SystemTime) {
        if let Some(current) = self.current.write().as_mut().filter(|it| self.is_safe(it)) {
            current.safe_until = Some(safe_until);
        }
        self.changed.notify_waiters();
    }

    pub(super) fn has_lapsed(&self) -> bool {
        self.current.read().as_ref().is_some_and(|current| !self.is_safe(current))
    }

    fn is_safe(&self, current: &Current) -> bool {
        current.safe_until.is_none_or(|until| self.sqs.now() < until)
    }

    /// Waits for a URL that cannot have been swept. SQS accepts messages for a deleted queue for a
    /// minute, so nothing else would show that.
    pub async fn wait(&self) -> Arc<str> {
        self.wait_and(|_| ()).await
    }

    /// The same, and shows the URL to `note` before the queue can be reported lost.
    pub async fn wait_and(&self, note: impl FnOnce(&Arc<str>)) -> Arc<str> {
        loop {
            let changed = self.changed.notified();
            match &*self.current.read() {
                Some(current) if self.is_safe(current) => {
                    note(&current.url);
                    return current.url.clone();
                }
                Some(_) => self.lapsed.notify_one(),
                None => {}
            }
            changed.await;
        }
    }
}

//! Deletes received messages and changes their visibility, in batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::Instant;

use super::payload::Payload;
use super::{Attempt, Batcher, Entry, Link, LogLimit, Next, is_fifo, is_transient};
use crate::{BatchResult, TransportError, TransportErrorKind};

/// No caller waits for these requests, so they can wait to fill a batch.
const LINGER: Duration = Duration::from_millis(50);
/// Giving up on a delete or release only means that the message comes back in its own time.
const MAX_ATTEMPTS: u32 = 5;
/// Deletes and releases beyond this many are given up at once.
const MAX_BACKLOG: usize = 100_000;

/// Acts on receipt handles in the background.
#[derive(Debug)]
pub struct Receipts {
    deletes: Batcher<Delete>,
    changes: Batcher<Change>,
    backlog: Arc<Semaphore>,
    given_up: Arc<GivenUp>,
}

impl Receipts {
    /// For the messages of `queue` and of any queue of the same type.
    pub fn new(link: &Arc<Link>, queue: &str) -> Self {
        // On a FIFO queue the rest of the group is waiting for the delete.
        let linger = (!is_fifo(queue)).then_some(LINGER);
        Self {
            deletes: Batcher::new(link.clone(), linger),
            changes: Batcher::new(link.clone(), Some(LINGER)),
            backlog: Arc::new(Semaphore::new(MAX_BACKLOG)),
            given_up: Arc::default(),
        }
    }

    /// Deletes a message, and its `payload` once SQS has confirmed that.
    pub fn delete(&self, queue: &Arc<str>, handle: String, payload: Option<Box<Payload>>) {
        if let Some(place) = self.reserve() {
            self.deletes.push(queue.clone(), Delete { handle, place, payload });
        }
    }

    /// Lets a message be delivered again after `delay`. No attempt starts after `last_chance`.
    pub fn release(
        &self,
        queue: &Arc<str>,
        handle: String,
        delay: Duration,
        last_chance: Option<Instant>,
    ) {
        if let Some(place) = self.reserve() {
            let purpose = Purpose::Release { place, last_chance };
            self.changes.push(queue.clone(), Change { handle, timeout: delay, purpose });
        }
    }

    /// Hides a message for `timeout` more, and gives the time from which that surely counts.
    ///
    /// It keeps trying until SQS refuses or the future is dropped.
    pub async fn renew(
        &self,
        queue: &Arc<str>,
        handle: String,
        timeout: Duration,
    ) -> Option<Instant> {
        let (done, renewed) = oneshot::channel();
        let purpose = Purpose::Renew { began: Instant::now(), done: Some(done) };
        self.changes.push(queue.clone(), Change { handle, timeout, purpose });
        renewed.await.ok()
    }

    /// Waits until everything asked for so far is done or given up.
    pub async fn flush(&self) {
        tokio::join!(biased; self.deletes.flush(), self.changes.flush());
    }

    /// How many deletes and releases were given up.
    pub fn given_up(&self) -> u64 {
        self.given_up.count.load(Ordering::Relaxed)
    }

    fn reserve(&self) -> Option<BacklogPlace> {
        let Ok(_permit) = self.backlog.clone().try_acquire_owned() else {
            self.given_up.record(&"too many are waiting");
            return None;
        };
        Some(BacklogPlace { given_up: self.given_up.clone(), _permit })
    }
}

#[derive(Debug, Default)]
struct GivenUp {
    count: AtomicU64,
    log: LogLimit,
}

impl GivenUp {
    fn record(&self, cause: &dyn std::fmt::Display) {
        self.count.fetch_add(1, Ordering::Relaxed);
        if let Some(suppressed) = self.log.allow() {
            tracing::warn!(%cause, suppressed, "could not delete or release a message");
        }
    }
}

/// A place in the backlog of deletes and releases, which nobody waits for.
#[derive(Debug)]
struct BacklogPlace {
    given_up: Arc<GivenUp>,
    _permit: OwnedSemaphorePermit,
}

impl BacklogPlace {
    fn finish(&self, result: Result<(), TransportError>, attempt: u32) -> Next {
        match result {
            Err(error) if is_transient(&error) && attempt < MAX_ATTEMPTS => return Next::Retry,
            Err(error) if error.kind() != TransportErrorKind::QueueMissing => {
                self.given_up.record(&error);
            }
            _ => {}
        }
        Next::Done
    }
}

fn is_uncertain(error: &TransportError) -> bool {
    error.kind() == TransportErrorKind::Uncertain
}

#[derive(Debug)]
struct Delete {
    handle: String,
    place: BacklogPlace,
    payload: Option<Box<Payload>>,
}

impl Entry for Delete {
    type Wire = String;

    async fn request(link: &Link, queue: &str, batch: &[String]) -> BatchResult {
        link.attempt(link.transport().delete(queue, batch)).await
    }

    fn begin(&mut self) -> Option<String> {
        Some(self.handle.clone())
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> Next {
        if let Some(payload) = self.payload.take_if(|_| result.is_ok()) {
            payload.delete();
        }
        self.place.finish(result, attempt.number)
    }
}

#[derive(Debug)]
struct Change {
    handle: String,
    timeout: Duration,
    purpose: Purpose,
}

#[derive(Debug)]
enum Purpose {
    Release { place: BacklogPlace, last_chance: Option<Instant> },
    Renew { began: Instant, done: Option<oneshot::Sender<Instant>> },
}

impl Entry for Change {
    type Wire = (String, Duration);

    async fn request(link: &Link, queue: &str, batch: &[Self::Wire]) -> BatchResult {
        link.attempt(link.transport().change_visibility(queue, batch)).await
    }

    fn begin(&mut self) -> Option<Self::Wire> {
        match &mut self.purpose {
            Purpose::Release { last_chance: Some(last), .. } if Instant::now() >= *last => {
                return None;
            }
            Purpose::Release { .. } => {}
            Purpose::Renew { began, done } => {
                done.as_ref().filter(|done| !done.is_closed())?;
                *began = Instant::now();
            }
        }
        Some((self.handle.clone(), self.timeout))
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> Next {
        let (began, done) = match &mut self.purpose {
            // If it did take effect, a second one could undo the lease of the message's new owner.
            Purpose::Release { place, .. } if result.as_ref().is_err_and(is_uncertain) => {
                return place.finish(result, MAX_ATTEMPTS);
            }
            Purpose::Release { place, .. } => return place.finish(result, attempt.number),
            Purpose::Renew { began, done } => (*began, done),
        };
        match result {
            Ok(()) => drop(done.take().map(|done| done.send(began))),
            Err(error) if is_transient(&error) => return Next::Retry,
            // Usually the renewal lost a race with the delete. If not, the lease's end is logged.
            Err(error) => tracing::debug!(%error, "a renewal was refused"),
        }
        Next::Done
    }
}

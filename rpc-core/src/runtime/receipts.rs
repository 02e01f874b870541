//! Deletes received messages and changes their visibility, in batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::batcher::{AfterAttempt, Attempt, BatchEntry, Batcher};
use super::log_limit::LogLimit;
use super::sqs_client::SqsClient;
use super::storage::Payload;
use crate::protocol::is_fifo;
use crate::transport::{BatchResult, TransportError, TransportErrorKind};
use crate::warn_limited;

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
    backlog: Arc<Backlog>,
}

/// What is done once SQS has confirmed a delete.
#[derive(Debug, Default)]
pub struct AfterDelete {
    /// It is deleted too.
    pub payload: Option<Box<Payload>>,
    pub tell: Option<oneshot::Sender<()>>,
}

impl Receipts {
    /// For the messages of `queue` and of any queue of the same type.
    pub fn new(sqs: &Arc<SqsClient>, queue: &str) -> Self {
        Self::lingering(sqs, queue, LINGER)
    }

    /// The same with deletes that wait so long to fill a batch.
    pub(super) fn lingering(sqs: &Arc<SqsClient>, queue: &str, linger: Duration) -> Self {
        // On a FIFO queue the rest of the group is waiting for the delete.
        let linger = (!is_fifo(queue)).then_some(linger);
        Self {
            deletes: Batcher::new(sqs.clone(), linger),
            changes: Batcher::new(sqs.clone(), Some(LINGER)),
            backlog: Arc::default(),
        }
    }

    pub fn delete(&self, queue: &Arc<str>, handle: String, after: AfterDelete) {
        if let Some(place) = self.backlog.reserve() {
            self.deletes.push(queue.clone(), Delete { handle, place, after });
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
        if let Some(place) = self.backlog.reserve() {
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
    ) -> Result<Instant, TransportError> {
        let (done, renewed) = oneshot::channel();
        let purpose = Purpose::Renew { began: Instant::now(), done: Some(done) };
        self.changes.push(queue.clone(), Change { handle, timeout, purpose });
        let dropped =
            |_| TransportError::new(TransportErrorKind::Uncertain, "the renewal was dropped");
        renewed.await.map_err(dropped)?
    }

    /// Waits until everything asked for so far is done or given up.
    pub async fn flush(&self) {
        tokio::join!(biased; self.deletes.flush(), self.changes.flush());
    }

    /// How many deletes and releases were given up.
    pub fn given_up(&self) -> u64 {
        self.backlog.given_up.load(Ordering::Relaxed)
    }
}

/// The deletes and releases under way, which nobody waits for.
#[derive(Debug, Default)]
struct Backlog {
    given_up: AtomicU64,
    log: LogLimit,
}

/// The backlog is as long as there are such places.
#[derive(Debug)]
struct BacklogPlace(Arc<Backlog>);

impl Backlog {
    fn reserve(self: &Arc<Self>) -> Option<BacklogPlace> {
        if Arc::strong_count(self) > MAX_BACKLOG {
            self.give_up(&"too many are waiting");
            return None;
        }
        Some(BacklogPlace(self.clone()))
    }

    fn give_up(&self, cause: &dyn std::fmt::Display) {
        self.given_up.fetch_add(1, Ordering::Relaxed);
        warn_limited!(self.log, %cause, "could not delete or release a message");
    }
}

impl BacklogPlace {
    fn finish(&self, result: Result<(), TransportError>, attempt: u32) -> AfterAttempt {
        match result {
            Err(error) if error.is_transient() && attempt < MAX_ATTEMPTS => {
                return AfterAttempt::Retry;
            }
            Err(error) if error.kind() != TransportErrorKind::QueueMissing => {
                self.0.give_up(&error)
            }
            _ => {}
        }
        AfterAttempt::Done
    }
}

fn is_uncertain(error: &TransportError) -> bool {
    error.kind() == TransportErrorKind::Uncertain
}

#[derive(Debug)]
struct Delete {
    handle: String,
    place: BacklogPlace,
    after: AfterDelete,
}

impl BatchEntry for Delete {
    type Wire = String;

    async fn request(sqs: &SqsClient, queue: &str, batch: &[String]) -> BatchResult {
        sqs.attempt(sqs.transport().delete(queue, batch)).await
    }

    fn begin(&mut self) -> Option<String> {
        Some(self.handle.clone())
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> AfterAttempt {
        if result.is_ok() {
            let AfterDelete { payload, tell } = std::mem::take(&mut self.after);
            payload.into_iter().for_each(|payload| payload.delete());
            let _unless_dropped = tell.map(|tell| tell.send(()));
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
    Renew { began: Instant, done: Option<oneshot::Sender<Result<Instant, TransportError>>> },
}

impl BatchEntry for Change {
    type Wire = (String, Duration);

    async fn request(sqs: &SqsClient, queue: &str, batch: &[Self::Wire]) -> BatchResult {
        sqs.attempt(sqs.transport().change_visibility(queue, batch)).await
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

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> AfterAttempt {
        let (began, done) = match &mut self.purpose {
            // If it did take effect, a second one could undo the lease of the message's new owner.
            Purpose::Release { place, .. } if result.as_ref().is_err_and(is_uncertain) => {
                return place.finish(result, MAX_ATTEMPTS);
            }
            Purpose::Release { place, .. } => return place.finish(result, attempt.number),
            Purpose::Renew { began, done } => (*began, done),
        };
        if result.as_ref().is_err_and(TransportError::is_transient) {
            return AfterAttempt::Retry;
        }
        let _unless_dropped = done.take().map(|done| done.send(result.map(|()| began)));
        AfterAttempt::Done
    }
}

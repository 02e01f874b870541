//! One request's progress, shared by its caller, the sender and the reader of replies.

use std::sync::Arc;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::{Reply, TIMEOUT_BYTES, message_size, whole_seconds_in, with_timeout};
use sqs_rpc_core::runtime::{
    AfterAttempt, Attempt, BatchEntry, Payload, SqsClient, may_be_too_large,
};
use sqs_rpc_core::{BatchResult, OutgoingMessage, TransportError, TransportErrorKind};
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use crate::error::{Execution, Failure, FailureKind};

/// Ends once: the first of reply, failure and abandonment wins.
///
/// One lock covers both ending and starting a send, so after "did not run" nothing is sent.
#[derive(Debug)]
pub(crate) struct Pending {
    /// If not, it ends with an empty reply as soon as SQS accepts the request.
    pub(crate) awaits_reply: bool,
    progress: Mutex<Progress>,
    ended: Notify,
}

#[derive(Debug, Default)]
struct Progress {
    over: bool,
    ending: Option<Result<Reply, Failure>>,
    sending: bool,
    may_have_arrived: bool,
    last_error: Option<TransportError>,
    /// Where its handler can be cancelled.
    run: Option<Arc<str>>,
    reply_queue: Option<Arc<str>>,
    payload: Option<Box<Payload>>,
    /// Kept here so that the bound on calls also covers unsent requests of dropped calls.
    permit: Option<OwnedSemaphorePermit>,
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(payload) =
            self.payload.as_mut().filter(|_| self.sending || self.may_have_arrived)
        {
            payload.keep();
        }
    }
}

impl Pending {
    pub(crate) fn new(awaits_reply: bool) -> Arc<Self> {
        Arc::new(Self { awaits_reply, progress: Mutex::default(), ended: Notify::new() })
    }

    pub(crate) fn admit(&self, permit: OwnedSemaphorePermit) {
        self.progress.lock().permit = Some(permit);
    }

    /// Ends the request unless it is over, and says whether it did. A failure is completed with
    /// what is known about the request.
    pub(crate) fn end(&self, ending: Result<Reply, Failure>) -> bool {
        let mut progress = self.progress.lock();
        if std::mem::replace(&mut progress.over, true) {
            return false;
        }
        // What happens at the deadline is the server's choice.
        if !ending.as_ref().is_err_and(|failure| failure.kind() != FailureKind::TimedOut) {
            progress.run = None;
        }
        progress.ending = Some(ending.map_err(|mut failure| {
            if failure.kind() == FailureKind::TimedOut
                && progress.last_error.as_ref().is_some_and(TransportError::may_be_missing)
            {
                failure = Failure::queue_missing();
            }
            if progress.sending || progress.may_have_arrived {
                failure.execution = Execution::MayHaveRun;
            }
            failure.cause = progress.last_error.take().or(failure.cause);
            failure
        }));
        drop(progress);
        self.ended.notify_one();
        true
    }

    /// Ends it with `failure`, unless it has just ended otherwise, and gives its end.
    pub(crate) fn fail(&self, failure: Failure) -> Result<Reply, Failure> {
        self.end(Err(failure.clone()));
        self.progress.lock().ending.take().unwrap_or(Err(failure))
    }

    /// Notes where the handler can be cancelled, unless it is over, and says whether it did.
    pub(crate) fn note_run(&self, address: Arc<str>) -> bool {
        let mut progress = self.progress.lock();
        if !progress.over {
            (progress.run, progress.may_have_arrived) = (Some(address), true);
        }
        !progress.over
    }

    pub(crate) fn note_reply_queue(&self, queue: &Arc<str>) {
        self.progress.lock().reply_queue = Some(queue.clone());
    }

    /// Where its reply will come, once its request has been given an address.
    pub(crate) fn reply_queue(&self) -> Option<Arc<str>> {
        self.progress.lock().reply_queue.clone()
    }

    /// The handler that should be cancelled, now that nobody waits for it.
    pub(crate) fn take_run(&self) -> Option<Arc<str>> {
        self.progress.lock().run.take()
    }

    /// Holds the request's payload, which is deleted in the end if the request never arrives.
    pub(crate) fn hold(&self, payload: Payload) {
        self.progress.lock().payload = Some(Box::new(payload));
    }

    /// Keeps a request that has not left from leaving. Gives the handler to cancel, and a reply
    /// that nobody has taken.
    pub(crate) fn abandon(&self) -> (Option<Arc<str>>, Option<Reply>) {
        let mut progress = self.progress.lock();
        progress.over = true;
        (progress.run.take(), progress.ending.take().and_then(Result::ok))
    }

    /// Waits for the end. Cancel safe.
    pub(crate) async fn ending(&self) -> Result<Reply, Failure> {
        loop {
            if let Some(ending) = self.progress.lock().ending.take() {
                return ending;
            }
            self.ended.notified().await;
        }
    }
}

/// A request on its way to the queue.
#[derive(Debug)]
pub(crate) struct QueuedRequest {
    pub(crate) pending: Arc<Pending>,
    pub(crate) message: OutgoingMessage,
    /// When the server should stop caring about it.
    pub(crate) expires_at: Option<Instant>,
    /// When a delayed one should become visible, however long it takes to send.
    pub(crate) appears_at: Option<Instant>,
    /// Told if SQS accepts it, or refuses it for what may be its size. Its call does not end at that.
    pub(crate) fitted: Option<oneshot::Sender<Result<(), TransportError>>>,
}

impl BatchEntry for QueuedRequest {
    type Wire = OutgoingMessage;

    async fn request(sqs: &SqsClient, queue: &str, batch: &[OutgoingMessage]) -> BatchResult {
        sqs.send(queue, batch).await
    }

    fn size(&self) -> usize {
        message_size(&self.message) + TIMEOUT_BYTES
    }

    fn group(&self) -> Option<&str> {
        // Only a FIFO queue has a deduplication id, and the default group has no second member.
        let id = self.message.deduplication_id.as_deref()?;
        self.message.group_id.as_deref().filter(|&group| group != id)
    }

    fn begin(&mut self) -> Option<OutgoingMessage> {
        let mut progress = self.pending.progress.lock();
        if progress.over {
            return None;
        }
        progress.sending = true;
        drop(progress);

        let left = |at: Instant| at.duration_since(Instant::now());
        self.message.delay = self.appears_at.map(left).map(whole_seconds_in);
        Some(match self.expires_at {
            Some(at) => with_timeout(&self.message, left(at)),
            None => self.message.clone(),
        })
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> AfterAttempt {
        let error = result.as_ref().err().map(TransportError::kind);
        let is_too_large = result.as_ref().is_err_and(|it| may_be_too_large(it, self.size()));
        let fitted = self.fitted.take_if(|_| result.is_ok() || is_too_large);
        let fitted = fitted.map(|fitted| (fitted, result.clone()));
        let mut progress = self.pending.progress.lock();
        progress.sending = false;
        progress.may_have_arrived |= matches!(error, None | Some(TransportErrorKind::Uncertain));
        progress.last_error = result.err();
        let over = progress.over;
        drop(progress);

        let is_taken_over = fitted.is_some_and(|(fitted, result)| fitted.send(result).is_ok());
        let ending = match error {
            _ if over || is_too_large && is_taken_over => return AfterAttempt::Done,
            None if self.pending.awaits_reply => return AfterAttempt::Done,
            None => Ok(Reply::default()),
            Some(TransportErrorKind::QueueMissing | TransportErrorKind::MissingOrDenied) => {
                if attempt.queue_may_be_new {
                    return AfterAttempt::AwaitQueue;
                }
                Err(Failure::queue_missing())
            }
            Some(TransportErrorKind::Refused) if is_too_large => Err(Failure::unsent(
                FailureKind::Refused,
                "SQS refused the request; for a body over the queue's MaximumMessageSize, give the \
                 client and its servers a store",
            )),
            Some(TransportErrorKind::Refused) => Err(Failure::refused()),
            Some(_) => return AfterAttempt::Retry,
        };
        self.pending.end(ending);
        AfterAttempt::Done
    }
}

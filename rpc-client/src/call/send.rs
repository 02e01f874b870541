//! The steps that may need the store: for a job's record, and for bodies that fit in no message.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sqs_rpc_core::protocol::{MAX_RETENTION, Reply, message_size, set_job_id, whole_seconds_in};
use sqs_rpc_core::runtime::{Payload, PayloadError, StoreClient};
use sqs_rpc_core::{Metadata, OutgoingMessage, TransportError};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::compose;
use super::delay::Due;
use super::kind::Kind;
use super::steps::Steps;
use crate::error::{Execution, Failure, FailureKind};
use crate::replies::{Pending, QueuedRequest};

impl Steps<'_> {
    /// Ends once the request will not have to be written again.
    pub(super) async fn send(
        &self,
        queue: Arc<str>,
        message: OutgoingMessage,
        metadata: &Metadata,
        pending: &Arc<Pending>,
    ) -> Result<(), Failure> {
        let expires_at = match (self.kind.lifetime(), self.due) {
            (None, _) => self.kind.awaits_reply().then_some(self.deadline),
            (_, Some(due)) if due.takes_hops() => None,
            (Some(lifetime), _) => {
                let from =
                    message.delay.map_or(self.started, |it| Instant::now() + whole_seconds_in(it));
                Some(from + lifetime.min(MAX_RETENTION))
            }
        };
        let appears_at = message.delay.map(|delay| Instant::now() + delay);
        let queued = QueuedRequest {
            pending: pending.clone(),
            message,
            expires_at,
            appears_at,
            fitted: None,
        };
        match &self.client.store {
            Some(store) => Box::pin(self.send_with(store, &queue, queued, metadata)).await?,
            None => self.client.outbox.push(queue, queued),
        }
        Ok(())
    }

    async fn send_with(
        &self,
        store: &Arc<StoreClient>,
        queue: &Arc<str>,
        mut queued: QueuedRequest,
        metadata: &Metadata,
    ) -> Result<(), Failure> {
        let refused_bytes = &self.request.destination.refused_bytes;
        let (body, size) = (queued.message.body.clone(), message_size(&queued.message));
        let may_fit = compose::fits(&queued.message) && size < refused_bytes.load(Relaxed);
        if !may_fit {
            self.move_body(store, queue, &mut queued).await?;
        }
        if let Kind::Job(job) = self.kind {
            let Some(id) =
                job.write(store, queue, &body, metadata, self.due, self.deadline).await?
            else {
                queued.pending.end(Ok(Reply::default()));
                return Ok(());
            };
            set_job_id(&mut queued.message, &id);
        }
        // Only a refusal shows a queue's MaximumMessageSize, which a caller has no right to read.
        match self.try_to_send(queue, &queued).await {
            Some(Err(_)) if may_fit => self.move_body(store, queue, &mut queued).await?,
            Some(Err(_)) => return Err(Failure::refused()),
            _ => return Ok(()),
        }
        if let Some(sent) = self.try_to_send(queue, &queued).await {
            sent.map_err(|_| Failure::refused())?;
            refused_bytes.fetch_min(size, Relaxed);
        }
        Ok(())
    }

    /// Gives the refusal of a message that may be too large, and `None` if it has failed otherwise.
    async fn try_to_send(
        &self,
        queue: &Arc<str>,
        queued: &QueuedRequest,
    ) -> Option<Result<(), TransportError>> {
        let (pending, message) = (queued.pending.clone(), queued.message.clone());
        let (fitted, told) = oneshot::channel();
        let copy = QueuedRequest { pending, message, fitted: Some(fitted), ..*queued };
        self.client.outbox.push(queue.clone(), copy);
        told.await.ok()
    }

    async fn move_body(
        &self,
        store: &Arc<StoreClient>,
        queue: &str,
        QueuedRequest { pending, message, .. }: &mut QueuedRequest,
    ) -> Result<(), Failure> {
        let size = message.body.len();
        if self.due.is_some_and(Due::takes_hops) {
            let message = format!(
                "a body of {size} bytes needs the store, which keeps none for a delay of over 15 \
                 minutes; save it yourself, and send its name"
            );
            return Err(Failure::unsent(FailureKind::RequestTooLarge, message));
        }
        let written = Payload::write(store, queue, message, self.deadline).await;
        pending.hold(written.map_err(|error| {
            let message = format!("the request of {size} bytes was not sent: {error}");
            Failure::unsent(kind_of(&error, FailureKind::RequestTooLarge), message)
        })?);
        compose::check(message)
    }

    /// Follows a reply that is only a pointer.
    pub(super) async fn fetch_payload(
        &self,
        ending: Result<Reply, Failure>,
        pending: &Pending,
    ) -> Result<Reply, Failure> {
        let (reply, deadline) = (ending?, self.deadline);
        let Some(store) = self.client.store.as_ref().filter(|_| reply.is_pointer) else {
            return Ok(reply);
        };
        let queue = pending.reply_queue().unwrap_or_default();
        let read = async { Payload::at(store, &queue, &reply.body)?.take(deadline).await };
        let (kind, message) = match Box::pin(timeout_at(deadline, read)).await {
            Ok(Ok(body)) => return Ok(Reply::new(reply.status, body)),
            Ok(Err(it)) => (
                kind_of(&it, FailureKind::ResponseTooLarge),
                format!("the reply cannot be read: {it}"),
            ),
            Err(_) => {
                (FailureKind::TimedOut, "timed out reading the reply from the store".to_owned())
            }
        };
        Err(Failure::new(kind, Execution::Ran, message))
    }
}

fn kind_of(error: &PayloadError, too_large: FailureKind) -> FailureKind {
    if matches!(error, PayloadError::TooLarge(_)) { too_large } else { FailureKind::Store }
}

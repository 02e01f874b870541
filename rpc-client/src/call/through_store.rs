//! What a client with a store does for an attempt: a job's record, and bodies that fit in no message.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sqs_rpc_core::protocol::{Attribute, Reply, message_size};
use sqs_rpc_core::runtime::{Batcher, Payload, PayloadError, StoreClient};
use sqs_rpc_core::{Metadata, TransportError};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::compose;
use super::request::{Destination, Kind};
use crate::error::{Execution, Failure, FailureKind};
use crate::replies::{Pending, QueuedRequest};

pub(super) struct ThroughStore<'a> {
    pub(super) outbox: &'a Batcher<QueuedRequest>,
    pub(super) store: &'a Arc<StoreClient>,
    pub(super) queue: Arc<str>,
    pub(super) deadline: Instant,
}

impl ThroughStore<'_> {
    pub(super) async fn send(
        self,
        mut queued: QueuedRequest,
        Destination { refused_bytes, .. }: &Destination,
        kind: &Kind,
        metadata: &Metadata,
    ) -> Result<(), Failure> {
        let (body, size) = (queued.message.body.clone(), message_size(&queued.message));
        let may_fit = compose::fits(&queued.message) && size < refused_bytes.load(Relaxed);
        if !may_fit {
            self.move_body(&mut queued).await?;
        }
        if let Kind::Job(job) = kind {
            let Some(id) =
                job.write(self.store, &self.queue, &body, metadata, self.deadline).await?
            else {
                queued.pending.end(Ok(Reply::default()));
                return Ok(());
            };
            Attribute::JobId.set(&mut queued.message, id);
        }
        // Only a refusal shows a queue's MaximumMessageSize, which a caller has no right to read.
        match self.try_to_send(&queued).await {
            Some(Err(_)) if may_fit => self.move_body(&mut queued).await?,
            Some(Err(_)) => return Err(Failure::refused()),
            _ => return Ok(()),
        }
        if let Some(sent) = self.try_to_send(&queued).await {
            sent.map_err(|_| Failure::refused())?;
            refused_bytes.fetch_min(size, Relaxed);
        }
        Ok(())
    }

    /// Gives the refusal of a message that may be too large, and `None` if it has failed otherwise.
    async fn try_to_send(&self, queued: &QueuedRequest) -> Option<Result<(), TransportError>> {
        let (pending, message) = (queued.pending.clone(), queued.message.clone());
        let (fitted, told) = oneshot::channel();
        let copy = QueuedRequest { pending, message, fitted: Some(fitted), ..*queued };
        self.outbox.push(self.queue.clone(), copy);
        told.await.ok()
    }

    async fn move_body(
        &self,
        QueuedRequest { pending, message, .. }: &mut QueuedRequest,
    ) -> Result<(), Failure> {
        let size = message.body.len();
        let written = Payload::write(self.store, &self.queue, message, self.deadline).await;
        pending.hold(written.map_err(|error| {
            let message = format!("the request of {size} bytes was not sent: {error}");
            Failure::unsent(kind_of(&error, FailureKind::RequestTooLarge), message)
        })?);
        compose::check(message)
    }
}

/// Follows the pointer that has come as `reply`.
pub(super) async fn read_reply(
    store: &Arc<StoreClient>,
    pending: &Pending,
    reply: Reply,
    deadline: Instant,
) -> Result<Reply, Failure> {
    let queue = pending.reply_queue().unwrap_or_default();
    let read = async { Payload::at(store, &queue, &reply.body)?.take(deadline).await };
    let (kind, message) = match timeout_at(deadline, read).await {
        Ok(Ok(body)) => return Ok(Reply::new(reply.status, body)),
        Ok(Err(it)) => {
            (kind_of(&it, FailureKind::ResponseTooLarge), format!("the reply cannot be read: {it}"))
        }
        Err(_) => (FailureKind::TimedOut, "timed out reading the reply from the store".to_owned()),
    };
    Err(Failure::new(kind, Execution::Ran, message))
}

fn kind_of(error: &PayloadError, too_large: FailureKind) -> FailureKind {
    if matches!(error, PayloadError::TooLarge(_)) { too_large } else { FailureKind::Store }
}

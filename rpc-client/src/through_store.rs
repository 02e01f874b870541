//! What a client with a store does for an attempt: a job's record, and bodies that fit in no message.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sqs_rpc_core::internal::StoreLink;
use sqs_rpc_core::internal::envelope::{Attribute, Reply};
use sqs_rpc_core::internal::limits::message_size;
use sqs_rpc_core::internal::payload::{Payload, PayloadError};
use sqs_rpc_core::{Metadata, TransportError};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::compose;
use crate::connection::Connection;
use crate::error::{Execution, Failure, FailureKind};
use crate::exchange::Outbound;
use crate::request::Request;

pub(crate) struct ThroughStore<'a> {
    pub(crate) request: &'a Request,
    pub(crate) client: &'a Connection,
    pub(crate) store: &'a Arc<StoreLink>,
    pub(crate) queue: Arc<str>,
    pub(crate) deadline: Instant,
}

impl ThroughStore<'_> {
    /// Ends once the request will not have to be written again.
    pub(crate) async fn send(
        &self,
        mut outbound: Outbound,
        metadata: &Metadata,
    ) -> Result<(), Failure> {
        let refused_bytes = &self.request.destination.refused_bytes;
        let (body, size) = (outbound.message.body.clone(), message_size(&outbound.message));
        let may_fit = compose::fits(&outbound.message) && size < refused_bytes.load(Relaxed);
        if !may_fit {
            self.move_body(&mut outbound).await?;
        }
        if let Some(job) = &self.request.job {
            let Some(id) =
                job.write(self.store, &self.queue, &body, metadata, self.deadline).await?
            else {
                outbound.exchange.end(Ok(Reply::default()));
                return Ok(());
            };
            outbound.message.attributes.retain(|(name, _)| name != Attribute::JobId.name());
            Attribute::JobId.set(&mut outbound.message, id);
        }
        // Only a refusal shows a queue's MaximumMessageSize, which a caller has no right to read.
        match self.try_to_send(&outbound).await {
            Some(Err(_)) if may_fit => self.move_body(&mut outbound).await?,
            Some(Err(_)) => return Err(Failure::refused()),
            _ => return Ok(()),
        }
        if let Some(sent) = self.try_to_send(&outbound).await {
            sent.map_err(|_| Failure::refused())?;
            refused_bytes.fetch_min(size, Relaxed);
        }
        Ok(())
    }

    /// Gives the refusal of a message that may be too large, and `None` if it has failed otherwise.
    async fn try_to_send(&self, outbound: &Outbound) -> Option<Result<(), TransportError>> {
        let (exchange, message) = (outbound.exchange.clone(), outbound.message.clone());
        let (fitted, told) = oneshot::channel();
        let copy = Outbound { exchange, message, fitted: Some(fitted), ..*outbound };
        self.client.outbox.push(self.queue.clone(), copy);
        told.await.ok()
    }

    async fn move_body(
        &self,
        Outbound { exchange, message, .. }: &mut Outbound,
    ) -> Result<(), Failure> {
        let size = message.body.len();
        let written = Payload::write(self.store, &self.queue, message, self.deadline).await;
        exchange.hold(written.map_err(|error| {
            let message = format!("the request of {size} bytes was not sent: {error}");
            Failure::unsent(kind_of(&error, FailureKind::RequestTooLarge), message)
        })?);
        compose::check(message)
    }
}

/// Follows the pointer that has come to `queue` as `reply`.
pub(crate) async fn read_reply(
    store: &Arc<StoreLink>,
    queue: &str,
    reply: Reply,
    deadline: Instant,
) -> Result<Reply, Failure> {
    let read = async { Payload::at(store, queue, &reply.body)?.take(deadline).await };
    let fail = |kind, message| Err(Failure::new(kind, Execution::Ran, message));
    match timeout_at(deadline, read).await {
        Ok(Ok(body)) => Ok(Reply::new(reply.status, body)),
        Ok(Err(error)) => fail(
            kind_of(&error, FailureKind::ResponseTooLarge),
            format!("the reply cannot be read: {error}"),
        ),
        Err(_) => {
            fail(FailureKind::TimedOut, "timed out reading the reply from the store".to_owned())
        }
    }
}

fn kind_of(error: &PayloadError, too_large: FailureKind) -> FailureKind {
    if matches!(error, PayloadError::TooLarge(_)) { too_large } else { FailureKind::Store }
}

//! Answers calls whose handlers have returned.

use std::sync::Arc;

use sqs_rpc_core::store::StoreError;
use sqs_rpc_core::{Method, TransportError, TransportErrorKind};
use tokio::time::Instant;

use crate::admission::ReplyRule;
use crate::delivery::{Answer, Delivery};
use crate::execution::ReplyHandle;
use crate::settlement::{Replies, Unsent};

/// Sends [deferred replies](crate::ServerBuilder::route_deferred), from
/// [`build_replier`](crate::ServerBuilder::build_replier). Cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Replier")]
pub struct Replier(pub(crate) Arc<(ReplyRule, Replies)>);

/// Why a deferred reply was not sent.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The caller's reply queue no longer exists.
    #[error("the caller is gone")]
    CallerGone,
    /// The handle names a queue that replies may not go to.
    #[error("the reply address is not one of accept_replies_to")]
    AddressRefused,
    /// SQS refused the reply, or could not be reached for a minute.
    #[error("could not send the reply: {0}")]
    Sqs(TransportError),
    /// The reply is large, and the store refused it or could not be reached for a minute.
    #[error("the store failed: {0}")]
    Store(StoreError),
    /// The result has no JSON form or is too large, so the caller was sent this failure instead.
    #[error("{0}")]
    Unsendable(String),
}

impl Replier {
    /// Answers the request of `handle`, and returns once SQS has the reply. A caller takes the first
    /// reply that comes within its timeout. For a request with no reply address, nothing is sent.
    ///
    /// # Errors
    /// When the reply was not sent. It is safe to try again.
    pub async fn reply<M: Method>(
        &self,
        handle: &ReplyHandle<M>,
        result: Result<M::Response, M::Error>,
    ) -> Result<(), ReplyError> {
        let (rule, replies) = &*self.0;
        let request = Delivery::new(handle.request(), Instant::now(), || None);
        let Some(address) = request.reply_address() else { return Ok(()) };
        if !rule.accepts(address) {
            return Err(ReplyError::AddressRefused);
        }
        let send = async |reply| match replies.send(&request, address, reply, None).await {
            Ok(()) => Ok(None),
            Err(Unsent::Unfit(failure)) => Ok(Some(failure)),
            Err(Unsent::Store(error)) => Err(ReplyError::Store(error)),
            Err(Unsent::Sqs(error)) if error.kind() == TransportErrorKind::QueueMissing => {
                Err(ReplyError::CallerGone)
            }
            Err(Unsent::Sqs(error)) => Err(ReplyError::Sqs(error)),
        };
        let Answer { reply, for_log, .. } = Answer::typed::<M>(result);
        if let Some(failure) = send(reply).await? {
            send(failure.clone()).await?;
            return Err(ReplyError::Unsendable(failure.explanation()));
        }
        for_log.map_or(Ok(()), |(problem, cause)| {
            Err(ReplyError::Unsendable(format!("{problem}: {cause}")))
        })
    }
}

//! The ways in which a delivery ends, and what each means for the request.

use std::time::Duration;

use sqs_rpc_core::runtime::Backoff;
use strum::IntoStaticStr;

/// How long a request stays hidden after it has failed.
pub(crate) const RELEASE_DELAYS: Backoff =
    Backoff(Duration::from_secs(1), Duration::from_secs(300));

/// The same for a request that waits for the store or for a right. They make a dozen receives last for a day.
pub(crate) const OUTAGE_DELAYS: Backoff = Backoff(Duration::from_secs(60), Duration::MAX);

/// How one delivery of a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// SQS accepted the reply, or the store a job's result, whatever its status. The request is deleted.
    Answered,
    /// The handler of a one-way request succeeded. The request is deleted.
    Completed,
    /// The deadline passed before SQS had accepted a reply. The request is deleted.
    Expired,
    /// The reply queue no longer exists. The reply is dropped and the request deleted.
    ReplyQueueGone,
    /// Another delivery of the same request was dealt with. This one is deleted.
    Duplicate,
    /// The handler's error is retryable and attempts remain, or the request cannot go on just now. It is released with back-off.
    Retrying,
    /// The reply was refused, or could not be sent for a minute. The request is released towards
    /// the dead-letter queue, and this server runs it again only if it is redriven.
    Undeliverable,
    /// A one-way request failed, the reply address is not accepted, or the store lacks or refuses
    /// the request's payload or record, so there is nobody to tell. The request is released with back-off, towards the dead-letter queue.
    Unanswerable,
    /// The lease was lost or the server stopped. The request is released if it is still ours.
    Interrupted,
    /// A one-way request failed, and SQS accepted its copy for the dead-letter queue, as
    /// [`dead_letter_failures`](crate::ServerBuilder::dead_letter_failures) asks. It is deleted.
    DeadLettered,
    /// Its caller has left, or its job was cancelled. The handler is stopped and the request deleted.
    Cancelled,
    /// The handler has taken a [`ReplyHandle`](crate::ReplyHandle). The request is deleted.
    Deferred,
    /// It is a job that no server took within its `start_within`. It is deleted unrun.
    Lost,
    /// It is a delayed request that is not due, and SQS accepted a copy for later. It is deleted.
    PassedOn,
    /// It was taken ahead and found no slot, and SQS accepted a copy for any server. It is deleted.
    HandedBack,
}

/// What is done with a request's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposal {
    Delete,
    /// It is delivered again after this long.
    Release(Duration),
    /// Another server may hold it, and our receipt handle would still work.
    Leave,
}

impl Outcome {
    pub(crate) const COUNT: usize = Self::HandedBack as usize + 1;

    /// The value of the `outcome` label in metrics.
    pub(crate) fn label(self) -> &'static str {
        self.into()
    }

    /// Whether the request must not run again if it comes back. A dead letter can be redriven.
    pub(crate) fn is_final(self) -> bool {
        !matches!(
            self,
            Self::Retrying
                | Self::Unanswerable
                | Self::Interrupted
                | Self::DeadLettered
                | Self::HandedBack
        )
    }

    /// Whether no copy of the request can need its payload, once it is deleted.
    pub(crate) fn frees_payload(self) -> bool {
        self.is_final() && !matches!(self, Self::Duplicate | Self::Undeliverable | Self::PassedOn)
    }
}

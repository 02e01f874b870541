//! How a call can fail.

use std::fmt;

use sqs_rpc_core::protocol::{Reply, Status};
use sqs_rpc_core::{Rejection, TransportError};
use strum::IntoStaticStr;
use tokio::time::Instant;

/// Why a call gave no response. `E` is the method's own error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError<E> {
    /// The handler ran and returned this error.
    #[error("the method failed: {0:?}")]
    Method(E),
    /// The call itself failed.
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl<E> CallError<E> {
    /// Whether the handler ran.
    pub fn execution(&self) -> Execution {
        self.failure().map_or(Execution::Ran, Failure::execution)
    }

    /// The failure, unless this is the method's own error.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Method(_) => None,
            Self::Failed(failure) => Some(failure),
        }
    }
}

/// What is known about the handler of a failed call, and so whether a retry is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Execution {
    /// The request never reached the queue. A retry is safe.
    #[display("the handler did not run")]
    DidNotRun,
    /// The handler may have run, or may still. Retry only with an idempotency key.
    #[display("the handler may have run")]
    MayHaveRun,
    /// The handler ran to its end.
    #[display("the handler ran")]
    Ran,
}

/// A call that ended with neither a response nor the method's own error.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Failure {
    kind: FailureKind,
    pub(crate) execution: Execution,
    message: String,
    #[source]
    pub(crate) cause: Option<TransportError>,
    detail: Option<Box<Detail>>,
}

#[derive(Clone, derive_more::Debug)]
enum Detail {
    Rejection(Rejection),
    // Without the body, which may be secret.
    #[debug("{} bytes", _0.body.len())]
    Undecoded(Reply),
}

/// What went wrong in a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The request cannot be written as JSON, has something that SQS or a server forbids, or asks
    /// for a job as one of another method.
    InvalidRequest,
    /// The request, with its attributes, does not fit in a message or is over `max_payload_bytes`.
    RequestTooLarge,
    /// The queue that the request is for does not exist, or SQS hides it for want of a permission.
    QueueMissing,
    /// SQS refused the request, for example for want of a permission.
    Refused,
    /// The time ran out.
    TimedOut,
    /// The reply queue vanished while the call waited.
    ReplyQueueLost,
    /// The client was closed.
    Closed,
    /// The server could not read the request.
    BadRequest,
    /// The server has no such method.
    UnknownMethod,
    /// The response does not fit in a message or is over `max_payload_bytes`.
    ResponseTooLarge,
    /// The handler panicked, or the server failed in another way.
    Internal,
    /// The reply is not the JSON of the method's response or error. [`Failure::reply`] has it.
    BadReply,
    /// The server refused the request. [`Failure::rejection`] says why.
    Rejected,
    /// One of the client's interceptors failed.
    Intercepted,
    /// The job was cancelled, or the handler that made this nested call was.
    Cancelled,
    /// The store failed, or did not have the payload.
    Store,
    /// The store has no such job for this queue, or no longer has.
    UnknownJob,
    /// No server took the job in time, and now none will.
    JobLost,
    /// A stream's handler started again after it had given items, and the stream is not
    /// [`restartable`](crate::StreamCall::restartable).
    Restarted,
}

impl Failure {
    /// Makes a failure, for a test of the code that handles one. A [`Rejection`] converts to one too.
    pub fn new(kind: FailureKind, execution: Execution, message: impl Into<String>) -> Self {
        Self { kind, execution, message: message.into(), cause: None, detail: None }
    }

    /// A failure before anything was sent.
    pub(crate) fn unsent(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::new(kind, Execution::DidNotRun, message)
    }

    /// A failure that says nothing about the handler.
    pub(crate) fn unsure(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::new(kind, Execution::MayHaveRun, message)
    }

    pub(crate) fn with_execution(self, execution: Execution) -> Self {
        Self { execution, ..self }
    }

    /// An earlier run counts for a later failure.
    pub(crate) fn after_run(self, may_have_run: bool) -> Self {
        let is_news = may_have_run && self.execution == Execution::DidNotRun;
        if is_news { self.with_execution(Execution::MayHaveRun) } else { self }
    }

    pub(crate) fn bad_reply(reply: &Reply, message: String) -> Self {
        let detail = Some(Box::new(Detail::Undecoded(reply.clone())));
        Self { detail, ..Self::new(FailureKind::BadReply, Execution::Ran, message) }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::unsent(FailureKind::InvalidRequest, message)
    }

    pub(crate) fn unless_time_is_left(now: Instant, deadline: Instant) -> Result<(), Self> {
        let late = || Self::unsent(FailureKind::TimedOut, "timed out with no time to send");
        (now < deadline).then_some(()).ok_or_else(late)
    }

    pub(crate) fn queue_missing() -> Self {
        Self::unsent(FailureKind::QueueMissing, "SQS says that the queue does not exist")
    }

    pub(crate) fn refused() -> Self {
        Self::unsent(FailureKind::Refused, "SQS refused the request")
    }

    pub(crate) fn closed() -> Self {
        Self::unsent(FailureKind::Closed, "the client is closed")
    }

    /// What went wrong.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// Whether the handler ran.
    pub fn execution(&self) -> Execution {
        self.execution
    }

    /// The last SQS error that stood in the call's way, if any did. It is also the `source`.
    pub fn transport_error(&self) -> Option<&TransportError> {
        self.cause.as_ref()
    }

    /// The server's reason, if the kind is [`Rejected`](FailureKind::Rejected).
    pub fn rejection(&self) -> Option<&Rejection> {
        match self.detail.as_deref()? {
            Detail::Rejection(rejection) => Some(rejection),
            Detail::Undecoded(_) => None,
        }
    }

    /// The body that could not be decoded, if the kind is [`BadReply`](FailureKind::BadReply):
    /// `Ok` for a response, and `Err` for a method's error, such as a variant that is new to us.
    pub fn reply(&self) -> Option<Result<&str, &str>> {
        match self.detail.as_deref()? {
            Detail::Undecoded(Reply { status: Status::Ok, body, .. }) => Some(Ok(body)),
            Detail::Undecoded(Reply { body, .. }) => Some(Err(body)),
            Detail::Rejection(_) => None,
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        let message = format!("the request was rejected as {rejection}");
        let detail = Some(Box::new(Detail::Rejection(rejection)));
        // Another server may have had an earlier delivery.
        Self { detail, ..Self::new(FailureKind::Rejected, Execution::MayHaveRun, message) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(cause) = &self.cause {
            write!(f, "; last SQS error: {cause}")?;
        }
        match self.kind {
            FailureKind::UnknownJob => Ok(()),
            _ => write!(f, " ({})", self.execution),
        }
    }
}

/// Why a virtual queue could not be made, has lost messages, or has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VirtualQueueError {
    /// The name cannot travel in a message.
    #[error("a virtual queue's name must be 1 to 256 bytes, without control characters")]
    InvalidName,
    /// The client has a virtual queue of this name.
    #[error("this client already has a virtual queue of that name")]
    NameInUse,
    /// The client has as many virtual queues as it may.
    #[error("too many virtual queues; drop some, or raise max_virtual_queues")]
    TooMany,
    /// The reply queue vanished, and the address with it.
    #[error("the reply queue vanished; make a new virtual queue, which will have a new address")]
    ReplyQueueLost,
    /// The client was closed.
    #[error("the client is closed")]
    Closed,
    /// At this point messages were dropped, because too many were unread:
    /// [`VirtualQueue::lost`](crate::VirtualQueue::lost) says how many. The virtual queue goes on.
    #[error(
        "messages were dropped from a full virtual queue; read it sooner, or raise virtual_queue_bytes or max_unread_bytes"
    )]
    Overflowed,
    /// The client has no reply queue to put it on.
    #[error("a send_only client has no reply queue, so it cannot have a virtual queue")]
    SendOnly,
    /// In this place was a large message that could not be read. The virtual queue goes on.
    #[error(
        "a large message could not be read; give the client the same store as the sender, or see the log"
    )]
    Unreadable,
}

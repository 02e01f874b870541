//! What each stage hands to settlement.

use std::time::Duration;

use sqs_rpc_core::TransportError;
use sqs_rpc_core::store::StoreError;

use super::answer::Answer;
use super::outcome::Outcome;
use super::run::{Cancellation, Run};

/// What has happened to a request.
#[derive(Debug)]
pub(crate) enum Event {
    AddressRefused,
    /// It is a delayed request that is not due.
    Early,
    /// Its deadline passed before it could run.
    Expired,
    /// It is a job that has waited for longer than its starter allows.
    JobLost,
    /// It was still waiting to run when shutdown began.
    NotStarted,
    /// It was taken ahead and found no slot, so a copy has gone back to the queue.
    HandedBack,
    /// There is no room for it for at least this long, and no caller would try again.
    Postponed(Duration),
    /// Its payload or its job's record cannot be had, for this reason. It may be a late copy of a
    /// request that has ended, and then a failure could overtake the real reply.
    Incomplete(String),
    /// It is a copy of a request that ended so.
    CopyOf(Outcome),
    Cancelled(Cancellation),
    Ran(Answer),
    Replied(Result<(), TransportError>),
    Recorded(Result<(), StoreError>),
    Copied(Target, Result<(), TransportError>),
}

impl Event {
    /// What has happened to `run`, if it was stopped.
    pub(crate) fn after(run: &Run) -> Option<Self> {
        Some(match (run.reason()?, run.overruling()) {
            (Cancellation::Overruled, Some(answer)) => Self::Ran(answer),
            (reason, _) => Self::Cancelled(reason),
        })
    }
}

/// Where a copy of a request goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    DeadLetters,
    /// There it starts with no receives spent.
    OwnQueue,
    /// The same queue, up to 15 minutes later.
    NextHop,
}

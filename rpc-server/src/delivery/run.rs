//! What a running handler shares with those who look after it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use sqs_rpc_core::protocol::Status;
use tokio_util::sync::CancellationToken;

use super::answer::Answer;
use super::item_buffer::ItemBuffer;

/// Why a handler is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cancellation {
    Deadline,
    LeaseLost,
    /// Other handlers held the runtime's threads, so it was given up before it had started.
    Stalled,
    GraceOver,
    /// Its caller has left, or its job was cancelled.
    Unwanted,
    /// The claim on its idempotency key or its job could not be renewed.
    ClaimLost,
    /// Its reader follows another run.
    Superseded,
    /// Its reader needs a new run.
    Restart,
    /// It has been given another answer than its own.
    Overruled,
}

impl Cancellation {
    /// If not, another server may already be starting on the request, or this one is ending.
    pub(crate) fn leaves_time_to_clean_up(self) -> bool {
        !matches!(self, Self::LeaseLost | Self::Stalled | Self::GraceOver | Self::ClaimLost)
    }
}

/// One delivery's work.
#[derive(Debug, Default)]
pub(crate) struct Run {
    pub(crate) cancelled: CancellationToken,
    reason: OnceLock<Cancellation>,
    overruling: OnceLock<Answer>,
    /// The handler looks out for its cancellation, and so will want to clean up.
    pub(crate) is_watched: Flag,
    /// A stop may have cut the handler's work short: it has learnt of one, or its nested calls would.
    pub(crate) heeds_stop: Flag,
    /// The handler has been called.
    pub(crate) has_started: Flag,
    /// It is a job that we have claimed, so no other server starts it while it runs.
    pub(crate) is_claimed_job: Flag,
    /// The handler is on a thread of its own, where nothing can stop it.
    pub(crate) has_thread: Flag,
    pub(crate) has_thread_ended: Flag,
    /// The request's task is at work just now, perhaps in a layer that blocks.
    pub(crate) is_being_polled: Flag,
    /// How many notices SQS has accepted since the caller was last heard.
    pub(crate) unanswered_notices: AtomicU32,
    pub(crate) items: ItemBuffer,
}

#[derive(Debug, Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    pub(crate) fn set(&self, value: bool) {
        self.0.store(value, Ordering::Release);
    }
}

impl Run {
    /// The first reason counts.
    pub(crate) fn stop(&self, reason: Cancellation) {
        self.reason.get_or_init(|| reason);
        self.items.close();
        self.cancelled.cancel();
    }

    pub(crate) fn reason(&self) -> Option<Cancellation> {
        self.reason.get().copied()
    }

    pub(crate) async fn stopped(&self) -> Cancellation {
        self.cancelled.cancelled().await;
        self.reason().unwrap_or(Cancellation::LeaseLost)
    }

    /// Stops the handler, and has `answer` sent in place of its own.
    pub(crate) fn overrule(&self, answer: Answer) {
        self.overruling.get_or_init(|| answer);
        self.stop(Cancellation::Overruled);
    }

    pub(crate) fn overruling(&self) -> Option<Answer> {
        self.overruling.get().cloned()
    }

    /// Tells the handler whether it is cancelled.
    pub(crate) fn tell_handler(&self) -> bool {
        let is_cancelled = self.cancelled.is_cancelled();
        self.is_watched.set(true);
        if is_cancelled {
            self.heeds_stop.set(true);
        }
        is_cancelled
    }

    /// Whether `answer` is the result of the whole work. After a stop, an error may stem from that.
    pub(crate) fn is_whole(&self, answer: &Answer) -> bool {
        match self.reason() {
            None => true,
            Some(Cancellation::Overruled) => false,
            Some(_) => answer.reply.status == Status::Ok && !self.heeds_stop.get(),
        }
    }
}

//! From what happened to a request, to what is done about it. Pure.
//!
//! This is the table "What becomes of a request" of `docs/guarantees.md`, and is tested against it.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::TransportErrorKind;
use sqs_rpc_core::protocol::{Reply, Status, whole_seconds_in};

use crate::delivery::{
    Cancellation, Disposal, Event, OUTAGE_DELAYS, Outcome, RELEASE_DELAYS, Target,
};

/// SQS hides a delivery for 12 hours at most, the time that it was held included.
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(6 * 60 * 60);
/// How many servers a job tries for its method, so that a rolling deploy does not fail it.
const MAX_DRAWS: u32 = 10;

/// The request as it stands.
#[derive(Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) reply_address: Option<&'a Arc<str>>,
    /// None with no deadline, and zero past it.
    pub(super) time_left: Option<Duration>,
    /// Zero unless it is a delayed request.
    pub(super) due_in: Duration,
    pub(super) receive_count: u32,
    /// How many of its runs here have ended in a retryable error.
    pub(super) failures: u32,
    /// Whether it is a job that we have claimed.
    pub(super) is_job: bool,
    /// Whether a fresh copy in its own queue would be as good as it is.
    pub(super) can_be_sent_anew: bool,
}

/// What the server's settings and its queue allow.
pub(super) struct Rules {
    pub(super) max_attempts: u32,
    pub(super) max_receives: u32,
    pub(super) is_fifo: bool,
    pub(super) queue: Arc<str>,
    /// Where a one-way request that has failed is copied to, if anywhere.
    pub(super) dead_letters: Option<Arc<str>>,
}

#[derive(Debug)]
pub(super) enum Decision<'a> {
    /// Send this there, and decide again. So a crash repeats a request, and never loses one.
    Reply(&'a Arc<str>, Reply),
    /// Write this in the job's record, and decide again.
    Record(Reply),
    /// Send a copy of the request there, and decide again.
    Copy(Target, &'a Arc<str>),
    End(Outcome, Disposal),
}

pub(super) fn decide<'a>(
    event: &Event,
    situation: Situation<'a>,
    rules: &'a Rules,
) -> Decision<'a> {
    let Situation { reply_address, time_left, due_in, receive_count, failures, is_job, .. } =
        situation;
    let is_expired = time_left == Some(Duration::ZERO);
    let delete = |outcome| Decision::End(outcome, Disposal::Delete);
    let release = |outcome, delay| Decision::End(outcome, Disposal::Release(delay));
    let towards_dead_letters = |outcome| match time_left.filter(|_| rules.is_fifo) {
        // Its group is waiting, and is not kept so beyond the deadline.
        Some(Duration::ZERO) => delete(Outcome::Expired),
        Some(left) => {
            release(outcome, RELEASE_DELAYS.after(receive_count).min(whole_seconds_in(left)))
        }
        None => release(outcome, RELEASE_DELAYS.after(receive_count)),
    };
    // If another run would come too late, or not at all, the error is better than a timeout.
    let can_retry = failures < rules.max_attempts
        && receive_count < rules.max_receives
        && time_left.is_none_or(|left| RELEASE_DELAYS.after(failures) < left);
    match event {
        Event::AddressRefused | Event::Incomplete(_) => towards_dead_letters(Outcome::Unanswerable),
        Event::Expired | Event::Cancelled(Cancellation::Deadline) => delete(Outcome::Expired),
        Event::Early if rules.is_fifo => towards_dead_letters(Outcome::Unanswerable),
        Event::Early => Decision::Copy(Target::NextHop, &rules.queue),
        Event::Copied(Target::NextHop, Ok(())) => delete(Outcome::PassedOn),
        // Hiding spends receives, so it cannot replace the copy. It can reach a time that is near.
        Event::Copied(Target::NextHop, Err(_)) => {
            let hiding = OUTAGE_DELAYS.after(receive_count).min(due_in).min(LONGEST_POSTPONEMENT);
            release(Outcome::Retrying, whole_seconds_in(hiding))
        }
        Event::HandedBack => delete(Outcome::HandedBack),
        Event::JobLost => delete(Outcome::Lost),
        Event::Cancelled(Cancellation::Unwanted) => delete(Outcome::Cancelled),
        Event::Cancelled(Cancellation::Superseded) => {
            Decision::End(Outcome::Interrupted, Disposal::Leave)
        }
        // A whole room is released at each restart, so a few restarts would dead-letter it.
        Event::NotStarted
            if receive_count >= rules.max_receives / 2 && situation.can_be_sent_anew =>
        {
            Decision::Copy(Target::OwnQueue, &rules.queue)
        }
        Event::Copied(Target::OwnQueue, Ok(())) => delete(Outcome::Interrupted),
        &Event::Postponed(pause) => {
            let pause = time_left.map_or(pause, |left| left.min(pause)).min(LONGEST_POSTPONEMENT);
            release(Outcome::Retrying, whole_seconds_in(pause))
        }
        Event::NotStarted
        | Event::Copied(Target::OwnQueue, Err(_))
        | Event::Cancelled(_)
        | Event::CopyOf(Outcome::Interrupted | Outcome::HandedBack) => {
            release(Outcome::Interrupted, Duration::ZERO)
        }
        &Event::CopyOf(
            kept @ (Outcome::Retrying | Outcome::Undeliverable | Outcome::Unanswerable),
        ) => towards_dead_letters(kept),
        Event::CopyOf(_) => delete(Outcome::Duplicate),

        Event::Ran(answer) => match reply_address {
            _ if answer.is_deferred => delete(Outcome::Deferred),
            _ if answer.retryable && can_retry => {
                release(Outcome::Retrying, RELEASE_DELAYS.after(failures))
            }
            None if is_job => match answer.reply.status {
                Status::UnknownMethod if receive_count < rules.max_receives.min(MAX_DRAWS) => {
                    release(Outcome::Retrying, RELEASE_DELAYS.after(1))
                }
                _ => Decision::Record(answer.reply.clone()),
            },
            None if answer.reply.status == Status::Ok => delete(Outcome::Completed),
            _ if is_expired => delete(Outcome::Expired),
            Some(address) => Decision::Reply(address, answer.reply.clone()),
            None => match &rules.dead_letters {
                // In a rolling deploy, the next server may have the method.
                Some(queue) if answer.reply.status != Status::UnknownMethod => {
                    Decision::Copy(Target::DeadLetters, queue)
                }
                _ => towards_dead_letters(Outcome::Unanswerable),
            },
        },

        Event::Copied(Target::DeadLetters, Ok(())) => delete(Outcome::DeadLettered),
        Event::Copied(Target::DeadLetters, Err(_)) => towards_dead_letters(Outcome::Unanswerable),

        Event::Recorded(Err(_)) => towards_dead_letters(Outcome::Retrying),
        Event::Replied(Ok(())) | Event::Recorded(Ok(())) => delete(Outcome::Answered),
        Event::Replied(Err(error)) if error.kind() == TransportErrorKind::QueueMissing => {
            delete(Outcome::ReplyQueueGone)
        }
        Event::Replied(Err(error)) if error.is_transient() && is_expired => {
            delete(Outcome::Expired)
        }
        Event::Replied(Err(_)) => towards_dead_letters(Outcome::Undeliverable),
    }
}

#[cfg(test)]
mod tests;

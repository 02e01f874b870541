//! Tells the operator of requests that go wrong, without flooding the log.

use std::collections::BTreeMap;
use std::fmt::Display;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::{Attribute, Status};
use sqs_rpc_core::runtime::LogLimit;

use super::decide::Decision;
use crate::delivery::{Answer, Cancellation, Delivery, Event, Outcome, Target};

/// A sender chooses much of what is logged, at any length.
const MAX_FIELD_BYTES: usize = 500;

/// Each kind of event has a limit of its own, so that a frequent one hides no other.
#[derive(Debug, Default)]
pub(super) struct Log(Mutex<BTreeMap<&'static str, LogLimit>>);

impl Log {
    /// Logs `event`, unless all is well.
    pub(super) fn report(&self, delivery: &Delivery, event: &Event, decision: &Decision<'_>) {
        let warn = |event, cause: &dyn Display| self.warn(delivery, event, cause);
        let address = delivery.reply_address().map_or("", |address| address);
        match (event, decision) {
            (Event::AddressRefused, _) => {
                warn("the reply address is not one of accept_replies_to", &address)
            }
            (Event::CopyOf(Outcome::Undeliverable), _) => {
                warn("a request that ran but could not be answered came back", &"")
            }
            (Event::Cancelled(reason), _) => {
                cancelled(*reason).into_iter().for_each(|it| warn(it, &""))
            }
            (Event::JobLost, _) => {
                warn("a job was dropped, as no server took it within its start_within", &"")
            }
            (Event::Incomplete(cause), _) => {
                warn("a request was put back, for want of what it has in the store", cause)
            }
            (Event::Recorded(Err(error)), _) => warn("a job's result could not be stored", error),
            (Event::Ran(answer), _) => self.report_run(delivery, answer, decision),
            (Event::Replied(_), Decision::End(Outcome::ReplyQueueGone, _)) => {
                warn("the reply queue does not exist at this endpoint", &address)
            }
            (Event::Replied(Err(error)), _) => {
                warn("a reply could not be sent", &format_args!("{error}; to {address}"))
            }
            (Event::Copied(Target::DeadLetters, Err(error)), _) => {
                warn("a request could not be copied to the dead-letter queue", error)
            }
            (Event::Copied(Target::OwnQueue, Err(error)), _) => warn(
                "a waiting request is running out of receives, and could not be sent anew",
                error,
            ),
            (Event::Copied(Target::NextHop, Err(error)), _) => warn(
                "a delayed request was kept, as its copy could not be sent, and will end as a dead letter if that goes on; it needs \
                 sqs:SendMessage on its own queue",
                error,
            ),
            (Event::Early, Decision::End(..)) => {
                warn("a delayed request was refused, as a FIFO queue has no delays", &"")
            }
            (Event::Postponed(_), _) => warn(
                "a request was put back, as the layers or those that wait for the store leave no room",
                &"",
            ),
            (Event::Early | Event::Expired | Event::NotStarted | Event::HandedBack, _) => {}
            (Event::CopyOf(_), _) => {}
            (Event::Replied(Ok(())) | Event::Recorded(Ok(())) | Event::Copied(_, Ok(())), _) => {}
        }
    }

    fn report_run(&self, delivery: &Delivery, answer: &Answer, decision: &Decision<'_>) {
        let warn = |event, cause: &dyn Display| self.warn(delivery, event, cause);
        if let Some((problem, cause)) = &answer.for_log {
            warn(problem, cause);
        }
        let (status, body) = (answer.reply.status, &answer.reply.body);
        match (decision, status) {
            (Decision::End(Outcome::Expired, _), _) => {
                warn("the handler ended after the deadline", &status.name())
            }
            (Decision::End(Outcome::Retrying, _), _) => {
                warn("the handler failed, and will run again", body)
            }
            (Decision::End(Outcome::Unanswerable, _) | Decision::Copy(..), _) => {
                warn("a one-way request failed", &format_args!("{}: {body}", status.name()))
            }
            // The caller gets the body, which can quote its request.
            (_, Status::Error) => warn("the handler returned an error", &""),
            (_, Status::BadRequest) => warn("a request could not be read", &""),
            (_, Status::UnknownMethod) => warn("a request named no known method", &""),
            (_, Status::Rejected) => warn("a request was rejected", &answer.ending().status),
            _ => {}
        }
    }

    /// Logs `event` with the request's method and id, as its span may be switched off.
    pub(super) fn warn(&self, delivery: &Delivery, event: &'static str, cause: impl Display) {
        let Some(suppressed) = self.0.lock().entry(event).or_default().allow() else { return };
        let cause = cause.to_string();
        tracing::warn!(
            method = delivery.attribute(Attribute::Method).map(shorten),
            correlation_id = delivery.attribute(Attribute::CorrelationId).map(shorten),
            cause = (!cause.is_empty()).then(|| shorten(&cause)),
            suppressed,
            "{event}"
        );
    }
}

/// None for what a caller has asked for.
fn cancelled(reason: Cancellation) -> Option<&'static str> {
    Some(match reason {
        Cancellation::Deadline => "the handler was cancelled at its deadline",
        Cancellation::LeaseLost => {
            "the handler was cancelled, since its lease could not be renewed"
        }
        Cancellation::ClaimLost => {
            "the handler was cancelled, since its claim in the store could not be renewed"
        }
        Cancellation::Stalled => {
            "a request was given up, as handlers held all threads; use route_blocking"
        }
        Cancellation::GraceOver => "the handler was cancelled at the end of the grace period",
        _ => return None,
    })
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_FIELD_BYTES)]
}

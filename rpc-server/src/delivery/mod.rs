//! One delivery of a request, and what the stages tell each other about it.

mod answer;
mod event;
mod hop;
mod item_buffer;
mod outcome;
mod pace;
mod run;
mod senders;
mod slot;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::{
    Attribute, NEW_QUEUE_DELAY, NO_ADDRESS, accepts, is_later, is_pointer, read_timeout,
};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::answer::{Answer, Handled, Obstacle};
pub(crate) use self::event::{Event, Target};
pub(crate) use self::hop::Hop;
pub(crate) use self::item_buffer::{ItemBatch, MAX_ITEM_BYTES};
pub use self::outcome::Outcome;
pub(crate) use self::outcome::{Disposal, OUTAGE_DELAYS, RELEASE_DELAYS};
pub(crate) use self::pace::Pace;
pub(crate) use self::run::{Cancellation, Run};
pub(crate) use self::senders::Senders;
pub(crate) use self::slot::Slot;

/// A message, with the times that count for it.
#[derive(Clone)]
pub(crate) struct Delivery {
    pub(crate) message: Arc<ReceivedMessage>,
    /// How long it had been in the queue.
    pub(crate) age: Duration,
    /// An error if the request's timeout is malformed.
    pub(crate) deadline: Result<Option<Instant>, String>,
    /// The reply queue is older than the request, so after this it is no longer new.
    pub(crate) reply_queue_new_until: Instant,
    /// Some for a delayed request that is not due, or is malformed.
    pub(crate) delay: Option<Arc<Result<Hop, String>>>,
}

impl Delivery {
    /// `now` reads the queue's clock.
    pub(crate) fn new(
        mut message: ReceivedMessage,
        received_at: Instant,
        now: impl FnOnce() -> Option<SystemTime>,
    ) -> Self {
        let delivered_at = delivered_at(&message, now);
        let delay = is_later(&message.attributes).then(|| {
            Hop::of(&mut message, delivered_at.unwrap_or_else(SystemTime::now), received_at)
        });
        let delay = delay.and_then(Result::transpose).map(Arc::new);
        let age =
            delivered_at.zip(message.sent_at).and_then(|(at, sent)| at.duration_since(sent).ok());
        let age = age.unwrap_or_default();
        let deadline = read_timeout(&message)
            .map(|timeout| timeout.map(|timeout| received_at + timeout.saturating_sub(age)));
        let reply_queue_new_until = received_at + NEW_QUEUE_DELAY.saturating_sub(age);
        Self { message: Arc::new(message), age, deadline, reply_queue_new_until, delay }
    }

    pub(crate) fn hop(&self) -> Option<&Hop> {
        self.delay.as_deref()?.as_ref().ok()
    }

    pub(crate) fn attribute(&self, attribute: Attribute) -> Option<&str> {
        attribute.get(&self.message).map(|value| &**value)
    }

    /// The name of its route, which is empty if it names no method.
    pub(crate) fn method(&self) -> &str {
        self.attribute(Attribute::Method).unwrap_or_default()
    }

    /// None for a one-way request.
    pub(crate) fn reply_address(&self) -> Option<&Arc<str>> {
        let address = Attribute::ResponseQueueUrl.get(&self.message);
        address.filter(|address| self.delay.is_none() || ***address != *NO_ADDRESS)
    }

    /// Whether a caller waits for it, and so could try again. A one-way request that has a
    /// reply address and a deadline too says that it would rather wait.
    pub(crate) fn is_call(&self) -> bool {
        self.reply_address().is_some() && self.deadline().is_some() && !self.accepts("wait")
    }

    /// Whether the caller can read this form of reply.
    pub(crate) fn accepts(&self, word: &str) -> bool {
        accepts(&self.message, word)
    }

    pub(crate) fn job_id(&self) -> Option<&str> {
        self.attribute(Attribute::JobId).filter(|_| self.reply_address().is_none())
    }

    /// Whether its sender surely relies on a store. Others may use those attributes in their own way.
    pub(crate) fn needs_store(&self) -> bool {
        self.accepts("pointer") && (is_pointer(&self.message) || self.job_id().is_some())
    }

    /// The same with another body.
    pub(crate) fn with_body(&self, body: Arc<str>) -> Self {
        let mut copy = self.clone();
        Arc::make_mut(&mut copy.message).body = body;
        copy
    }

    /// What tells this request from others with the same reply address.
    pub(crate) fn id(&self) -> &str {
        self.attribute(Attribute::CorrelationId).unwrap_or(&self.message.message_id)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        *self.deadline.as_ref().unwrap_or(&None)
    }

    /// Waits for `work`, but not past the deadline.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match self.deadline() {
            Some(deadline) => timeout_at(deadline, work).await.ok(),
            None => Some(work.await),
        }
    }

    pub(crate) fn is_expired(&self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    /// Zero once the deadline has passed.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.deadline().map(|deadline| deadline.duration_since(Instant::now()))
    }
}

/// The time of this delivery. In doubt it errs early, so that a request neither expires nor runs too soon.
///
/// A first delivery shows it exactly; only a later one has to ask.
fn delivered_at(
    message: &ReceivedMessage,
    now: impl FnOnce() -> Option<SystemTime>,
) -> Option<SystemTime> {
    let redelivered_at = if message.receive_count > 1 { now() } else { None };
    message.first_received_at.max(redelivered_at)
}

#[cfg(test)]
mod tests;

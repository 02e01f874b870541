//! One delivery of a request, with the times that count for it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::internal::envelope::{self, Attribute};
use sqs_rpc_core::internal::limits::NEW_QUEUE_DELAY;
use tokio::time::Instant;

#[derive(Clone)]
pub(crate) struct Delivery {
    pub(crate) message: Arc<ReceivedMessage>,
    /// How long it had been in the queue.
    pub(crate) age: Duration,
    /// An error if the request's timeout is malformed.
    pub(crate) deadline: Result<Option<Instant>, String>,
    /// The reply queue is older than the request, so after this it is no longer new.
    pub(crate) reply_queue_new_until: Instant,
}

impl Delivery {
    /// `now` reads the queue's clock.
    pub(crate) fn new(
        message: ReceivedMessage,
        received_at: Instant,
        now: impl FnOnce() -> Option<SystemTime>,
    ) -> Self {
        let age = age(&message, now);
        let deadline = envelope::timeout(&message)
            .map(|timeout| timeout.map(|timeout| received_at + timeout.saturating_sub(age)));
        let reply_queue_new_until = received_at + NEW_QUEUE_DELAY.saturating_sub(age);
        Self { message: Arc::new(message), age, deadline, reply_queue_new_until }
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
        Attribute::ResponseQueueUrl.get(&self.message)
    }

    /// Whether a caller waits for it, and so could try again. A one-way request that has a
    /// reply address and a deadline too says that it would rather wait.
    pub(crate) fn is_call(&self) -> bool {
        self.reply_address().is_some() && self.deadline().is_some() && !self.accepts("wait")
    }

    /// Whether the caller can read this form of reply.
    pub(crate) fn accepts(&self, word: &str) -> bool {
        envelope::accepts(&self.message, word)
    }

    pub(crate) fn job_id(&self) -> Option<&str> {
        self.attribute(Attribute::JobId).filter(|_| self.reply_address().is_none())
    }

    /// Whether its sender surely relies on a store. Others may use those attributes in their own way.
    pub(crate) fn needs_store(&self) -> bool {
        self.accepts("pointer") && (envelope::is_pointer(&self.message) || self.job_id().is_some())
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

    /// Zero once the deadline has passed.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.deadline().map(|deadline| deadline.duration_since(Instant::now()))
    }
}

/// The age of a message at this delivery. In doubt it errs low, and so towards running.
///
/// A first delivery shows its age exactly; only a later one has to ask for the time.
fn age(message: &ReceivedMessage, now: impl FnOnce() -> Option<SystemTime>) -> Duration {
    let redelivered_at = if message.receive_count > 1 { now() } else { None };
    let delivered_at = message.first_received_at.max(redelivered_at);
    let age = delivered_at.zip(message.sent_at).and_then(|(at, sent)| at.duration_since(sent).ok());
    age.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redelivery_consults_the_clock_and_never_to_look_younger() {
        let at = |seconds| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        let mut message = ReceivedMessage::default();
        (message.sent_at, message.first_received_at, message.receive_count) = (at(100), at(103), 1);
        assert_eq!(age(&message, || at(150)).as_secs(), 3);
        message.receive_count = 2;
        assert_eq!(age(&message, || at(150)).as_secs(), 50);
        assert_eq!(age(&message, || at(90)).as_secs(), 3);
        assert_eq!(age(&message, || None).as_secs(), 3);
    }
}

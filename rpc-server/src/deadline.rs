//! How much of a request's time went by in the queue, by the queue's own clock.

use std::time::{Duration, SystemTime};

use sqs_rpc_core::ReceivedMessage;

/// The age of a message at this delivery. In doubt it errs low, and so towards running.
///
/// A first delivery shows its age exactly; only a later one has to ask for the time.
pub(crate) fn age(message: &ReceivedMessage, now: impl FnOnce() -> Option<SystemTime>) -> Duration {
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

//! What a receive asks of a queue, and why it can be refused.

use std::time::Duration;

/// From this many visible messages on, AWS's receives come back full.
pub(crate) const DEEP_QUEUE: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct ReceiveRequest {
    pub(crate) max_messages: usize,
    /// An injected fault: a lower maximum, for as long as the queue is short.
    pub(crate) max_if_short: Option<usize>,
    pub(crate) visibility: Option<Duration>,
    pub(crate) attempt_id: Option<String>,
}

impl ReceiveRequest {
    /// The most to take from a queue with this many visible messages.
    pub(crate) fn limit(&self, visible: usize) -> usize {
        let lower = self.max_if_short.filter(|_| visible < DEEP_QUEUE);
        lower.map_or(self.max_messages, |lower| lower.min(self.max_messages))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ReceiveError {
    TooManyInFlight,
    AttemptNotRetryable,
}

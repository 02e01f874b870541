//! Which faults are on.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Faults for a broker to inject. Each chance runs from 0.0 (never, the default) to 1.0 (always).
///
/// With [`BrokerBuilder::seed`](crate::BrokerBuilder::seed), the same requests in the same order
/// meet the same faults.
///
/// ```
/// # use serde_json::json;
/// # use sqs_broker::{Broker, Faults};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), sqs_broker::Error> {
/// let broker = Broker::builder().seed(7).build();
/// broker.request("CreateQueue", json!({"QueueName": "jobs"})).await?;
/// broker.set_faults(Faults::new().duplicates(1.0));
///
/// broker.request("SendMessage", json!({"QueueUrl": "jobs", "MessageBody": "once"})).await?;
/// let receive = json!({"QueueUrl": "jobs", "MaxNumberOfMessages": 10});
/// let messages = &broker.request("ReceiveMessage", receive).await?["Messages"];
/// assert_eq!([&messages[0]["Body"], &messages[1]["Body"]], ["once", "once"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Faults {
    pub(crate) duplicates: f64,
    pub(crate) reordering: f64,
    pub(crate) throttling: f64,
    pub(crate) server_errors: f64,
    pub(crate) lost_responses: f64,
    pub(crate) failed_entries: f64,
    pub(super) latency: (Duration, Duration),
    pub(super) lingering_polls: bool,
    pub(super) partial_receives: f64,
    pub(super) new_queue_delay: Duration,
    pub(super) deleted_queue_delay: Duration,
    pub(super) count_lag: Duration,
    pub(super) rate_limits: bool,
    pub(crate) denials: f64,
    pub(super) clock_skew: Duration,
    /// Whether errors have SQS's own text and no more.
    pub(super) hides_hints: bool,
}

impl Faults {
    /// No faults.
    pub fn new() -> Self {
        Self::default()
    }

    /// All that a healthy AWS account meets: partial receives, latency, new and deleted queues that
    /// take a while, lagging counts, rate limits, duplicates, reordering and lingering polls.
    ///
    /// The broker's manual lists the figures, which follow what is known of AWS and can change.
    pub fn like_aws() -> Self {
        Self { hides_hints: true, ..Self::new() }
            .partial_receives(1.0)
            .latency(Duration::from_millis(5)..=Duration::from_millis(50))
            .new_queue_delay(Duration::from_secs(1))
            .deleted_queue_delay(Duration::from_secs(60))
            .count_lag(Duration::from_secs(60))
            .rate_limits(true)
            .duplicates(0.001)
            .reordering(0.1)
            .lingering_polls(true)
    }

    /// A message sent to a standard queue is delivered twice, even if the first copy is deleted.
    pub fn duplicates(self, chance: f64) -> Self {
        Self { duplicates: chance, ..self }
    }

    /// A message sent to a standard queue falls behind some of the next 16.
    pub fn reordering(self, chance: f64) -> Self {
        Self { reordering: chance, ..self }
    }

    /// A request is refused with `RequestThrottled`.
    pub fn throttling(self, chance: f64) -> Self {
        Self { throttling: chance, ..self }
    }

    /// A request fails with status 500 before it takes effect.
    pub fn server_errors(self, chance: f64) -> Self {
        Self { server_errors: chance, ..self }
    }

    /// A request takes effect, and then its connection closes with no answer.
    pub fn lost_responses(self, chance: f64) -> Self {
        Self { lost_responses: chance, ..self }
    }

    /// One entry of a batch fails with `InternalError` while its neighbours succeed.
    pub fn failed_entries(self, chance: f64) -> Self {
        Self { failed_entries: chance, ..self }
    }

    /// Each request takes longer by a time from this range: half before it takes effect, half after.
    pub fn latency(self, range: RangeInclusive<Duration>) -> Self {
        Self { latency: range.into_inner(), ..self }
    }

    /// A long poll goes on after its client has left, and can take messages that nobody sees.
    pub fn lingering_polls(self, linger: bool) -> Self {
        Self { lingering_polls: linger, ..self }
    }

    /// A receive on a standard queue with under 1,000 visible messages gives only 1 to 3 of them.
    pub fn partial_receives(self, chance: f64) -> Self {
        Self { partial_receives: chance, ..self }
    }

    /// A queue is reported missing for this long after `CreateQueue` has made it.
    pub fn new_queue_delay(self, delay: Duration) -> Self {
        Self { new_queue_delay: delay, ..self }
    }

    /// Sends to a queue succeed for this long after it was deleted. Their messages are dropped.
    pub fn deleted_queue_delay(self, delay: Duration) -> Self {
        Self { deleted_queue_delay: delay, ..self }
    }

    /// `GetQueueAttributes` repeats a queue's message counts for this long before it counts again.
    pub fn count_lag(self, lag: Duration) -> Self {
        Self { count_lag: lag, ..self }
    }

    /// Throttles past 30 requests a second for each tagging action, and past 300 for each kind of
    /// send, receive or delete on a FIFO queue that is not in high-throughput mode.
    pub fn rate_limits(self, limit: bool) -> Self {
        Self { rate_limits: limit, ..self }
    }

    /// A request for a queue is refused as one that "does not exist or you do not have access to".
    pub fn denials(self, chance: f64) -> Self {
        Self { denials: chance, ..self }
    }

    /// Every time that the broker shows is this far ahead, as it seems to a host whose clock is
    /// slow. A request that is dated over 15 minutes behind gets "Signature expired".
    pub fn clock_skew(self, lead: Duration) -> Self {
        Self { clock_skew: lead, ..self }
    }
}

//! Misbehaviour that real SQS is allowed to show.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::clock::millis;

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
    latency: (Duration, Duration),
    lingering_polls: bool,
}

impl Faults {
    /// No faults.
    pub fn new() -> Self {
        Self::default()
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
}

/// Rolls the dice for a broker's [`Faults`].
#[derive(Debug)]
pub(crate) struct Dice {
    /// Keeps the lock off the path of a broker with no faults.
    loaded: AtomicBool,
    state: Mutex<(Faults, Rng)>,
}

impl Dice {
    const MOST_PLACES_BEHIND: u64 = 16;

    pub(crate) fn new(rng: Rng) -> Self {
        Self { loaded: AtomicBool::new(false), state: Mutex::new((Faults::new(), rng)) }
    }

    pub(crate) fn load(&self, faults: Faults) {
        let mut state = self.state.lock();
        self.loaded.store(faults != Faults::new(), Ordering::Relaxed);
        state.0 = faults;
    }

    fn roll<T: Default>(&self, roll: impl FnOnce(&Faults, &mut Rng) -> T) -> T {
        if !self.loaded.load(Ordering::Relaxed) {
            return T::default();
        }
        let (faults, rng) = &mut *self.state.lock();
        roll(faults, rng)
    }

    pub(crate) fn strikes(&self, chance: fn(&Faults) -> f64) -> bool {
        self.roll(|faults, rng| rng.f64() < chance(faults))
    }

    pub(crate) fn places_behind(&self) -> u64 {
        self.roll(|faults, rng| {
            if rng.f64() < faults.reordering {
                rng.u64(2..=Self::MOST_PLACES_BEHIND + 1)
            } else {
                0
            }
        })
    }

    pub(crate) fn latency(&self) -> Duration {
        self.roll(|&Faults { latency: (least, most), .. }, rng| {
            Duration::from_millis(rng.u64(millis(least)..=millis(most.max(least))))
        })
    }

    pub(crate) fn polls_linger(&self) -> bool {
        self.roll(|faults, _| faults.lingering_polls)
    }

    /// Whether a receive that is dropped may still take messages.
    pub(crate) fn can_strand_messages(&self) -> bool {
        self.roll(|faults, _| faults.lingering_polls || faults.latency != Default::default())
    }
}

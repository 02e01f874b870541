//! Long polling of one queue: one poll when idle, more while messages wait for them.

mod demand;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep_until};

use self::demand::{Demand, was_late};
use super::budget::{Budget, HeldBytes};
use super::health::HealthCell;
use super::log_limit::LogLimit;
use super::setup::{SetupError, require};
use super::sqs_client::SqsClient;
use crate::protocol::{MAX_POLL_WAIT, ReceivedMessage};
use crate::transport::{ReceiveOptions, TransportError};
use crate::warn_limited;

/// Checks a user's setting for the length of a long poll.
pub fn check_poll_wait(wait: Duration) -> Result<(), SetupError> {
    require(
        (Duration::from_secs(1)..=MAX_POLL_WAIT).contains(&wait) && wait.subsec_nanos() == 0,
        format_args!("the poll wait must be whole seconds from 1 to 20, not {wait:?}"),
    )
}

/// What one poll brought.
#[derive(Debug)]
pub struct Received {
    /// The messages; there may be none.
    pub messages: Vec<ReceivedMessage>,
    /// The slots that the poll reserved, one for each message that it asked for.
    pub slots: OwnedSemaphorePermit,
    /// When the response arrived.
    pub at: Instant,
    pub took: Duration,
    /// What the poll was expected to bring.
    _expected: Option<HeldBytes>,
}

/// Keeps long polls open on a queue. Dropping it abandons them.
#[derive(Debug)]
pub struct Poller {
    sqs: Arc<SqsClient>,
    queue: Arc<str>,
    options: ReceiveOptions,
    slots: Arc<Semaphore>,
    budget: Arc<Budget>,
    health: HealthCell,
    polls: JoinSet<Result<Received, TransportError>>,
    demand: Demand,
    failures: u32,
    paused_until: Option<Instant>,
    singly_until: Option<Instant>,
    failure_log: LogLimit,
}

impl Poller {
    /// A poller that never has more than `slots` messages asked for or held by its owner, and that
    /// opens no poll while `budget` is spent.
    pub fn new(
        sqs: Arc<SqsClient>,
        queue: Arc<str>,
        mut options: ReceiveOptions,
        slots: usize,
        budget: Arc<Budget>,
        health: HealthCell,
    ) -> Self {
        options.max_messages = options.max_messages.min(slots);
        // An earlier error was about another queue.
        health.set_error(None);
        Self {
            sqs,
            queue,
            options,
            slots: Arc::new(Semaphore::new(slots)),
            budget,
            health,
            polls: JoinSet::new(),
            demand: Demand::new(),
            failures: 0,
            paused_until: None,
            singly_until: None,
            failure_log: LogLimit::default(),
        }
    }

    /// Opens polls as needed and gives the result of the next to end. A failure is already logged,
    /// and delays the next poll.
    ///
    /// # Cancel safety
    /// Safe: open polls live on, and their results wait for the next call.
    pub async fn next(&mut self) -> Result<Received, TransportError> {
        loop {
            let (batch, polls) = match self.singly_until {
                Some(until) if Instant::now() < until => (1, 1),
                _ => (self.options.max_messages, self.demand.polls()),
            };
            let missing = polls.saturating_sub(self.polls.len());
            let usual = self.demand.size().min(batch);
            // While one poll is listening, another is worth its request only at the usual size.
            let at_least = if self.polls.is_empty() { 1 } else { usual };
            // It asks for more than that only with slots that no other poll needs.
            let at_most = (self.slots.available_permits() / missing.max(1)).clamp(usual, batch);
            let reserving = async {
                let mut slots = reserve(&self.slots, at_least, at_most, self.paused_until).await;
                // Last, since replies can spend the budget during the wait for slots.
                let fitting = self.budget.room_for(self.demand.message_bytes()).await;
                slots.split(fitting.min(batch)).unwrap_or(slots)
            };
            tokio::select! {
                biased;
                slots = reserving, if missing > 0 => self.open(slots),
                Some(ended) = self.polls.join_next() => {
                    if let Ok(result) = ended {
                        self.adapt(&result);
                        return result;
                    }
                }
            }
        }
    }

    /// Gives what an open poll brings, opening no other; `None` once all have ended.
    pub async fn drain(&mut self) -> Option<Received> {
        loop {
            if let Ok(Ok(received)) = self.polls.join_next().await? {
                return Some(received);
            }
        }
    }

    /// Asks for one message at a time, until then.
    pub fn go_singly(&mut self, until: Option<Instant>) {
        self.singly_until = until;
    }

    pub fn is_polling(&self) -> bool {
        !self.polls.is_empty()
    }

    /// Drops the open polls. What has already arrived can still be drained.
    pub fn abandon(&mut self) {
        self.polls.abort_all();
    }

    fn open(&mut self, slots: OwnedSemaphorePermit) {
        self.paused_until = None;
        let (sqs, queue) = (self.sqs.clone(), self.queue.clone());
        let options = ReceiveOptions { max_messages: slots.num_permits(), ..self.options };
        let _expected = self.budget.take(options.max_messages, self.demand.message_bytes());
        self.polls.spawn(async move {
            let (messages, took) = sqs.receive(&queue, options).await?;
            Ok(Received { messages, slots, at: Instant::now(), took, _expected })
        });
    }

    fn adapt(&mut self, result: &Result<Received, TransportError>) {
        match result {
            Ok(Received { messages, slots, at, took, .. }) => {
                self.demand.note_bytes(messages);
                if messages.is_empty() {
                    self.demand.idle(self.polls.len());
                } else {
                    let was_late = was_late(messages, *took, self.sqs.round_trip());
                    self.demand.served(slots.num_permits(), messages.len(), was_late);
                }
                self.failures = 0;
                self.paused_until = None;
                self.health.poll_succeeded(*at);
            }
            Err(error) => {
                self.demand.idle(self.polls.len());
                // Polls that were open together and fail together count as one failure.
                if self.paused_until.is_none() {
                    self.failures = self.failures.saturating_add(1);
                    self.paused_until = Some(Instant::now() + self.sqs.pause_after(self.failures));
                }
                self.health.set_error(Some(error.clone()));
                warn_limited!(self.failure_log, queue = %self.queue, %error, "a poll failed");
            }
        }
    }
}

/// Waits for `at_least` slots, and takes up to `at_most`.
async fn reserve(
    slots: &Arc<Semaphore>,
    at_least: usize,
    at_most: usize,
    not_before: Option<Instant>,
) -> OwnedSemaphorePermit {
    if let Some(instant) = not_before {
        sleep_until(instant).await;
    }
    let count = u32::try_from(at_least).expect("a batch is at most 10");
    let mut reserved = slots.clone().acquire_many_owned(count).await.expect("never closed");
    if at_least + slots.available_permits() < at_most {
        // Slots come free in bursts, when a batch of replies is accepted: let the burst end.
        yield_now().await;
    }
    while reserved.num_permits() < at_most
        && let Ok(slot) = slots.clone().try_acquire_owned()
    {
        reserved.merge(slot);
    }
    reserved
}

//! Long polling of one queue: one poll when idle, more while messages wait for them.

mod demand;
mod slots;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use self::demand::{Demand, was_late};
use self::slots::Slots;
use super::budget::{Budget, HeldBytes};
use super::health::HealthCell;
use super::log_limit::LogLimit;
use super::setup::{SetupError, require};
use super::sqs_client::SqsClient;
use crate::protocol::{MAX_POLL_WAIT, ReceivedMessage};
use crate::transport::{ReceiveOptions, TransportError};
use crate::warn_limited;

/// The shortest that SQS has. What was lent for a burst must not stay on offer after it.
const LOAN_WAIT: Duration = Duration::from_secs(1);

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
    slots: Slots,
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
    /// A poller that never has more messages asked for or held by its owner than `slots` and those
    /// that it is lent, and that opens no poll while `budget` is spent.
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
            slots: Slots::new(slots),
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
    /// and delays the next poll. `extra` says how many slots the owner can lend at the moment.
    ///
    /// # Cancel safety
    /// Safe: open polls live on, and their results wait for the next call.
    pub async fn next(&mut self, extra: impl Fn() -> usize) -> Result<Received, TransportError> {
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
            let at_most = (self.slots.free() / missing.max(1)).clamp(usual, batch);
            let reserving = async {
                if let Some(instant) = self.paused_until {
                    sleep_until(instant).await;
                }
                let mut slots = self.slots.reserve(at_least, at_most).await;
                // Last, since replies can spend the budget during the wait for slots.
                let fitting = self.budget.room_for(self.demand.message_bytes()).await;
                slots.split(fitting.min(batch)).unwrap_or(slots)
            };
            tokio::select! {
                biased;
                slots = reserving, if missing > 0 => {
                    if let Some(slots) = self.slots.settle(slots, extra()) {
                        self.open(slots);
                    }
                }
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

    /// Asks for up to this many messages in each poll from now on.
    pub fn set_batch(&mut self, batch: usize) {
        self.options.max_messages = batch.min(self.slots.own);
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
        let wait = if self.slots.uses_loan() { LOAN_WAIT } else { self.options.wait };
        let options = ReceiveOptions { max_messages: slots.num_permits(), wait, ..self.options };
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
                    // A quota is free again within a second.
                    let most = if error.is_throttling() { 2 } else { u32::MAX };
                    self.failures = self.failures.saturating_add(1).min(most);
                    self.paused_until = Some(Instant::now() + self.sqs.pause_after(self.failures));
                }
                self.health.set_error(Some(error.clone()));
                warn_limited!(self.failure_log, queue = %self.queue, %error, "a poll failed");
            }
        }
    }
}

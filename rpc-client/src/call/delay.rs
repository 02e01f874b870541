//! When a one-way request or a job is to run.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sqs_rpc_core::protocol::{MAX_DELAY, MAX_MESSAGE_DELAY, millis, queue_name};
use sqs_rpc_core::runtime::SqsClient;
use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{Failure, FailureKind};

/// The queue's clock is read in whole seconds, rounded down, and nothing may run early.
const CLOCK_STEP: Duration = Duration::from_secs(1);

/// As the sender has said it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    After(Duration),
    At(SystemTime),
}

/// The same, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    pub(super) when: When,
    /// On the queue's clock.
    pub(crate) time: SystemTime,
    pub(crate) instant: Instant,
    /// From when it was sent.
    pub(crate) delay: Duration,
}

/// Any answer shows the queue's clock, a denial too.
async fn read_clock(sqs: &SqsClient, queue: &str) {
    for failures in 1.. {
        let asked = sqs.attempt(sqs.transport().queue_url(queue_name(queue))).await;
        if sqs.transport().now().is_some() || !asked.is_err_and(|error| error.is_transient()) {
            return;
        }
        sleep(sqs.pause_after(failures)).await;
    }
}

impl When {
    /// As a job's fingerprint has it.
    pub(super) fn describe(self) -> String {
        match self {
            Self::After(delay) => format!("after {}", millis(delay)),
            Self::At(time) => format!("at {}", time.duration_since(UNIX_EPOCH).map_or(0, millis)),
        }
    }

    pub(super) async fn resolve(
        self,
        sqs: &SqsClient,
        queue: &str,
        deadline: Instant,
    ) -> Result<Due, Failure> {
        let is_left_to_sqs = matches!(self, Self::After(delay) if delay <= MAX_MESSAGE_DELAY);
        if !is_left_to_sqs && sqs.transport().now().is_none() {
            let unread = "timed out before SQS had shown its clock, which a delay goes by";
            timeout_at(deadline, read_clock(sqs, queue))
                .await
                .map_err(|_| Failure::unsent(FailureKind::TimedOut, unread))?;
        }
        let now = sqs.now();
        let delay = match self {
            Self::After(delay) => delay,
            Self::At(time) => time.duration_since(now).unwrap_or_default(),
        };
        if delay > MAX_DELAY {
            return Err(Failure::invalid("a request can be delayed for 366 days at most"));
        }
        let time = match self {
            Self::After(delay) => now + delay + CLOCK_STEP,
            Self::At(time) => time,
        };
        Ok(Due { when: self, time, instant: Instant::now() + delay, delay })
    }
}

impl Due {
    /// Whether it is more than SQS can delay, so that servers must pass it on.
    pub(super) fn takes_hops(&self) -> bool {
        self.delay > MAX_MESSAGE_DELAY
    }

    pub(super) fn left(&self) -> Duration {
        self.instant.duration_since(Instant::now())
    }
}

//! Whether a failed call is made again, and when. It sends nothing itself.

use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::internal::limits::MAX_RETENTION;
use sqs_rpc_core::internal::{Entropy, backoff, require};
use sqs_rpc_core::{RejectionCode, SetupError};

use crate::error::{Execution, Failure, FailureKind};
use crate::group_turns::GroupOrder;
use crate::known_methods::KnownMethods;

/// Flat, since each try is a new draw among the servers, and waiting longer improves nothing.
const UNKNOWN_METHOD_PAUSE: Duration = Duration::from_millis(100);
/// For a method that exists, but only on servers that are busy.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

/// A policy for [`ClientBuilder::retry`](crate::ClientBuilder::retry). A retry is a new call, within
/// the timeout of the first.
///
/// | Failure | Is retried |
/// |---|---|
/// | A missing queue, a lost reply queue or a failed interceptor, if the handler did not run | Yes |
/// | The rejection `overloaded` | Yes, and no sooner than the server asks |
/// | `UnknownMethod`, which is how a rolling deploy looks | Yes, every 100 ms and outside the budget |
/// | A failure of the first row after which the handler may have run | Only with an idempotency key |
/// | `Internal`, since a panic may follow the handler's effect | Only with a key, for an [idempotent](crate::Method::IDEMPOTENT) method |
/// | Any other, and the method's own error | No |
///
/// A request of a FIFO group is not retried once the client has made a later one in that group.
///
/// ```
/// # use std::time::Duration;
/// let patient = sqs_rpc_client::Retry::default()
///     .max_attempts(8)
///     .backoff(Duration::from_secs(1), Duration::from_secs(10));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a policy does nothing until it is given to a client"]
pub struct Retry {
    max_attempts: u32,
    first_pause: Duration,
    longest_pause: Duration,
    ratio: f64,
    reserve: u32,
    unknown_method_retries: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 5,
            first_pause: Duration::from_millis(200),
            longest_pause: Duration::from_secs(5),
            ratio: 0.2,
            reserve: 100,
            unknown_method_retries: 30,
        }
    }
}

impl Retry {
    /// How often a call is made at most, the first time included. Default: 5.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// The first pause, which doubles with each retry, and the longest. Each varies by a fifth.
    /// Default: 200 ms and 5 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_pause: first, longest_pause: longest, ..self }
    }

    /// Bounds the retries of the whole client, so that they cannot multiply an overload. Each call
    /// earns `ratio` of a retry, and up to `reserve` are saved. Default: 0.2 and 100.
    pub fn budget(self, ratio: f64, reserve: u32) -> Self {
        Self { ratio, reserve, ..self }
    }

    /// After how many retries an unknown method is taken to be misspelt. Default: 30.
    ///
    /// Retries go on after that, once a second, while other calls of the client show that the method
    /// exists: one was answered in the last minute, or has been with a server for two seconds.
    pub fn unknown_method_retries(self, unknown_method_retries: u32) -> Self {
        Self { unknown_method_retries, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), SetupError> {
        require(self.max_attempts > 0, "a retry policy's max_attempts must be at least 1")?;
        require(
            self.first_pause <= self.longest_pause && self.longest_pause <= MAX_RETENTION,
            "a retry policy's longest pause must be from its first pause to 14 days",
        )?;
        require(
            self.ratio.is_finite() && self.ratio >= 0.0 && self.reserve > 0,
            "a retry budget needs a ratio of at least 0 and a reserve of at least 1",
        )
    }
}

/// A client's policy, with what its calls share.
#[derive(Debug)]
pub(crate) struct Retries {
    policy: Retry,
    balance: Mutex<f64>,
    pub(crate) methods: KnownMethods,
    pub(crate) groups: GroupOrder,
}

/// The attempts of one call.
pub(crate) struct Attempts<'a> {
    retries: &'a Retries,
    has_key: bool,
    is_idempotent: bool,
    failures: u32,
    unknown: u32,
}

impl Retries {
    pub(crate) fn new(policy: Retry) -> Self {
        Self {
            balance: Mutex::new(policy.reserve.into()),
            policy,
            methods: KnownMethods::default(),
            groups: GroupOrder::default(),
        }
    }

    /// For a call whose first attempt has ended. It earns its share only now, or a burst would earn
    /// while the reserve is still full.
    pub(crate) fn after_first(&self, has_key: bool, is_idempotent: bool) -> Attempts<'_> {
        let mut balance = self.balance.lock();
        *balance = (*balance + self.policy.ratio).min(self.policy.reserve.into());
        Attempts { retries: self, has_key, is_idempotent, failures: 0, unknown: 0 }
    }
}

impl Attempts<'_> {
    /// The pause before the next attempt, or none if `failure` is the end.
    pub(crate) fn pause_after(
        &mut self,
        failure: &Failure,
        time_left: Duration,
        method_exists: impl FnOnce() -> bool,
        entropy: &Entropy,
    ) -> Option<Duration> {
        let Retries { policy, balance, .. } = self.retries;
        let in_time = |pause| (pause < time_left).then_some(pause);
        if failure.kind() == FailureKind::UnknownMethod {
            self.unknown = self.unknown.saturating_add(1);
            let pause = match policy.unknown_method_retries {
                most if self.unknown <= most => UNKNOWN_METHOD_PAUSE,
                // Old servers answer at once, so while the new ones are busy they get every try.
                1.. if method_exists() => BUSY_PAUSE,
                _ => return None,
            };
            return in_time(entropy.jitter(pause));
        }
        self.failures += 1;
        if self.failures >= policy.max_attempts || !self.is_retryable(failure) {
            return None;
        }
        let own = entropy.jitter(backoff(policy.first_pause, policy.longest_pause, self.failures));
        let asked = failure.rejection().and_then(|rejection| rejection.retry_after());
        let pause = in_time(own.max(asked.unwrap_or_default()))?;
        let mut balance = balance.lock();
        (*balance >= 1.0).then(|| *balance -= 1.0)?;
        Some(pause)
    }

    fn is_retryable(&self, failure: &Failure) -> bool {
        use FailureKind::{Intercepted, Internal, QueueMissing, ReplyQueueLost};
        match failure.kind() {
            Intercepted | QueueMissing | ReplyQueueLost => {
                self.has_key || failure.execution() == Execution::DidNotRun
            }
            Internal => self.has_key && self.is_idempotent,
            // It risks no more than a redelivery, which is always possible.
            _ => failure.rejection().is_some_and(|it| it.code() == RejectionCode::Overloaded),
        }
    }
}

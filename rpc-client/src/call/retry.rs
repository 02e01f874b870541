//! Whether a failed call is made again, and when. It sends nothing itself.

use std::time::Duration;

use derive_setters::Setters;
use parking_lot::Mutex;
use sqs_rpc_core::protocol::MAX_RETENTION;
use sqs_rpc_core::runtime::{Backoff, Entropy, require};
use sqs_rpc_core::{RejectionCode, SetupError};
use tokio::time::Instant;

use super::known_methods::{KnownMethods, Name, UnderWay};
use crate::error::{Execution, Failure, FailureKind};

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
#[derive(Clone, Debug, Setters)]
#[setters(generate = false)]
#[must_use = "a policy does nothing until it is given to a client"]
pub struct Retry {
    /// How often a call is made at most, the first time included. Default: 5.
    #[setters(generate)]
    max_attempts: u32,
    pauses: Backoff,
    ratio: f64,
    reserve: u32,
    /// After how many retries an unknown method is taken to be misspelt. Default: 30.
    ///
    /// Retries go on after that, once a second, while other calls of the client show that the method
    /// exists: one was answered in the last minute, or has been with a server for two seconds.
    #[setters(generate)]
    unknown_method_retries: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 5,
            pauses: Backoff(Duration::from_millis(200), Duration::from_secs(5)),
            ratio: 0.2,
            reserve: 100,
            unknown_method_retries: 30,
        }
    }
}

impl Retry {
    /// The first pause, which doubles with each retry, and the longest. Each varies by a fifth.
    /// Default: 200 ms and 5 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { pauses: Backoff(first, longest), ..self }
    }

    /// Bounds the retries of the whole client, so that they cannot multiply an overload. Each call
    /// earns `ratio` of a retry, and up to `reserve` are saved. Default: 0.2 and 100.
    pub fn budget(self, ratio: f64, reserve: u32) -> Self {
        Self { ratio, reserve, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), SetupError> {
        require(self.max_attempts > 0, "a retry policy's max_attempts must be at least 1")?;
        require(
            (self.pauses.0..=MAX_RETENTION).contains(&self.pauses.1),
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
    methods: KnownMethods,
}

/// The attempts of one request.
pub(super) struct Attempts<'a> {
    retries: &'a Retries,
    entropy: &'a Entropy,
    /// None if no reply will show whether its method exists.
    name: Option<Name>,
    under_way: Option<UnderWay<'a>>,
    has_key: bool,
    is_idempotent: bool,
    failures: u32,
    unknown: u32,
}

impl Retries {
    pub(super) fn new(policy: Retry) -> Self {
        Self { balance: Mutex::new(policy.reserve.into()), policy, methods: KnownMethods::new() }
    }

    pub(super) fn attempts<'a>(
        &'a self,
        name: Option<Name>,
        has_key: bool,
        is_idempotent: bool,
        entropy: &'a Entropy,
    ) -> Attempts<'a> {
        let (under_way, failures, unknown) = Default::default();
        Attempts {
            retries: self,
            entropy,
            name,
            under_way,
            has_key,
            is_idempotent,
            failures,
            unknown,
        }
    }
}

impl Attempts<'_> {
    pub(super) fn begin_attempt(&mut self) {
        self.under_way = self.name.clone().map(|name| self.retries.methods.begin(name));
    }

    /// Gives the pause before the next attempt, or none if this is the end.
    pub(super) fn end_attempt(
        &mut self,
        failure: Option<&Failure>,
        deadline: Instant,
    ) -> Option<Duration> {
        let Retries { policy, balance, methods } = self.retries;
        self.under_way.take().iter_mut().for_each(|it| it.was_answered = failure.is_none());
        let mut balance = balance.lock();
        // A call earns its share only now, or a burst would earn while the reserve is still full.
        if self.failures == 0 && self.unknown == 0 {
            *balance = (*balance + policy.ratio).min(policy.reserve.into());
        }
        let failure = failure?;
        let in_time = |pause| (pause < deadline.duration_since(Instant::now())).then_some(pause);
        if failure.kind() == FailureKind::UnknownMethod {
            self.unknown = self.unknown.saturating_add(1);
            let pause = match policy.unknown_method_retries {
                most if self.unknown <= most => UNKNOWN_METHOD_PAUSE,
                // Old servers answer at once, so while the new ones are busy they get every try.
                1.. if methods.exists(self.name.as_ref()?) => BUSY_PAUSE,
                _ => return None,
            };
            return in_time(self.entropy.jitter(pause));
        }
        self.failures += 1;
        if self.failures >= policy.max_attempts || !self.is_retryable(failure) {
            return None;
        }
        let own = self.entropy.jitter(policy.pauses.after(self.failures));
        let asked = failure.rejection().and_then(|rejection| rejection.retry_after());
        let pause = in_time(own.max(asked.unwrap_or_default()))?;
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

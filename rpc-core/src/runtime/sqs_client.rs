//! A transport with the guards that every request needs.

use std::panic::AssertUnwindSafe;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::backoff::Backoff;
use super::entropy::Entropy;
use super::setup::{SetupError, require};
use super::thread::Thread;
use crate::protocol::{
    ALWAYS_FITS_BYTES, OutgoingMessage, QueuePath, ReceivedMessage, message_size,
};
use crate::transport::TransportErrorKind::{QueueMissing, Refused, Uncertain};
use crate::transport::{
    BatchResult, Properties, ReceiveOptions, Transport, TransportError, stopwatch,
};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// A send gets a second more for each of these, so that a slow uplink is not taken for a hang.
const SLOW_BYTES_PER_SECOND: usize = 100_000;
/// Allowed beyond a poll's wait. Generous, as the response can hold 10 MiB.
const RECEIVE_MARGIN: Duration = Duration::from_secs(10);
/// Set-up starts no attempt later than this, so that a wrong endpoint shows at once.
const SETUP_PATIENCE: Duration = Duration::from_secs(2);
const PAUSES: Backoff = Backoff(Duration::from_millis(200), Duration::from_secs(5));

/// Whether a set-up failed because its queue was reported missing, be it so or not.
pub fn queue_may_be_missing(error: &SetupError) -> bool {
    match error {
        SetupError::Sqs { cause, .. } => cause.may_be_missing(),
        other => matches!(other, SetupError::QueueMissing(_)),
    }
}

/// Whether a message of `size` bytes may have been refused for its queue's `MaximumMessageSize`,
/// which has no code of its own.
pub fn may_be_too_large(error: &TransportError, size: usize) -> bool {
    let says_so = |code: &str| code == "InvalidParameterValue" || code.ends_with("RequestTooLong");
    size > ALWAYS_FITS_BYTES && error.code().is_some_and(says_so)
}

/// A result for each of a batch's entries, even if it failed as a whole or the transport gave too few.
pub fn each_result(batch: BatchResult, entries: usize) -> Vec<Result<(), TransportError>> {
    let mut results = batch.unwrap_or_else(|error| vec![Err(error); entries]);
    let missing = || Err(TransportError::new(Uncertain, "no result for a batch entry"));
    results.resize_with(entries, missing);
    results
}

/// One client's or server's way to SQS: each request is counted, and ends in bounded time.
#[derive(derive_more::Debug)]
#[debug("SqsClient {{ requests: {:?}, .. }}", self.shared.requests)]
pub struct SqsClient {
    transport: Box<dyn Transport>,
    /// Some if its requests are made off the caller's runtime.
    thread: Option<Thread>,
    shared: Arc<SqsShared>,
}

/// What a client has in common with its twin [on another thread](SqsClient::on_own_thread).
struct SqsShared {
    entropy: Entropy,
    requests: AtomicU64,
    round_trip: Mutex<Duration>,
}

impl SqsClient {
    /// Wraps `transport`. A `seed` makes ids and jitter repeatable.
    pub fn new(transport: Box<dyn Transport>, seed: Option<u64>) -> Arc<Self> {
        let (requests, round_trip) = Default::default();
        let shared = Arc::new(SqsShared { entropy: Entropy::new(seed), requests, round_trip });
        Arc::new(Self { transport, thread: None, shared })
    }

    /// A twin with a thread and connections of its own. A task is not enough: one blocked worker can
    /// leave a whole runtime's timers and sockets unattended.
    ///
    /// In process this is the same client, since fake time and seeds need one runtime.
    pub async fn on_own_thread(self: &Arc<Self>) -> Result<Arc<Self>, SetupError> {
        let Some(transport) = self.transport.with_own_connections() else {
            return Ok(self.clone());
        };
        let thread = Thread::start().await.map_err(|error| {
            SetupError::Invalid(format!("could not start the thread that renews leases: {error}"))
        })?;
        Ok(Arc::new(Self { transport, thread: Some(thread), shared: self.shared.clone() }))
    }

    pub fn has_own_thread(&self) -> bool {
        self.thread.is_some()
    }

    /// Runs `task` where this client's requests belong.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(
        &self,
        task: F,
    ) -> JoinHandle<F::Output> {
        match &self.thread {
            Some(thread) => thread.runtime.spawn(task),
            None => tokio::spawn(task),
        }
    }

    /// The time on the queue's clock. The host's stands in until SQS has told it.
    pub fn now(&self) -> SystemTime {
        self.transport.now().unwrap_or_else(SystemTime::now)
    }

    /// The bare transport. Its requests belong inside [`attempt`](Self::attempt) or
    /// [`set_up`](Self::set_up).
    pub fn transport(&self) -> &dyn Transport {
        &*self.transport
    }

    /// The source of ids and jitter.
    pub fn entropy(&self) -> &Entropy {
        &self.shared.entropy
    }

    /// How many SQS requests were started.
    pub fn requests(&self) -> u64 {
        self.shared.requests.load(Ordering::Relaxed)
    }

    /// How long requests other than polls have lately taken; zero before the first.
    pub(super) fn round_trip(&self) -> Duration {
        *self.shared.round_trip.lock()
    }

    /// How long to pause after this many failures in a row.
    pub fn pause_after(&self, failures: u32) -> Duration {
        self.shared.entropy.jitter(PAUSES.after(failures))
    }

    /// Makes one request.
    pub async fn attempt<T>(
        &self,
        request: impl Future<Output = Result<T, TransportError>>,
    ) -> Result<T, TransportError> {
        let (value, took) = self.attempt_within(ATTEMPT_TIMEOUT, request).await?;
        let mut mean = self.shared.round_trip.lock();
        *mean = if mean.is_zero() { took } else { (*mean * 3 + took) / 4 };
        Ok(value)
    }

    async fn attempt_within<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, TransportError>>,
    ) -> Result<(T, Duration), TransportError> {
        self.shared.requests.fetch_add(1, Ordering::Relaxed);
        metrics::counter!("sqs_rpc_sqs_requests_total").increment(1);
        // A panic in a user's transport must not take the entries of a batch with it, unanswered.
        match stopwatch::within(limit, AssertUnwindSafe(request).catch_unwind()).await {
            Some((Ok(result), took)) => Ok((result?, took)),
            Some((Err(_), _)) => Err(TransportError::new(Uncertain, "the transport panicked")),
            None => Err(TransportError::new(Uncertain, format!("no answer from SQS in {limit:?}"))),
        }
    }

    /// Makes a request that someone is waiting on, retrying for a few seconds only.
    ///
    /// `verb` and `queue` describe it in the error, as in "could not *create* the queue *jobs*".
    pub async fn set_up<T, F: Future<Output = Result<T, TransportError>>>(
        &self,
        verb: &str,
        queue: &str,
        request: impl Fn() -> F,
    ) -> Result<T, SetupError> {
        self.set_up_new(Duration::ZERO, verb, queue, request).await
    }

    /// Like [`set_up`](Self::set_up), for a queue that may take `delay` to appear.
    pub async fn set_up_new<T, F: Future<Output = Result<T, TransportError>>>(
        &self,
        delay: Duration,
        verb: &str,
        queue: &str,
        request: impl Fn() -> F,
    ) -> Result<T, SetupError> {
        let appears_by = Instant::now() + delay;
        let (mut give_up_at, mut failures) = (Instant::now() + SETUP_PATIENCE, 0);
        loop {
            let asked_at = Instant::now();
            let cause = match self.attempt(request()).await {
                Ok(value) => return Ok(value),
                Err(cause) => cause,
            };
            if cause.may_be_missing() && asked_at < appears_by {
                sleep(self.pause_after(1)).await;
                give_up_at = Instant::now() + SETUP_PATIENCE;
                continue;
            }
            if cause.kind() == QueueMissing {
                return Err(SetupError::QueueMissing(queue.to_owned()));
            }
            failures += 1;
            if failures == 1 && cause.code().is_some() {
                // SQS has answered, so the time went to something else, such as credentials.
                give_up_at = Instant::now() + SETUP_PATIENCE;
            }
            let pause = self.pause_after(failures);
            if !cause.is_transient() || Instant::now() + pause > give_up_at {
                return Err(SetupError::Sqs { action: format!("{verb} the queue {queue}"), cause });
            }
            sleep(pause).await;
        }
    }

    /// The URL of a queue given by name or URL. A URL costs no request, and so needs no right.
    pub async fn resolve(&self, queue: &str, delay: Duration) -> Result<Arc<str>, SetupError> {
        let path = QueuePath::parse(queue);
        require(
            path.is_some(),
            format_args!(
                "{queue:?} is neither a queue URL nor a queue name \
                 (1 to 80 letters, digits, hyphens and underscores)"
            ),
        )?;
        if path.is_some_and(|path| path.account.is_some()) {
            return Ok(queue.into());
        }
        let mut found =
            self.set_up_new(delay, "find", queue, || self.transport.queue_url(queue)).await;
        // This is the one denial in which SQS does not name the right.
        if let Err(SetupError::Sqs { action, cause }) = &mut found
            && cause.may_be_missing()
        {
            action.push_str(", which takes the right sqs:GetQueueUrl");
        }
        Ok(found?.into())
    }

    /// All attributes of a queue, for set-up.
    pub async fn attributes(&self, queue: &str, delay: Duration) -> Result<Properties, SetupError> {
        self.set_up_new(delay, "read the attributes of", queue, || {
            self.transport.queue_attributes(queue)
        })
        .await
    }

    /// Sends a batch. One that is refused as a whole is sent again entry by entry, so that only
    /// the entry at fault fails.
    pub async fn send(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        match self.send_once(queue, messages).await {
            Err(error) if error.kind() == Refused && messages.len() > 1 => {
                let alone = |message| async move {
                    self.send_once(queue, slice::from_ref(message)).await?.into_iter().collect()
                };
                Ok(join_all(messages.iter().map(alone)).await)
            }
            result => result,
        }
    }

    async fn send_once(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        let bytes: usize = messages.iter().map(message_size).sum();
        let upload = Duration::from_secs((bytes / SLOW_BYTES_PER_SECOND) as u64);
        let send = self.transport.send(queue, messages);
        Ok(self.attempt_within(ATTEMPT_TIMEOUT + upload, send).await?.0)
    }

    /// Makes one long poll, and says how long it took.
    pub(super) async fn receive(
        &self,
        queue: &str,
        options: ReceiveOptions,
    ) -> Result<(Vec<ReceivedMessage>, Duration), TransportError> {
        self.attempt_within(options.wait + RECEIVE_MARGIN, self.transport.receive(queue, options))
            .await
    }
}

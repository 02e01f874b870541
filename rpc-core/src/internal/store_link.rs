//! A store with the guards that every operation needs.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use super::limits::MAX_MESSAGE_BYTES;
use super::{Link, LogLimit, require};
use crate::SetupError;
use crate::store::{Store, StoreError};

/// The largest body of a request or reply, unless the user says otherwise.
const DEFAULT_MAX_PAYLOAD_BYTES: usize = 64 << 20;
/// The most that S3 takes in one write.
const LARGEST_PAYLOAD_BYTES: u64 = 5_000_000_000;
/// Well within the term of a claim, so that a request that hangs leaves time for another.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// An attempt gets a second more for each of these that it may carry.
const SLOW_BYTES_PER_SECOND: usize = 500_000;
/// How long a delete that nobody waits for is tried. After that it is left to a sweep.
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(30);
const MAX_CLEAN_UPS: usize = 10_000;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// The store of a client or a server, as its builder has it.
#[derive(Clone)]
pub struct StoreSettings {
    /// The store, if one was given.
    pub store: Option<Arc<dyn Store>>,
    /// The largest body.
    pub max_payload_bytes: usize,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self { store: None, max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES }
    }
}

impl StoreSettings {
    /// Checks the settings, and gives the way to the store if there is one.
    pub fn open(self, link: &Arc<Link>) -> Result<Option<Arc<StoreLink>>, SetupError> {
        let Self { store, max_payload_bytes } = self;
        require(
            (MAX_MESSAGE_BYTES as u64..=LARGEST_PAYLOAD_BYTES)
                .contains(&(max_payload_bytes as u64)),
            "max_payload_bytes must be from 1 MiB to 5 GB",
        )?;
        Ok(store.map(|store| {
            let (clean_ups, log) = Default::default();
            Arc::new(StoreLink { store, link: link.clone(), max_payload_bytes, clean_ups, log })
        }))
    }
}

/// One client's or server's way to its store: each operation ends in bounded time.
pub struct StoreLink {
    pub(super) store: Arc<dyn Store>,
    pub(super) link: Arc<Link>,
    /// The largest body.
    pub max_payload_bytes: usize,
    clean_ups: TaskTracker,
    log: LogLimit,
}

impl StoreLink {
    /// The bare store. Its operations belong inside [`attempt`](Self::attempt).
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// The way to SQS of the same client or server.
    pub fn link(&self) -> &Link {
        &self.link
    }

    /// How much longer an operation may take because it carries `bytes`.
    pub fn allowance(bytes: usize) -> Duration {
        Duration::from_secs((bytes / SLOW_BYTES_PER_SECOND) as u64)
    }

    /// Makes one operation that may carry `bytes`, and logs its failure.
    pub async fn attempt<T>(
        &self,
        bytes: usize,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let limit = ATTEMPT_TIMEOUT + Self::allowance(bytes);
        match timeout(limit, AssertUnwindSafe(operation).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(StoreError::transient("the store panicked")),
            Err(_) => {
                Err(StoreError::transient(format_args!("no answer from the store in {limit:?}")))
            }
        }
        .inspect_err(|error| self.warn(error))
    }

    pub(super) fn warn(&self, error: &StoreError) {
        if let Some(suppressed) = self.log.allow() {
            tracing::warn!(%error, suppressed, "the store failed");
        }
    }

    /// Tries until it succeeds or is refused, and starts no try after `give_up_at`.
    pub async fn persist<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        give_up_at: Instant,
        operation: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        let mut failures = 0;
        loop {
            let error = match operation().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            failures += 1;
            let pause = self.link.pause_after(failures);
            if !error.is_transient() || Instant::now() + pause >= give_up_at {
                return Err(error);
            }
            sleep(pause).await;
        }
    }

    /// Runs `work` in the background, with the time at which it should give up. It is for what a
    /// sweep or a lapse would do anyway, so it is dropped if too many wait, or with no runtime.
    pub fn clean_up<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>, Instant) -> F)
    where
        F: Future<Output = Result<(), StoreError>> + Send + 'static,
    {
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.clean_ups.len() < MAX_CLEAN_UPS
        {
            self.clean_ups
                .spawn_on(work(self.clone(), Instant::now() + CLEAN_UP_PATIENCE), &runtime);
        }
    }

    /// Waits a little for the work in the background.
    pub async fn flush(&self) {
        self.clean_ups.close();
        let _ = timeout(FLUSH_TIMEOUT, self.clean_ups.wait()).await;
    }
}

impl fmt::Debug for StoreSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreSettings").finish_non_exhaustive()
    }
}

impl fmt::Debug for StoreLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreLink").field(&self.store.location()).finish()
    }
}

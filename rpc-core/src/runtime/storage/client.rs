//! A store with the guards that every operation needs.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::task::TaskTracker;

use super::faults::{Access, Faults};
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::runtime::log_limit::LogLimit;
use crate::runtime::setup::{SetupError, require};
use crate::runtime::sqs_client::SqsClient;
use crate::store::{Condition, Entry, Object, Store, StoreError, Version};
use crate::warn_limited;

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
#[derive(Clone, derive_more::Debug)]
#[debug("StoreSettings")]
pub struct StoreSettings {
    pub store: Option<Arc<dyn Store>>,
    pub max_payload_bytes: usize,
    /// Whether a pointer may name an object that we would not have written.
    pub accepts_foreign_payloads: bool,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            store: None,
            max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES,
            accepts_foreign_payloads: false,
        }
    }
}

impl StoreSettings {
    /// Checks the settings, and gives the way to the store if there is one.
    pub fn open(self, sqs: &Arc<SqsClient>) -> Result<Option<Arc<StoreClient>>, SetupError> {
        let Self { store, max_payload_bytes, accepts_foreign_payloads } = self;
        require(
            (MAX_MESSAGE_BYTES as u64..=LARGEST_PAYLOAD_BYTES)
                .contains(&(max_payload_bytes as u64)),
            "max_payload_bytes must be from 1 MiB to 5 GB",
        )?;
        let (sqs, (shared, line)) = (sqs.clone(), Default::default());
        let open = |store| StoreClient {
            store,
            sqs,
            max_payload_bytes,
            accepts_foreign_payloads,
            shared,
            line,
        };
        Ok(store.map(open).map(Arc::new))
    }
}

/// One client's or server's way to its store: each operation ends in bounded time.
#[derive(derive_more::Debug)]
#[debug("StoreClient({:?})", self.store.location())]
pub struct StoreClient {
    pub(super) store: Arc<dyn Store>,
    /// Of the same client or server.
    pub sqs: Arc<SqsClient>,
    pub max_payload_bytes: usize,
    pub(super) accepts_foreign_payloads: bool,
    pub(super) shared: Arc<StoreShared>,
    /// Those who wait to try again.
    line: tokio::sync::Mutex<()>,
}

/// What a client has in common with its twin [on another thread](StoreClient::on_own_thread).
#[derive(Default)]
pub(super) struct StoreShared {
    pub(super) faults: Faults,
    clean_ups: TaskTracker,
    log: LogLimit,
}

impl StoreClient {
    /// The same store, for use on the thread of `sqs`.
    pub fn on_own_thread(self: &Arc<Self>, sqs: &Arc<SqsClient>) -> Arc<Self> {
        if !sqs.has_own_thread() {
            return self.clone();
        }
        Arc::new(Self {
            store: self.store.with_own_connections().unwrap_or_else(|| self.store.clone()),
            sqs: sqs.clone(),
            shared: self.shared.clone(),
            line: Default::default(),
            ..**self
        })
    }

    pub async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        self.attempt(Access::new("get", key), limit, self.store.get(key, limit)).await
    }

    pub async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        when: Condition,
    ) -> Result<bool, StoreError> {
        self.attempt(Access::new("put", key), bytes.len(), self.store.put(key, bytes, when)).await
    }

    pub async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        self.attempt(Access::new("delete", key), 0, self.store.delete(key, version)).await
    }

    pub async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        self.attempt(Access::new("list", ""), 0, self.store.list(after)).await
    }

    /// Fails if writes to `key` keep being refused, so that no read is spent on the way to one.
    pub fn check_writable(&self, key: &str) -> Result<(), StoreError> {
        self.shared.faults.check(Access::new("put", key))
    }

    /// What the store refuses or keeps failing with.
    pub fn fault(&self) -> Option<StoreError> {
        self.shared.faults.worst()
    }

    /// How much longer an operation may take because it carries `bytes`.
    pub fn allowance(bytes: usize) -> Duration {
        Duration::from_secs((bytes / SLOW_BYTES_PER_SECOND) as u64)
    }

    pub(super) async fn attempt<T>(
        &self,
        access: Access,
        bytes: usize,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.shared.faults.check(access)?;
        let limit = ATTEMPT_TIMEOUT + Self::allowance(bytes);
        let result = match timeout(limit, AssertUnwindSafe(operation).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(StoreError::transient("the store panicked")),
            Err(_) => {
                Err(StoreError::transient(format_args!("no answer from the store in {limit:?}")))
            }
        };
        self.shared.faults.note(access, &result);
        result.inspect_err(|error| self.warn(access.0, error))
    }

    pub(super) fn warn(&self, operation: &str, error: &StoreError) {
        warn_limited!(self.shared.log, operation, %error, "the store failed");
    }

    /// Waits for another try after a passing fault. While the store fails, only one goes on after
    /// each pause, however many wait. Once that one succeeds, all do.
    pub async fn back_off(&self) {
        let faults = &self.shared.faults;
        let (mended, soonest) =
            (faults.mended.notified(), Instant::now() + self.sqs.pause_after(1));
        let turn = async {
            let _first = self.line.lock().await;
            sleep(self.sqs.pause_after(faults.count_retry())).await;
        };
        if faults.is_failing() {
            tokio::select! {
                biased;
                () = mended => {}
                () = turn => return,
            }
        }
        sleep_until(soonest).await;
    }

    /// Tries until it succeeds or is refused, and starts no try after `give_up_at`.
    pub async fn persist<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        give_up_at: Instant,
        operation: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        loop {
            match operation().await {
                Err(error) if error.is_transient() => {
                    timeout_at(give_up_at, self.back_off()).await.map_err(|_| error)?
                }
                result => return result,
            }
        }
    }

    /// Runs `work` in the background, where [`flush`](Self::flush) waits for it.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(
        &self,
        work: F,
    ) -> JoinHandle<F::Output> {
        self.sqs.spawn(self.shared.clean_ups.track_future(work))
    }

    /// The same for what a sweep would do anyway, so it is dropped if too much waits, or with no
    /// runtime. `work` is told when to give up.
    pub fn clean_up<F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>, Instant) -> F,
    ) -> Option<JoinHandle<F::Output>>
    where
        F: Future<Output = Result<(), StoreError>> + Send + 'static,
    {
        let has_room = Handle::try_current().is_ok() && self.shared.clean_ups.len() < MAX_CLEAN_UPS;
        has_room.then(|| self.spawn(work(self.clone(), Instant::now() + CLEAN_UP_PATIENCE)))
    }

    /// Waits a little for the work in the background.
    pub async fn flush(&self) {
        self.shared.clean_ups.close();
        let _ = timeout(FLUSH_TIMEOUT, self.shared.clean_ups.wait()).await;
    }
}

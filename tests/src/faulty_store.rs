//! A store in memory that can be slow and fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use sqs_rpc_core::async_trait;
use sqs_rpc_core::store::{Condition, Entry, MemoryStore, Object, Store, StoreError, Version};
use tokio::time::sleep;

/// Clones share their objects and their faults.
#[derive(Clone, Debug, Default)]
pub struct FaultyStore {
    /// The same objects, without faults.
    pub objects: MemoryStore,
    faults: Arc<Mutex<Option<Faults>>>,
    denies_writes: Arc<AtomicBool>,
    operations: Arc<AtomicUsize>,
}

#[derive(Debug)]
struct Faults {
    rng: Rng,
    failures: f64,
    latency: Duration,
}

impl FaultyStore {
    /// Each operation takes up to `latency`. With the chance `failures` it fails before it takes
    /// effect, and with the same chance after.
    pub fn set_faults(&self, seed: u64, failures: f64, latency: Duration) {
        *self.faults.lock() = Some(Faults { rng: Rng::with_seed(seed), failures, latency });
    }

    /// Fails every operation.
    pub fn go_down(&self) {
        self.set_faults(0, 1.0, Duration::ZERO);
    }

    /// Refuses every write, as for want of a right.
    pub fn deny_writes(&self) {
        self.denies_writes.store(true, Relaxed);
    }

    /// How many operations were asked for since the last call.
    pub fn take_count(&self) -> usize {
        self.operations.swap(0, Relaxed)
    }

    /// Ends the faults.
    pub fn mend(&self) {
        self.denies_writes.store(false, Relaxed);
        *self.faults.lock() = None;
    }

    /// Another way to the same objects, with faults of its own.
    #[must_use]
    pub fn apart(&self) -> Self {
        Self { objects: self.objects.clone(), ..Self::default() }
    }

    /// The keys of all objects.
    pub async fn keys(&self) -> Vec<String> {
        self.objects.list("").await.into_iter().flatten().map(|entry| entry.key).collect()
    }

    async fn one_way(&self) -> Result<(), StoreError> {
        let draw =
            |it: &mut Faults| (it.latency.mul_f64(it.rng.f64() / 2.0), it.rng.f64() < it.failures);
        let Some((delay, fails)) = self.faults.lock().as_mut().map(draw) else { return Ok(()) };
        sleep(delay).await;
        if fails { Err(StoreError::transient("an injected fault")) } else { Ok(()) }
    }

    async fn pass<T>(
        &self,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.operations.fetch_add(1, Relaxed);
        self.one_way().await?;
        let result = operation.await;
        self.one_way().await.and(result)
    }
}

#[async_trait]
impl Store for FaultyStore {
    fn location(&self) -> (&str, &str) {
        self.objects.location()
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        self.pass(self.objects.get(key, limit)).await
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        let put = async {
            if self.denies_writes.load(Relaxed) {
                return Err(StoreError::refused("AccessDenied: no right to write"));
            }
            self.objects.put(key, bytes, condition).await
        };
        self.pass(put).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        self.pass(self.objects.delete(key, version)).await
    }

    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        self.pass(self.objects.list(after)).await
    }
}

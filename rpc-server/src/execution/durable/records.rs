//! One queue's records, and whether the store is fit to keep them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqs_rpc_core::runtime::{Backoff, SqsClient, StoreClient};
use sqs_rpc_core::store::StoreError;
use tokio::time::sleep;

/// How often a store that has a fault is tried out, so that health follows it with no traffic.
const CHECK_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(crate) struct Records {
    pub(crate) store: Arc<StoreClient>,
    /// The same for the thread that no handler can block.
    pub(crate) renewal_store: Arc<StoreClient>,
    pub(crate) queue: Arc<str>,
    pub(super) expiry: Duration,
    is_checked: AtomicBool,
}

impl Records {
    /// A store that fails its check keeps no request from being served that does not need it.
    pub(crate) async fn open(
        store: Arc<StoreClient>,
        renewal_sqs: &Arc<SqsClient>,
        queue: Arc<str>,
        expiry: Duration,
    ) -> Self {
        let (renewal_store, is_checked) =
            (store.on_own_thread(renewal_sqs), AtomicBool::new(false));
        let records = Self { store, renewal_store, queue, expiry, is_checked };
        let _shown_in_health = records.check().await;
        records
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.store.check_conditions("records/idempotency/").await?;
        self.is_checked.store(true, Relaxed);
        Ok(())
    }

    /// Fails unless a claim on `key` could be made, and relied on.
    pub(super) async fn ensure_fit(&self, key: &str) -> Result<(), StoreError> {
        self.store.check_writable(key)?;
        if self.is_checked.load(Relaxed) { Ok(()) } else { self.check().await }
    }

    /// It never ends.
    pub(crate) async fn watch(&self) {
        loop {
            sleep(CHECK_INTERVAL).await;
            if self.store.fault().is_some() || !self.is_checked.load(Relaxed) {
                let _shown_in_health = self.check().await;
            }
        }
    }

    /// Waits until no claim on the record is seen to hold. `looks` counts through all the waits of
    /// a request, so that one which keeps losing the race does not hammer the store.
    pub(crate) async fn until_free(&self, key: &str, looks: &mut u32) {
        let store = &self.store;
        loop {
            *looks = looks.saturating_add(1);
            sleep(store.sqs.entropy().jitter(Backoff::LOOKS.after(*looks))).await;
            let record = store.peek(key).await.ok().flatten();
            if !record.is_some_and(|record| record.is_claimed(store.now())) {
                return;
            }
        }
    }
}

//! Deletes what crashes have left in a store, and records that have expired.

use std::time::{Duration, UNIX_EPOCH};

use sqs_rpc_core::internal::payload::PAYLOADS;
use sqs_rpc_core::internal::record::{RECORDS, millis};
use sqs_rpc_core::internal::{StoreLink, is_uuid};
use sqs_rpc_core::store::{Entry, StoreError};
use tokio::time::Instant;

/// How long one operation is tried.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct StoreSweep<'a> {
    pub(crate) store: &'a StoreLink,
    pub(crate) payload_age: Duration,
    pub(crate) dry_run: bool,
}

impl StoreSweep<'_> {
    /// Looks at every object, and tells `report` of each that it deletes or cannot examine.
    pub(crate) async fn run(
        &self,
        mut report: impl FnMut(Result<String, StoreError>),
    ) -> Result<(), StoreError> {
        let (store, mut after) = (self.store, String::new());
        loop {
            let page = self.persist(|| store.list(&after)).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after.clone_from(&last.key);
            for entry in page {
                match self.persist(|| self.sweep_one(&entry)).await {
                    Ok(false) => {}
                    swept => report(swept.map(|_| entry.key)),
                }
            }
        }
    }

    async fn persist<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        operation: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        self.store.persist(Instant::now() + PATIENCE, operation).await
    }

    /// Says whether the object was due.
    async fn sweep_one(&self, Entry { key, modified, .. }: &Entry) -> Result<bool, StoreError> {
        let (store, now) = (self.store, self.store.now());
        // A folder's drafts lie beside the records.
        if key.starts_with(RECORDS) && !key.ends_with(".draft") {
            let is_expired = store.peek(key).await?.is_none();
            if is_expired && !self.dry_run {
                store.remove(key, |record| record.is_expired(now)).await?;
            }
            return Ok(is_expired);
        }
        let age =
            now.saturating_sub(millis(modified.duration_since(UNIX_EPOCH).unwrap_or_default()));
        let is_due = is_ours(key) && age >= millis(self.payload_age);
        if is_due && !self.dry_run {
            store.delete(key, None).await?;
        }
        Ok(is_due)
    }
}

/// Whether we made the key, or one of AWS's extended clients did, whose keys are UUIDs. A store
/// that was named by mistake holds other things.
fn is_ours(key: &str) -> bool {
    let name =
        key.rsplit('/').next().filter(|_| key.starts_with(PAYLOADS) || key.starts_with(RECORDS));
    is_uuid(name.map_or(key, |name| name.strip_suffix(".draft").unwrap_or(name)))
}

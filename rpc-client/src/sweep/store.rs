//! Deletes what crashes have left in a store, and records that have expired.

use std::time::{Duration, UNIX_EPOCH};

use sqs_rpc_core::protocol::{PAYLOADS, RECORDS, is_uuid, millis};
use sqs_rpc_core::runtime::StoreClient;
use sqs_rpc_core::store::{Entry, StoreError};
use tokio::time::Instant;

/// How long one operation is tried.
const PATIENCE: Duration = Duration::from_secs(10);

/// Looks at every object, and tells `report` of each that it deletes or cannot examine.
pub(super) async fn sweep_store(
    store: &StoreClient,
    payload_age: Duration,
    dry_run: bool,
    mut report: impl FnMut(Result<String, StoreError>),
) -> Result<(), StoreError> {
    let (mut after, give_up_at) = (String::new(), || Instant::now() + PATIENCE);
    loop {
        let page = store.persist(give_up_at(), || store.list(&after)).await?;
        let Some(last) = page.last() else { return Ok(()) };
        after.clone_from(&last.key);
        for entry in page {
            match store
                .persist(give_up_at(), || sweep_one(store, &entry, payload_age, dry_run))
                .await
            {
                Ok(false) => {}
                swept => report(swept.map(|_| entry.key)),
            }
        }
    }
}

/// Says whether the object was due.
async fn sweep_one(
    store: &StoreClient,
    Entry { key, modified, .. }: &Entry,
    payload_age: Duration,
    dry_run: bool,
) -> Result<bool, StoreError> {
    let now = store.now();
    // A folder's drafts lie beside the records.
    if key.starts_with(RECORDS) && !key.ends_with(".draft") {
        let is_expired = store.peek(key).await?.is_none();
        if is_expired && !dry_run {
            store.remove(key, |record| record.is_expired(now)).await?;
        }
        return Ok(is_expired);
    }
    let age = now.saturating_sub(millis(modified.duration_since(UNIX_EPOCH).unwrap_or_default()));
    let is_due = is_ours(key) && age >= millis(payload_age);
    if is_due && !dry_run {
        store.delete(key, None).await?;
    }
    Ok(is_due)
}

/// Whether we made the key, or one of AWS's extended clients did, whose keys are UUIDs. A store
/// that was named by mistake holds other things.
fn is_ours(key: &str) -> bool {
    let name =
        key.rsplit('/').next().filter(|_| key.starts_with(PAYLOADS) || key.starts_with(RECORDS));
    is_uuid(name.map_or(key, |name| name.strip_suffix(".draft").unwrap_or(name)))
}

//! A body that is kept in the store, while its message carries a pointer to it.
//!
//! The pointer is that of AWS's extended clients for Java and Python.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::envelope::Attribute;
use super::is_uuid;
use super::record::{RECORDS, hash};
use super::store_link::StoreLink;
use super::telemetry::queue_name;
use crate::store::{Condition, Object, StoreError, is_key};
use crate::{OutgoingMessage, to_json};

/// How the keys of our own payloads start.
pub const PAYLOADS: &str = "payloads/";
const CLASS: &str = "software.amazon.payloadoffloading.PayloadS3Pointer";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pointer {
    s3_bucket_name: String,
    s3_key: String,
}

/// Why a payload could not be written or read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PayloadError {
    /// It is over the limit.
    #[error("its payload is over the limit of {0} bytes; raise max_payload_bytes on both sides")]
    TooLarge(usize),
    /// Its pointer must not be followed, or it is no text.
    #[error("its payload {0}")]
    Refused(&'static str),
    /// It is not in the store.
    #[error("its payload is not in the store; check that both sides have the same store")]
    Missing,
    /// The store failed.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

/// A payload in the store. Dropping it deletes it, unless it is [kept](Self::keep).
#[derive(Debug)]
pub struct Payload {
    store: Arc<StoreLink>,
    key: String,
    /// Whether its key shows that it was written for the queue that its message came from.
    is_own: bool,
    is_kept: bool,
}

impl Payload {
    /// Moves the body of `message`, which is for `queue`, to the store, and puts a pointer in its place.
    pub async fn write(
        store: &Arc<StoreLink>,
        queue: &str,
        message: &mut OutgoingMessage,
        give_up_at: Instant,
    ) -> Result<Self, PayloadError> {
        let (bytes, size) = (Arc::<[u8]>::from(message.body.clone()), message.body.len());
        if size > store.max_payload_bytes {
            return Err(PayloadError::TooLarge(store.max_payload_bytes));
        }
        let key = format!("{}{}", folder_of(queue), store.link().entropy().id());
        // Made first, since a write that fails may have taken effect.
        let payload = Self { store: store.clone(), key: key.clone(), is_own: true, is_kept: false };
        store.persist(give_up_at, || store.put(&key, bytes.clone(), Condition::Always)).await?;

        let (bucket, prefix) = store.location();
        let pointer =
            Pointer { s3_bucket_name: bucket.to_owned(), s3_key: format!("{prefix}{key}") };
        message.body = to_json(&(CLASS, pointer)).expect("strings are JSON").into();
        Attribute::PayloadSize.set(message, size.to_string());
        Ok(payload)
    }

    /// The payload that `pointer` names, if a message of `queue` may name it. It starts as kept.
    pub fn at(store: &Arc<StoreLink>, queue: &str, pointer: &str) -> Result<Self, PayloadError> {
        let key = key_in(pointer, store.location())?;
        let is_in = |folder: &str| key.strip_prefix(folder).is_some_and(is_uuid);
        // A sender that has only the queue's name does not know its account.
        let is_own = is_in(&folder_of(queue)) || is_in(&folder_of(queue_name(queue)));
        // Release 0.1 wrote the payloads of all queues straight into the one folder.
        if !is_own && !is_in(PAYLOADS) {
            if key.to_ascii_lowercase().starts_with(PAYLOADS) {
                return Err(PayloadError::Refused("was not written for this queue"));
            } else if !store.accepts_foreign_payloads {
                return Err(PayloadError::Refused(
                    "was not written by sqs-rpc; for AWS's extended clients, set accept_foreign_payloads",
                ));
            }
        }
        Ok(Self { store: store.clone(), key, is_own, is_kept: true })
    }

    /// Whether it surely belongs to its message, and so may go with that even if nobody has used it.
    pub fn is_own(&self) -> bool {
        self.is_own
    }

    /// Reads it, in one try. The size that its message states is not trusted.
    pub async fn read(&self) -> Result<Arc<str>, PayloadError> {
        self.text_of(self.get().await?)
    }

    /// Reads it for its only reader, and deletes it.
    pub async fn take(mut self, give_up_at: Instant) -> Result<Arc<str>, PayloadError> {
        self.is_kept = !self.is_own;
        let text = self.text_of(self.store.persist(give_up_at, || self.get()).await?)?;
        self.delete();
        Ok(text)
    }

    async fn get(&self) -> Result<Option<Object>, StoreError> {
        self.store.get(&self.key, self.store.max_payload_bytes.saturating_add(1)).await
    }

    fn text_of(&self, object: Option<Object>) -> Result<Arc<str>, PayloadError> {
        let (bytes, most) =
            (object.ok_or(PayloadError::Missing)?.bytes, self.store.max_payload_bytes);
        if bytes.len() > most {
            return Err(PayloadError::TooLarge(most));
        }
        Ok(str::from_utf8(&bytes).map_err(|_| PayloadError::Refused("is not UTF-8"))?.into())
    }

    /// Leaves it in the store when this is dropped, since a message may point at it.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }

    /// Deletes it, kept or not.
    pub fn delete(mut self) {
        self.is_kept = false;
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        let key = std::mem::take(&mut self.key);
        if !self.is_kept {
            self.store.clean_up(|store, give_up_at| async move {
                store.persist(give_up_at, || store.delete(&key, None)).await
            });
        }
    }
}

/// Where the payloads of a queue lie. Its URL's host plays no part, as that differs between peers.
fn folder_of(queue: &str) -> String {
    let mut parts = queue.rsplit('/');
    let (name, account) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    format!("{PAYLOADS}{}/", hash(&[account, name]))
}

/// The key that `pointer` names in the store at this bucket and prefix.
pub(crate) fn key_in(
    pointer: &str,
    (bucket, prefix): (&str, &str),
) -> Result<String, PayloadError> {
    // S3's keys have at most 1,024 bytes. An error would quote a longer text, and multiply it.
    let read = (pointer.len() <= 8192).then(|| serde_json::from_str(pointer).ok());
    let (_class, pointer): (String, Pointer) =
        read.flatten().ok_or(PayloadError::Refused("has a malformed pointer"))?;
    let key = pointer.s3_key.strip_prefix(prefix).filter(|_| pointer.s3_bucket_name == bucket);
    let key = key.ok_or(PayloadError::Refused("is in another store; give both sides the same"))?;
    // Some file systems ignore case.
    if !is_key(key) || key.to_ascii_lowercase().starts_with(RECORDS) {
        return Err(PayloadError::Refused("has a key that no pointer may name"));
    }
    Ok(key.to_owned())
}

//! A body that is kept in the store, while its message carries a pointer to it.

use std::sync::Arc;

use tokio::time::Instant;

use super::client::StoreClient;
use crate::protocol::{OutgoingMessage, PAYLOADS, is_uuid, pointer, queue_name};
use crate::store::{Condition, Object, StoreError};

/// Why a payload could not be written or read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PayloadError {
    #[error("its payload is over the limit of {0} bytes; raise max_payload_bytes on both sides")]
    TooLarge(usize),
    /// Its pointer must not be followed, or it is no text.
    #[error("its payload {0}")]
    Refused(&'static str),
    #[error("its payload is not in the store; check that both sides have the same store")]
    Missing,
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

/// A payload in the store. Dropping it deletes it, unless it is [kept](Self::keep).
#[derive(Debug)]
pub struct Payload {
    store: Arc<StoreClient>,
    key: String,
    /// Whether its key shows that it was written for the queue that its message came from.
    is_own: bool,
    is_kept: bool,
}

impl Payload {
    /// Moves the body of `message`, which is for `queue`, to the store, and puts a pointer in its place.
    pub async fn write(
        store: &Arc<StoreClient>,
        queue: &str,
        message: &mut OutgoingMessage,
        give_up_at: Instant,
    ) -> Result<Self, PayloadError> {
        let (bytes, size) = (Arc::<[u8]>::from(message.body.clone()), message.body.len());
        if size > store.max_payload_bytes {
            return Err(PayloadError::TooLarge(store.max_payload_bytes));
        }
        let key = format!("{}{}", pointer::folder_of(queue), store.sqs.entropy().id());
        // Made first, since a write that fails may have taken effect.
        let payload = Self { store: store.clone(), key: key.clone(), is_own: true, is_kept: false };
        store.persist(give_up_at, || store.put(&key, bytes.clone(), Condition::Always)).await?;
        pointer::write(message, store.store.location(), &key);
        Ok(payload)
    }

    /// The payload that `pointer` names, if a message of `queue` may name it. It starts as kept.
    pub fn at(store: &Arc<StoreClient>, queue: &str, pointer: &str) -> Result<Self, PayloadError> {
        let key =
            pointer::key_in(pointer, store.store.location()).map_err(PayloadError::Refused)?;
        let is_in = |folder: &str| key.strip_prefix(folder).is_some_and(is_uuid);
        // A sender that has only the queue's name does not know its account.
        let is_own =
            is_in(&pointer::folder_of(queue)) || is_in(&pointer::folder_of(queue_name(queue)));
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

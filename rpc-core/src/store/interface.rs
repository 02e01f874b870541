//! The few operations that a store needs.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;

/// Objects by key, which clients and servers share: large payloads, idempotency records and jobs.
///
/// A read must see the latest write, and a condition must be checked atomically with its write. A
/// key is segments of letters, digits, `-`, `_` and `.`, between slashes; none starts or ends with a dot.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Store: Send + Sync + 'static {
    /// The bucket and the key prefix by which a message points into this store.
    fn location(&self) -> (&str, &str);

    /// Reads an object, or only its first `limit` bytes, and then its version is of no use.
    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError>;

    /// Writes an object if `condition` holds, and says whether it did.
    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError>;

    /// Deletes an object, unless `version` is given and is not its own. A missing one is no error.
    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError>;

    /// Lists some of the objects whose keys follow `after`, in order; none only at the end.
    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError>;

    /// The same store over connections of its own, or `None` if it keeps no connections.
    ///
    /// A server renews its claims through that, on a thread which no handler can block.
    fn with_own_connections(&self) -> Option<Arc<dyn Store>> {
        None
    }

    /// Whether a handler's own transaction can write a result into it, as `route_once` needs.
    /// A store that wraps a `PostgresStore` asks that.
    fn takes_completions(&self) -> bool {
        false
    }

    /// Waits for the end of each transaction that has written `key` in that way.
    async fn wait_for_completions(&self, key: &str) -> Result<(), StoreError> {
        let _ = key;
        Ok(())
    }
}

/// What must hold for a write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Condition {
    /// Nothing.
    Always,
    /// There is no such object.
    Absent,
    /// The object has this version.
    Unchanged(Version),
}

/// What tells an object's content from its other contents, such as an ETag.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
// Without its bytes, which can be the whole content.
#[debug("Version")]
pub struct Version(Arc<[u8]>);

impl Version {
    /// A version that is these bytes.
    pub fn new(bytes: impl Into<Arc<[u8]>>) -> Self {
        Self(bytes.into())
    }

    /// The bytes that it was made of.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// What a read gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// The content.
    pub bytes: Arc<[u8]>,
    /// For a condition on a later write.
    pub version: Version,
}

impl Object {
    /// For an implementation of [`Store`].
    pub fn new(bytes: Arc<[u8]>, version: Version) -> Self {
        Self { bytes, version }
    }
}

/// An object in a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its key.
    pub key: String,
    /// When it was last written.
    pub modified: SystemTime,
}

impl Entry {
    /// For an implementation of [`Store`].
    pub fn new(key: String, modified: SystemTime) -> Self {
        Self { key, modified }
    }
}

/// A failed operation of a [`Store`]. A write that failed may have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    message: Arc<str>,
    is_transient: bool,
}

impl StoreError {
    /// One after which another try could succeed.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), is_transient: true }
    }

    /// One that would come again, such as a denial.
    pub fn refused(message: impl fmt::Display) -> Self {
        Self { is_transient: false, ..Self::transient(message) }
    }

    /// Whether another try could succeed.
    pub fn is_transient(&self) -> bool {
        self.is_transient
    }
}

//! A store in memory.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::interface::{Condition, Entry, Object, Store, StoreError, Version};

/// A store for tests, with no bound on its size. Clones share their objects.
///
/// Its clock follows tokio's, as the broker's does with `Clock::tokio()`.
#[derive(Clone, derive_more::Debug)]
#[debug("MemoryStore {{ objects: {:?}, .. }}", self.objects.lock().len())]
pub struct MemoryStore {
    objects: Arc<Mutex<BTreeMap<String, Kept>>>,
    made: (SystemTime, Instant),
}

struct Kept {
    bytes: Arc<[u8]>,
    modified: SystemTime,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self { objects: Arc::default(), made: (SystemTime::now(), Instant::now()) }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn location(&self) -> (&str, &str) {
        ("memory", "")
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        Ok(self.objects.lock().get(key).map(|Kept { bytes, .. }| {
            let read = if bytes.len() > limit { bytes[..limit].into() } else { bytes.clone() };
            Object::new(read, Version::new(bytes.clone()))
        }))
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        let mut objects = self.objects.lock();
        let current = objects.get(key).map(|kept| &*kept.bytes);
        let holds = match &condition {
            Condition::Always => true,
            Condition::Absent => current.is_none(),
            Condition::Unchanged(version) => current == Some(version.as_bytes()),
        };
        if holds {
            let modified = self.made.0 + self.made.1.elapsed();
            objects.insert(key.to_owned(), Kept { bytes, modified });
        }
        Ok(holds)
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        let mut objects = self.objects.lock();
        let is_meant = |kept: &Kept| version.is_none_or(|it| *kept.bytes == *it.as_bytes());
        if objects.get(key).is_some_and(is_meant) {
            objects.remove(key);
        }
        Ok(())
    }

    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        let objects = self.objects.lock();
        let rest = objects.range::<str, _>((Excluded(after), Unbounded));
        Ok(rest.map(|(key, kept)| Entry::new(key.clone(), kept.modified)).collect())
    }
}

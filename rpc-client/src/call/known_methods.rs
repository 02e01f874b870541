//! Tells a method that only some servers have from one that is misspelt, by how other calls fare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

/// An attempt that is this old has been taken by a server that has the method.
const TAKEN_AFTER: Duration = Duration::from_secs(2);
const ANSWER_COUNTS_FOR: Duration = Duration::from_secs(60);
/// Past this many, the one that was called longest ago is forgotten.
const MAX_METHODS: usize = 1000;

/// A queue's URL and a method's name.
pub(crate) type Name = (Arc<str>, Arc<str>);

#[derive(Debug)]
pub(crate) struct KnownMethods(Mutex<LruCache<Name, Signs>>);

#[derive(Debug, Default)]
struct Signs {
    answered_at: Option<Instant>,
    /// When each began, by its number.
    under_way: BTreeMap<u64, Instant>,
}

/// An attempt, which is under way until this is dropped.
pub(crate) struct UnderWay<'a> {
    methods: &'a KnownMethods,
    name: Name,
    number: u64,
    pub(crate) was_answered: bool,
}

impl KnownMethods {
    pub(super) fn new() -> Self {
        Self(Mutex::new(LruCache::new(MAX_METHODS)))
    }

    pub(crate) fn begin(&self, name: Name) -> UnderWay<'_> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let (mut all, number) = (self.0.lock(), NUMBERS.fetch_add(1, Relaxed));
        all.entry(name.clone())
            .or_insert_with(Signs::default)
            .under_way
            .insert(number, Instant::now());
        UnderWay { methods: self, name, number, was_answered: false }
    }

    pub(crate) fn exists(&self, name: &Name) -> bool {
        self.0.lock().get(name).is_some_and(|signs| {
            signs.answered_at.is_some_and(|at| at.elapsed() < ANSWER_COUNTS_FOR)
                || signs.under_way.values().next().is_some_and(|at| at.elapsed() >= TAKEN_AFTER)
        })
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        if let Some(signs) = self.methods.0.lock().get_mut(&self.name) {
            signs.under_way.remove(&self.number);
            if self.was_answered {
                signs.answered_at = Some(Instant::now());
            }
        }
    }
}

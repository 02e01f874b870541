//! A map whose entries all live equally long.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use crate::model::time::Timestamp;

#[derive(Debug)]
pub(crate) struct Expiring<K, V> {
    entries: HashMap<K, (Timestamp, V)>,
    /// In the order of expiry. An overwritten entry keeps its old place too, until that is due.
    line: VecDeque<(Timestamp, K)>,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), line: VecDeque::new() }
    }
}

impl<K: Clone + Eq + Hash, V> Expiring<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub(crate) fn insert(&mut self, key: K, value: V, expires_at: Timestamp) {
        self.line.push_back((expires_at, key.clone()));
        self.entries.insert(key, (expires_at, value));
    }

    /// In no order, each with its expiry.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, Timestamp, &V)> {
        self.entries.iter().map(|(key, (expires_at, value))| (key, *expires_at, value))
    }

    /// How many places are taken, those of overwritten entries included.
    pub(crate) fn len(&self) -> usize {
        self.line.len()
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.line.front().map(|&(expires_at, _)| expires_at)
    }

    /// Forgets all that is due.
    pub(crate) fn expire(&mut self, now: Timestamp) {
        while self.expire_one(now) {}
    }

    /// Frees the first place if it is due, and says whether it was.
    pub(crate) fn expire_one(&mut self, now: Timestamp) -> bool {
        let Some((_, key)) = self.line.pop_front_if(|(expires_at, _)| *expires_at <= now) else {
            return false;
        };
        if self.entries.get(&key).is_some_and(|&(expires_at, _)| expires_at <= now) {
            self.entries.remove(&key);
        }
        if shrink_if_sparse(&mut self.entries) {
            self.line.shrink_to_fit();
        }
        true
    }
}

/// Gives back the room that a burst left behind, and says whether there was any.
pub(crate) fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V>) -> bool {
    let sparse = map.capacity() > 8 * map.len().max(8);
    if sparse {
        map.shrink_to(2 * map.len());
    }
    sparse
}

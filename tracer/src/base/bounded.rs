//! A table that a target cannot grow without limit.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::Deref;

use rustc_hash::FxHashMap;

/// When full it turns new keys away, and counts them.
pub struct Bounded<K, V, const LIMIT: usize = 65536> {
    map: FxHashMap<K, V>,
    pub evictions: u64,
}

impl<K, V, const LIMIT: usize> Default for Bounded<K, V, LIMIT> {
    fn default() -> Self {
        Self { map: FxHashMap::default(), evictions: 0 }
    }
}

impl<K, V, const LIMIT: usize> Deref for Bounded<K, V, LIMIT> {
    type Target = FxHashMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.map
    }
}

impl<K: Hash + Eq, V, const LIMIT: usize> Bounded<K, V, LIMIT> {
    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> Option<&mut V> {
        let is_full = self.map.len() >= LIMIT;
        match self.map.entry(key) {
            Entry::Vacant(_) if is_full => {
                self.evictions += 1;
                None
            }
            entry => Some(entry.or_insert_with(new)),
        }
    }

    /// Gives the value that was there.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if self.map.len() >= LIMIT && !self.map.contains_key(&key) {
            self.evictions += 1;
            return None;
        }
        self.map.insert(key, value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.map.get_mut(key)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.map.values_mut()
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.map.remove(key)
    }

    pub fn retain(&mut self, keep: impl FnMut(&K, &mut V) -> bool) {
        self.map.retain(keep);
    }

    /// The count of evictions stays.
    pub fn clear(&mut self) {
        self.map = FxHashMap::default();
    }
}

/// A sum that is unknown as soon as one of its parts is.
pub fn add_known(sum: &mut Option<u64>, part: Option<u64>) {
    *sum = sum.zip(part).map(|(sum, part)| sum.saturating_add(part));
}

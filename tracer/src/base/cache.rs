//! A cache of a fixed size.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

/// Holds at most `CAPACITY` entries, and makes room by forgetting the least recently used one.
///
/// It is for what can be looked up again. A table whose loss changes a result belongs in
/// [`super::bounded`], which counts what it drops. The methods are those of [`LruCache`].
pub struct Cache<K, V, const CAPACITY: usize>(LruCache<K, V, FxBuildHasher>);

impl<K: Hash + Eq, V, const CAPACITY: usize> Default for Cache<K, V, CAPACITY> {
    fn default() -> Self {
        // The bounded constructor would allocate the whole table at once, and most stay small.
        let mut entries = LruCache::unbounded_with_hasher(FxBuildHasher);
        entries.resize(const { NonZeroUsize::new(CAPACITY).expect("a cache needs room") });
        Self(entries)
    }
}

impl<K, V, const CAPACITY: usize> Deref for Cache<K, V, CAPACITY> {
    type Target = LruCache<K, V, FxBuildHasher>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V, const CAPACITY: usize> DerefMut for Cache<K, V, CAPACITY> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use super::Cache;

    #[test]
    fn a_full_cache_forgets_only_the_entry_that_was_used_longest_ago() {
        let mut cache = Cache::<char, (), 3>::default();
        for key in "abcad".chars() {
            cache.get_or_insert(key, || ());
        }
        assert_eq!(cache.iter().map(|(key, ())| key).collect::<String>(), "dac");
    }

    #[test]
    fn room_is_not_allocated_in_advance() {
        assert!(Cache::<u64, u64, { usize::MAX / 2 }>::default().is_empty());
    }
}

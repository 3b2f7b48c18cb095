//! The calls that every arm implements.

use pagecache::FrameId;

use crate::{InsertError, Key, KeyHasher, SizeError};

/// A `_held` method needs the lock of `hash`, or the whole table. The defaults are for a table
/// whose lock is part of its buckets, and cannot be left out.
pub(crate) trait Table<K: Key> {
    fn lookup(&self, key: &K, hash: u64) -> Option<FrameId>;
    fn insert(&self, key: &K, hash: u64, frame: FrameId) -> Result<Option<FrameId>, InsertError>;
    fn remove(&self, key: &K, hash: u64, frame: FrameId) -> bool;

    #[cfg(feature = "reference")]
    #[inline(always)]
    fn lookup_held(&self, key: &K, hash: u64) -> Option<FrameId> {
        self.lookup(key, hash)
    }

    #[cfg(feature = "reference")]
    #[inline(always)]
    fn insert_held(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        self.insert(key, hash, frame)
    }

    #[cfg(feature = "reference")]
    #[inline(always)]
    fn remove_held(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        self.remove(key, hash, frame)
    }

    #[inline]
    fn hint(&self, key: &K, hash: u64) -> Option<FrameId> {
        self.lookup(key, hash)
    }

    fn lookup_many(&self, keys: &[K], hasher: &impl KeyHasher<K>, found: &mut [Option<FrameId>]) {
        for (key, found) in keys.iter().zip(found) {
            *found = self.lookup(key, hasher.hash(key));
        }
    }

    /// Only one runs at a time, and `frames` is within the declared maximum.
    fn resize(&self, frames: usize, hasher: &impl KeyHasher<K>) -> Result<(), SizeError>;

    fn frames(&self) -> usize;
    fn len(&self) -> usize;
    fn memory_bytes(&self) -> usize;
}

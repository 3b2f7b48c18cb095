//! Each call tries its fast path, and then its slow one.

use pagecache::FrameId;
use pagecache::memory::prefetch;

use super::arrays::Tuned;
use super::bucket::{Bucket, Fingerprint};
use crate::table::Table;
use crate::{InsertError, Key, KeyHasher, SizeError};

/// Enough lookups to keep all of a core's cache misses in flight.
const BATCH_KEYS: usize = 32;

impl<K: Key> Table<K> for Tuned<K> {
    #[inline]
    fn lookup(&self, key: &K, hash: u64) -> Option<FrameId> {
        match self.lookup_fast(key, hash) {
            Some(found) => found,
            None => self.lookup_slow(key, hash),
        }
    }

    #[inline]
    fn hint(&self, key: &K, hash: u64) -> Option<FrameId> {
        match self.hint_fast(hash) {
            Some(found) => found,
            None => self.lookup_slow(key, hash),
        }
    }

    #[inline(always)]
    fn insert(&self, key: &K, hash: u64, frame: FrameId) -> Result<Option<FrameId>, InsertError> {
        self.prefetch(hash, frame);
        let _lock = self.lock(hash as usize);
        self.insert_held(key, hash, frame)
    }

    #[inline(always)]
    fn remove(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        self.prefetch(hash, frame);
        let _lock = self.lock(hash as usize);
        self.remove_held(key, hash, frame)
    }

    /// The usual lookup, which takes no lock anyway.
    #[cfg(feature = "reference")]
    #[inline]
    fn lookup_held(&self, key: &K, hash: u64) -> Option<FrameId> {
        self.lookup(key, hash)
    }

    #[inline]
    fn insert_held(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        // A store would start its cache miss only after the bucket's had ended.
        self.frames.prefetch(frame);
        match self.insert_fast(key, hash, frame) {
            Some(()) => Ok(None),
            None => self.insert_slow(key, hash, frame),
        }
    }

    #[inline]
    fn remove_held(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        // If another lock's holder is writing this key, the frame is not in our bucket anyway.
        let removed = self.frames.holds(frame, key)
            && (self.unlink_fast(hash, frame).is_some() || self.unlink_slow(hash, frame));
        if removed {
            self.frames.unclaim(frame);
        }
        removed
    }

    fn lookup_many(&self, keys: &[K], hasher: &impl KeyHasher<K>, found: &mut [Option<FrameId>]) {
        let mut hashes = [0; BATCH_KEYS];
        for (keys, found) in keys.chunks(BATCH_KEYS).zip(found.chunks_mut(BATCH_KEYS)) {
            for (key, hash) in keys.iter().zip(&mut hashes) {
                *hash = hasher.hash(key);
                prefetch(self.home(*hash));
            }
            for &hash in &hashes[..keys.len()] {
                let home = self.home(hash);
                if let Some(slot) = home.header().slots_with(Fingerprint::of(hash)).next() {
                    self.frames.prefetch(home.frame(slot));
                }
            }
            for ((key, &hash), found) in keys.iter().zip(&hashes).zip(found) {
                *found = self.lookup(key, hash);
            }
        }
    }

    fn resize(&self, frames: usize, hasher: &impl KeyHasher<K>) -> Result<(), SizeError> {
        self.resize_to(frames, hasher)
    }

    fn frames(&self) -> usize {
        self.frames.count()
    }

    fn len(&self) -> usize {
        self.frames.claimed()
    }

    fn memory_bytes(&self) -> usize {
        let buckets = self.shape().buckets() + self.overflow.buckets_touched();
        buckets * size_of::<Bucket>() + self.frames.memory_bytes() + size_of_val(&*self.locks)
    }
}

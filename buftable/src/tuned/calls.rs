//! Each call tries its fast path, and then its slow one.

use std::sync::atomic::Ordering::Relaxed;

use pagecache::FrameId;
use pagecache::memory::prefetch;

use super::arrays::Tuned;
use super::bucket::Buckets;
use super::header::Fingerprint;
use super::queues::Queues;
use super::shape::Place;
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
        match self.insert_fast(key, hash, frame) {
            Some(()) => Ok(None),
            None => self.insert_slow(key, hash, frame),
        }
    }

    #[inline(always)]
    fn remove(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        self.remove_fast(key, hash, frame).is_some() || self.remove_slow(key, hash, frame)
    }

    fn lookup_many(&self, keys: &[K], hasher: &impl KeyHasher<K>, found: &mut [Option<FrameId>]) {
        let mut hashes = [0; BATCH_KEYS];
        for (keys, found) in keys.chunks(BATCH_KEYS).zip(found.chunks_mut(BATCH_KEYS)) {
            for (key, hash) in keys.iter().zip(&mut hashes) {
                *hash = hasher.hash(key);
                prefetch(self.buckets.at(self.shape().likely_home(Place::of(*hash))).header);
            }
            for &hash in &hashes[..keys.len()] {
                let visit = self.visit(hash);
                if let Some(slot) = visit.seen.slots_with(Fingerprint::of(hash)).next() {
                    visit.bucket.prefetch(slot);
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
        self.claims.frames()
    }

    fn len(&self) -> usize {
        self.claims.len()
    }

    fn memory_bytes(&self) -> usize {
        let overflow = self.overflow.buckets_touched();
        // Relaxed: a size publishes nothing.
        let headers = self.buckets_peak.load(Relaxed) + overflow;
        let bytes = Buckets::<K>::bytes(headers, self.shape().buckets() + overflow);
        bytes + self.frames().div_ceil(8) + Queues::BYTES
    }
}

//! The general case of each call, which queues for its lock, follows overflow chains and copes with
//! a sweep.

use pagecache::FrameId;

use super::arrays::Tuned;
use super::bucket::{Bucket, Entry};
use super::header::{Fingerprint, Lock};
use super::shape::Place;
use crate::{InsertError, Key};

impl<K: Key> Tuned<K> {
    #[cold]
    #[inline(never)]
    pub(super) fn lookup_slow(&self, key: &K, hash: u64) -> Option<FrameId> {
        for _ in 0..2 {
            let (shape, index) = self.home(hash);
            let bucket = self.buckets.at(index);
            let seen = bucket.header.read();
            let found = self.overflow.find(bucket, seen, Fingerprint::of(hash), key);
            if !bucket.header.is_unchanged(seen) {
                break;
            }
            // Last, as a sweep may have come by before the header was read.
            if (shape, index) == self.home(hash) {
                return found;
            }
        }
        self.with_home_locked(hash, |home, _| self.search(home, key, hash))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn insert_slow(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        self.with_home_locked(hash, |home, lock| {
            if let Some(holder) = self.search(home, key, hash) {
                return Ok(Some(holder));
            }
            let _edit = lock.edit();
            self.claims.claim(frame)?;
            self.overflow
                .extend(home, [&Entry { fingerprint: Fingerprint::of(hash), key: *key, frame }]);
            Ok(None)
        })
    }

    #[cold]
    #[inline(never)]
    pub(super) fn remove_slow(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        let entry = Entry { fingerprint: Fingerprint::of(hash), key: *key, frame };
        self.with_home_locked(hash, |home, lock| {
            let edit = self.overflow.remove(home, lock, &entry);
            edit.map(|_edit| self.claims.unclaim(frame)).is_some()
        })
    }

    fn with_home_locked<T>(
        &self,
        hash: u64,
        work: impl FnOnce(Bucket<'_, K>, &Lock<'_>) -> T,
    ) -> T {
        let turn = self.queues.enter(Place::of(hash).queue());
        let home = self.buckets.at(self.home(hash).1);
        work(home, &turn.lock(home.header))
    }

    fn search(&self, home: Bucket<'_, K>, key: &K, hash: u64) -> Option<FrameId> {
        self.overflow.find(home, home.header.read(), Fingerprint::of(hash), key)
    }
}

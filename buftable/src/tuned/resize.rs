//! Growing and shrinking: a sweep moves the keys in place, a bucket at a time.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::arrays::Tuned;
use super::bucket::Entry;
use super::header::Lock;
use super::shape::{Place, Shape, Sweep};
use crate::sync::atomic::fence;
use crate::{Key, KeyHasher, SizeError};

impl<K: Key> Tuned<K> {
    pub(super) fn resize_to(
        &self,
        frames: usize,
        hasher: &impl KeyHasher<K>,
    ) -> Result<(), SizeError> {
        // The hasher may have panicked in the last one.
        self.finish_sweep(hasher);
        if frames < self.claims.frames() {
            self.give_up_frames(frames)?;
        }
        if let Some(sweep) = self.shape().sweep_for(frames) {
            self.begin_sweep(sweep);
            self.finish_sweep(hasher);
        }
        self.claims.set_frames(frames);
        Ok(())
    }

    /// Closes the frames from `frames` up to inserts, unless one of them holds a key.
    fn give_up_frames(&self, frames: usize) -> Result<(), SizeError> {
        let before = self.claims.frames();
        self.claims.set_frames(frames);
        // Waits for the inserts that saw the old number.
        let shape = self.shape();
        for index in 0..shape.buckets() {
            let turn = self.queues.enter_after_others(shape.queue_of(index));
            drop(turn.lock(self.buckets.at(index).header));
        }
        let Some(frame) = self.claims.first_in(frames..before) else { return Ok(()) };
        self.claims.set_frames(before);
        Err(SizeError::FrameInUse { frame })
    }

    fn begin_sweep(&self, sweep: Sweep) {
        let (shape, buckets) = (self.shape(), sweep.target());
        // Nobody else writes the new buckets yet, so writes to each header and last slot take their
        // page faults outside the locks. A reader who is still in one from before a shrink, and meets
        // these writes, then sees the edit that emptied it.
        fence(Release);
        for bucket in (shape.buckets()..buckets).map(|index| self.buckets.at(index)) {
            assert!(bucket.header.read().used_slots().next().is_none(), "a new bucket has keys");
            drop(bucket.header.try_lock());
            bucket.set_link(0);
        }
        // Relaxed: a size publishes nothing.
        self.buckets_peak.fetch_max(buckets, Relaxed);
        // Release: whoever sees this sweep sees the last one ended, and this shape has this sweep.
        self.sweep.store(sweep.0, Release);
        self.shape.store(shape.in_next_sweep().0, Release);
    }

    fn finish_sweep(&self, hasher: &impl KeyHasher<K>) {
        let (shape, mut entries) = (self.shape(), Vec::new());
        if shape.is_at_rest() {
            return;
        }
        while self.sweep().steps() < shape.buckets() {
            self.step(shape, hasher, &mut entries);
        }
        // Release pairs with `shape`.
        self.shape.store(shape.after(self.sweep()).0, Release);
        self.buckets.release_slots_from(self.sweep().target());
    }

    /// Moves one bucket's keys. Their new buckets have the same queue.
    fn step(&self, shape: Shape, hasher: &impl KeyHasher<K>, entries: &mut Vec<(usize, Entry<K>)>) {
        let sweep = self.sweep().advanced();
        let index = shape.in_order_of(sweep, sweep.steps() - 1);
        let (old, turn) =
            (self.buckets.at(index), self.queues.enter_after_others(shape.queue_of(index)));
        let lock = turn.lock(old.header);
        let home = |key: &K| shape.home(sweep, Place::of(hasher.hash(key)));
        entries.clear();
        entries.extend(self.overflow.entries(old).map(|entry| (home(&entry.key), entry)));

        let _edit = lock.edit();
        self.overflow.clear(old);
        entries.sort_unstable_by_key(|&(home, _)| home);
        for entries in entries.chunk_by(|a, b| a.0 == b.0) {
            let home = entries[0].0;
            let new = self.buckets.at(home);
            let lock = (home != index).then(|| turn.lock(new.header));
            let _edit = lock.as_ref().map(Lock::edit);
            self.overflow.extend(new, entries.iter().map(|(_, entry)| entry));
        }
        // Inside the edit, so that a reader who finds the old bucket empty also sees this. Release
        // pairs with `sweep`.
        self.sweep.store(sweep.0, Release);
    }
}

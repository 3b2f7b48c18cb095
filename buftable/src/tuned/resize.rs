//! Growing and shrinking, one bucket and one lock at a time.

use std::sync::atomic::Ordering::Release;

use super::arrays::Tuned;
use super::bucket::Entry;
use super::shape::{LOCKS, Shape};
use crate::{Key, KeyHasher, SizeError};

impl<K: Key> Tuned<K> {
    pub(super) fn resize_to(
        &self,
        frames: usize,
        hasher: &impl KeyHasher<K>,
    ) -> Result<(), SizeError> {
        let shrinks = frames < self.frames.count();
        if shrinks {
            self.give_up_frames(frames)?;
        }
        let wanted = Shape::buckets_for(frames);
        let shape = self.shape().in_next_resize();
        let (mut splitting, mut merging) = (Vec::new(), Vec::new());
        for added in shape.buckets()..wanted {
            self.split(shape.with_buckets(added + 1), hasher, &mut splitting);
        }
        for removed in (wanted..shape.buckets()).rev() {
            self.merge(shape.with_buckets(removed), &mut merging);
        }
        if shrinks {
            self.buckets.release(wanted..self.buckets.len());
            self.frames.release_unused();
        }
        self.frames.set_count(frames);
        Ok(())
    }

    /// Closes the frames from `frames` up to inserts, unless one of them holds a key.
    fn give_up_frames(&self, frames: usize) -> Result<(), SizeError> {
        let before = self.frames.count();
        self.frames.set_count(frames);
        // Waits for the inserts that saw the old count.
        (0..LOCKS).for_each(|lock| drop(self.lock(lock)));
        let Some(frame) = self.frames.first_claimed(frames..before) else { return Ok(()) };
        self.frames.set_count(before);
        Err(SizeError::FrameInUse { frame })
    }

    /// Adds the last bucket of `shape`.
    fn split(&self, shape: Shape, hasher: &impl KeyHasher<K>, entries: &mut Vec<(Entry, bool)>) {
        let added = shape.buckets() - 1;
        let parent = &self.buckets[Shape::parent(added)];
        // Nobody else can write this bucket yet, so its page fault is taken outside the lock.
        drop(self.buckets[added].edit());

        let _lock = self.lock(added);
        self.overflow.entries(parent).for_each(|entry| self.frames.prefetch(entry.frame));
        let moves = |frame| shape.home(hasher.hash(&self.frames.key(frame))) == added;
        entries.extend(self.overflow.entries(parent).map(|entry| (entry, moves(entry.frame))));

        let (parent, added) = (parent.edit(), self.buckets[added].edit());
        assert!(added.header().used_slots().next().is_none(), "a new bucket has entries");
        self.overflow.clear(&parent);
        for (entry, moves) in entries.drain(..) {
            self.overflow.push(if moves { &added } else { &parent }, entry);
        }
        self.publish(shape);
    }

    /// Removes the bucket just past the last of `shape`.
    fn merge(&self, shape: Shape, entries: &mut Vec<Entry>) {
        let removed = shape.buckets();
        let _lock = self.lock(removed);
        let parent = self.buckets[Shape::parent(removed)].edit();
        let removed = self.buckets[removed].edit();
        entries.extend(self.overflow.entries(&removed));
        self.overflow.clear(&removed);
        entries.drain(..).for_each(|entry| self.overflow.push(&parent, entry));
        self.publish(shape);
    }

    /// Call inside the edits of both buckets: a reader who sees the new shape then sees the edits
    /// begun, and one who sees them ended sees the new shape.
    fn publish(&self, shape: Shape) {
        self.shape.store(shape.bits(), Release);
    }
}

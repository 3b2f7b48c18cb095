//! The table's arrays, and the way from a hash to its bucket and its lock.

use std::io;
use std::sync::atomic::Ordering::Acquire;

use pagecache::memory::prefetch;
use pagecache::{FrameId, TableSize};

use super::bucket::Bucket;
use super::chain::Overflow;
use super::frames::Frames;
use super::shape::{LOCKS, Shape};
use crate::Key;
use crate::line::Line;
use crate::sync::atomic::AtomicU64;
use crate::sync::{Pass, Region, Turnstile};

pub(crate) struct Tuned<K> {
    pub(super) shape: AtomicU64,
    pub(super) buckets: Region<Bucket>,
    pub(super) frames: Frames<K>,
    pub(super) overflow: Overflow,
    pub(super) locks: Box<[Line<Turnstile>; LOCKS]>,
}

impl<K: Key> Tuned<K> {
    pub fn new(size: TableSize) -> io::Result<Self> {
        Ok(Self {
            shape: AtomicU64::new(Shape::new(Shape::buckets_for(size.frames())).bits()),
            buckets: Region::zeroed(Shape::buckets_for(size.frames_max()))?,
            frames: Frames::new(size)?,
            overflow: Overflow::new(size.frames_max())?,
            locks: Box::new(std::array::from_fn(|_| Line::default())),
        })
    }

    #[inline]
    pub(super) fn shape(&self) -> Shape {
        // Acquire pairs with a resize's store, which follows the start of its edits.
        Shape::from_bits(self.shape.load(Acquire))
    }

    /// The bucket of `hash`, which stays the same only while its lock is held.
    #[inline]
    pub(super) fn home(&self, hash: u64) -> &Bucket {
        &self.buckets[self.shape().home(hash)]
    }

    #[inline]
    pub(super) fn lock(&self, hash_or_bucket: usize) -> Pass<'_> {
        self.locks[hash_or_bucket % LOCKS].0.enter()
    }

    /// Starts both cache misses of a change before it takes the lock, which would delay them.
    #[inline]
    pub(super) fn prefetch(&self, hash: u64, frame: FrameId) {
        self.frames.prefetch(frame);
        prefetch(self.buckets.as_ptr().wrapping_add(self.shape().likely_home(hash)));
    }
}

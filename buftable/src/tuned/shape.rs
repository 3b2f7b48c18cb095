//! Linear hashing: which bucket a hash belongs to, at any number of buckets.

use crate::sync::IS_MODEL;

/// The number of locks, and the least number of buckets. Low hash bits choose both, so a key keeps
/// its lock at every size, and the two halves of a split share one.
pub(super) const LOCKS: usize = if IS_MODEL { 2 } else { 128 };

/// At this load a fifth of the buckets overflow. A table at rest has between half of it and all.
const FRAMES_PER_BUCKET_MAX: usize = 10;

/// One word, so that a reader never combines parts of two shapes. From the lowest bit: the number
/// of the last bucket (32 bits), a count of resizes (31), and [`Shape::RESIZING`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape(u64);

impl Shape {
    const RESIZES: u64 = 0x7fff_ffff << 32;

    /// Set in the middle of a resize, while the number of buckets is not a power of two.
    const RESIZING: u64 = 1 << 63;

    /// A power of two, so that no bucket is left with twice the load of the others.
    pub fn buckets_for(frames: usize) -> usize {
        frames.div_ceil(FRAMES_PER_BUCKET_MAX).next_power_of_two().max(LOCKS)
    }

    pub fn new(buckets: usize) -> Self {
        Self(0).with_buckets(buckets)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    fn last_bucket(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn buckets(self) -> usize {
        self.last_bucket() + 1
    }

    pub fn with_buckets(self, buckets: usize) -> Self {
        debug_assert!(buckets >= LOCKS, "a bucket would have more than one lock");
        let resizing = if buckets.is_power_of_two() { 0 } else { Self::RESIZING };
        Self(resizing | self.0 & Self::RESIZES | (buckets as u64 - 1))
    }

    pub fn in_next_resize(self) -> Self {
        Self(self.0 & !Self::RESIZES | self.0.wrapping_add(1 << 32) & Self::RESIZES)
    }

    /// The bucket of `hash`, if the number of buckets is a power of two.
    #[inline]
    pub fn likely_home(self, hash: u64) -> usize {
        hash as usize & self.last_bucket()
    }

    #[inline]
    pub fn home(self, hash: u64) -> usize {
        if self.is_power_of_two() { self.likely_home(hash) } else { self.home_while_resizing(hash) }
    }

    #[cold]
    fn home_while_resizing(self, hash: u64) -> usize {
        let bucket = hash as usize & (self.buckets().next_power_of_two() - 1);
        if bucket < self.buckets() { bucket } else { Self::parent(bucket) }
    }

    /// The bucket that `bucket` is split from, and merged into.
    pub fn parent(bucket: usize) -> usize {
        bucket ^ 1 << bucket.ilog2()
    }

    /// Whether `hash` has had one home ever since `self`. A resize moves it only one way, but two
    /// could take it away and bring it back.
    #[inline]
    pub fn kept_home(self, later: Self, hash: u64) -> bool {
        (self.0 ^ later.0) & Self::RESIZES == 0 && self.home(hash) == later.home(hash)
    }

    #[inline]
    pub fn is_power_of_two(self) -> bool {
        self.0 & Self::RESIZING == 0
    }
}

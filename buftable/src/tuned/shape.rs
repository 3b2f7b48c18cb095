//! From a hash to its queue, and to its bucket at any size of table.

use crate::sync::IS_MODEL;

/// The number of queues. A table's buckets are a multiple of it, and each queue has one stretch of
/// them, so a key keeps its queue at every size.
pub(super) const QUEUES: usize = if IS_MODEL { 2 } else { 128 };

/// In a full table of this load, one bucket in fifty overflows.
const FRAMES_PER_TEN_BUCKETS: u64 = 66;

/// A table keeps its buckets while they are right for this share of its frames, or for up to all.
/// A sweep aims between the two, so that many small resizes cost no more than one large one.
const PERCENT_MIN: u64 = 86;
const PERCENT_AIM: u64 = 93;

/// The golden ratio, which spreads even a hash that varies only in its lowest bits.
const SPREAD: u32 = 0x61c8_8647;

#[derive(Clone, Copy)]
pub(crate) struct Queue(pub usize);

/// Where a key lies in any table, as a fraction of 2^32.
#[derive(Clone, Copy)]
pub(crate) struct Place(pub u32);

impl Place {
    #[inline]
    pub fn of(hash: u64) -> Self {
        Self((hash as u32).wrapping_mul(SPREAD))
    }

    #[inline]
    fn among(self, count: usize) -> usize {
        ((u64::from(self.0) * count as u64) >> u32::BITS) as usize
    }

    #[inline]
    pub fn queue(self) -> Queue {
        Queue(self.among(QUEUES))
    }
}

/// One word, so that a reader never combines parts of two shapes. From the lowest bit: the number
/// of buckets (32 bits), a count of sweeps (31), and whether one is under way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape(pub u64);

impl Shape {
    const SWEEPS: u64 = 0x7fff_ffff << 32;
    const SWEEPING: u64 = 1 << 63;

    pub fn buckets_for(frames: usize) -> usize {
        Self::buckets_for_share(frames, 100)
    }

    fn buckets_for_share(frames: usize, percent: u64) -> usize {
        let buckets = frames as u64 * percent / (10 * FRAMES_PER_TEN_BUCKETS);
        (buckets as usize).max(1).next_multiple_of(QUEUES)
    }

    pub fn new(buckets: usize) -> Self {
        Self(buckets as u64)
    }

    /// During a sweep, the number from before it.
    #[inline]
    pub fn buckets(self) -> usize {
        self.0 as u32 as usize
    }

    /// The sweep that fits the buckets to `frames`, if they need one.
    pub fn sweep_for(self, frames: usize) -> Option<Sweep> {
        let buckets = |percent| Self::buckets_for_share(frames, percent);
        let fits = (buckets(PERCENT_MIN)..=buckets(100)).contains(&self.buckets());
        (!fits).then(|| Sweep(buckets(PERCENT_AIM) as u64))
    }

    #[inline]
    pub fn is_at_rest(self) -> bool {
        self.0 & Self::SWEEPING == 0
    }

    pub fn in_next_sweep(self) -> Self {
        Self(Self::SWEEPING | self.0.wrapping_add(1 << 32) & Self::SWEEPS | self.buckets() as u64)
    }

    pub fn after(self, sweep: Sweep) -> Self {
        Self(self.0 & Self::SWEEPS | sweep.target() as u64)
    }

    /// The bucket of `place`, unless a sweep has moved it.
    #[inline]
    pub fn likely_home(self, place: Place) -> usize {
        place.among(self.buckets())
    }

    pub fn home(self, sweep: Sweep, place: Place) -> usize {
        let home = self.likely_home(place);
        let is_moved = !self.is_at_rest() && self.in_order_of(sweep, home) < sweep.steps();
        if is_moved { place.among(sweep.target()) } else { home }
    }

    /// The step of `sweep` that moves a bucket, and likewise the bucket of a step.
    ///
    /// Keys move up in a growing table and down in a shrinking one. So a sweep starts at that end,
    /// and puts keys only into buckets that it has emptied.
    pub fn in_order_of(self, sweep: Sweep, number: usize) -> usize {
        if sweep.target() > self.buckets() { self.buckets() - 1 - number } else { number }
    }

    pub fn queue_of(self, bucket: usize) -> Queue {
        Queue(bucket / (self.buckets() / QUEUES))
    }
}

/// How far the keys have moved to another number of buckets: that number in the low half, and in
/// the high half how many of the old buckets are done.
#[derive(Clone, Copy)]
pub(super) struct Sweep(pub u64);

impl Sweep {
    pub fn target(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn steps(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn advanced(self) -> Self {
        Self(self.0 + (1 << 32))
    }
}

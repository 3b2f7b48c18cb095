//! Counts that many threads change without sharing a cache line.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use crossbeam::utils::CachePadded;

/// `N` signed counts, with one shard for each of [`Counter::SHARDS`] groups of threads. A shard's
/// counts lie side by side.
///
/// Additions release and sums acquire, so whoever sees a thing counted also sees what its thread
/// did before.
pub struct Counter<const N: usize = 1> {
    shards: Box<[CachePadded<[AtomicI64; N]>; Counter::SHARDS]>,
}

impl Counter {
    /// The number of shards. Threads take them in turn, as each first counts something.
    pub const SHARDS: usize = 64;

    /// The calling thread's shard, below [`Counter::SHARDS`], for sharding other state alike.
    #[inline]
    pub fn shard() -> usize {
        // Relaxed: it only deals out numbers.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: Cell<usize> = const { Cell::new(usize::MAX) });
        if SHARD.get() == usize::MAX {
            SHARD.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        SHARD.get() % Self::SHARDS
    }

    /// [`Counter::add_to`] for the only count.
    #[inline]
    pub fn add(&self, delta: i64) -> i64 {
        self.add_to(0, delta)
    }

    /// [`Counter::sum_of`] for the only count.
    pub fn sum(&self) -> i64 {
        self.sum_of(0)
    }
}

impl<const N: usize> Counter<N> {
    /// Counts that stand at zero.
    pub fn new() -> Self {
        let shard = |_| CachePadded::new([const { AtomicI64::new(0) }; N]);
        Self { shards: Box::new(std::array::from_fn(shard)) }
    }

    /// Adds `delta` to a count in the calling thread's shard, and returns what that held before.
    #[inline]
    pub fn add_to(&self, count: usize, delta: i64) -> i64 {
        self.shards[Counter::shard()][count].fetch_add(delta, Ordering::Release)
    }

    /// A count's sum over the shards: exact while nobody adds. Beside other threads it may see a
    /// later change and miss an earlier one, so even a count of things can be negative for a moment.
    pub fn sum_of(&self, count: usize) -> i64 {
        let shards = self.shards.iter().map(|shard| shard[count].load(Ordering::Acquire));
        shards.fold(0, i64::wrapping_add)
    }
}

impl<const N: usize> Default for Counter<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> fmt::Debug for Counter<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..N).map(|count| self.sum_of(count))).finish()
    }
}

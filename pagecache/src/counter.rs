//! A counter that many threads change without sharing a cache line.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use crossbeam::utils::CachePadded;

/// A signed counter with one shard for each of [`Counter::SHARDS`] groups of threads.
///
/// Its atomics are all relaxed: a count publishes no other data, and a caller who needs an exact
/// sum orders it after the changes by other means.
pub struct Counter {
    shards: Box<[CachePadded<AtomicI64>; Self::SHARDS]>,
}

impl Counter {
    /// The number of shards. Threads take them in turn, as each first counts something.
    pub const SHARDS: usize = 64;

    /// A counter that stands at zero.
    pub fn new() -> Self {
        Self { shards: Box::new(std::array::from_fn(|_| CachePadded::default())) }
    }

    /// The calling thread's shard, below [`Counter::SHARDS`], for sharding other state alike.
    #[inline]
    pub fn shard() -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: Cell<usize> = const { Cell::new(usize::MAX) });
        if SHARD.get() == usize::MAX {
            SHARD.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        SHARD.get() % Self::SHARDS
    }

    /// Adds `delta` to the calling thread's shard, and returns what the shard held before.
    #[inline]
    pub fn add(&self, delta: i64) -> i64 {
        self.shards[Self::shard()].fetch_add(delta, Ordering::Relaxed)
    }

    /// The sum of the shards: exact while nobody adds. Beside other threads it may see a later
    /// change and miss an earlier one, so even a count of things can be negative for a moment.
    pub fn sum(&self) -> i64 {
        self.shards.iter().fold(0, |sum, shard| sum.wrapping_add(shard.load(Ordering::Relaxed)))
    }
}

impl Default for Counter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sum().fmt(f)
    }
}

//! The optional limit on locks.
//!
//! Handles draw on the limit in batches and keep what they release, so that a limit adds no shared
//! write to the fast path. When the reserve runs dry, every handle's unused part is called back.
//! The atomics are relaxed: they are counts, and publish no other data.

use std::sync::atomic::Ordering::Relaxed;

use crossbeam::utils::CachePadded;

use crate::sync::Mutex;
use crate::sync::atomic::AtomicIsize;

const BATCH: isize = 64;

/// How many more locks a handle may take without asking the quota. Negative when overdrawn.
#[derive(Default)]
pub(crate) struct Allowance(AtomicIsize);

impl Allowance {
    #[inline]
    fn try_spend(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| (left > 0).then(|| left - 1)).is_ok()
    }

    pub(crate) fn overdraw(&self) {
        self.0.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub(crate) fn refund(&self, locks: usize) {
        self.0.fetch_add(locks as isize, Relaxed);
    }

    pub(crate) fn take_unused(&self) -> isize {
        self.0.fetch_update(Relaxed, Relaxed, |left| (left > 0).then_some(0)).unwrap_or(0)
    }
}

pub(crate) struct Quota {
    pub(crate) limit: usize,
    reserve: CachePadded<Mutex<isize>>,
}

impl Quota {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, reserve: Mutex::new(limit.try_into().unwrap_or(isize::MAX)).into() }
    }

    /// Counts one more lock, and says whether the limit allowed it. `reclaim` takes back the unused
    /// allowances of all handles, and returns their sum.
    #[inline]
    pub(crate) fn try_spend(&self, allowance: &Allowance, reclaim: impl Fn() -> isize) -> bool {
        allowance.try_spend() || self.refill_and_spend(allowance, reclaim)
    }

    #[cold]
    fn refill_and_spend(&self, allowance: &Allowance, reclaim: impl Fn() -> isize) -> bool {
        let mut reserve = self.reserve.lock();
        while !allowance.try_spend() {
            if *reserve == 0 {
                *reserve = reclaim();
            }
            let batch = BATCH.min(*reserve);
            if batch == 0 {
                return false;
            }
            *reserve -= batch;
            allowance.refund(batch as usize);
        }
        true
    }

    /// Takes back the allowance of a handle that holds nothing more.
    pub(crate) fn retire(&self, allowance: &Allowance) {
        let mut reserve = self.reserve.lock();
        *reserve += allowance.take_unused();
    }
}

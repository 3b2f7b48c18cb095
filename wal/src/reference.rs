//! PostgreSQL's way of reserving log space, for comparison with the default.
//!
//! The baseline differs from the tuned log in how appenders get their place, in that they write
//! only once the ring is full, and in that a `Written` commit always writes. The file format, the ring, the background thread and the group
//! commit are shared. No patch to this part of PostgreSQL was proposed, so there is no patched arm.

use crossbeam::utils::Backoff;

use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// An algorithm to use in place of the tuned one; see [`LogOptions::reference`].
///
/// [`LogOptions::reference`]: crate::LogOptions::reference
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arm {
    /// An appender holds one of 8 insertion locks, and reserves its space under a spinlock.
    Baseline,
}

pub(crate) const INSERTION_LOCKS: usize = 8;

/// The end of the log and the start of its last record, which must change together because each
/// of PostgreSQL's records links to the one before. The lock orders all access to both.
pub(crate) struct SpinHead {
    locked: AtomicBool,
    end: AtomicU64,
    previous: AtomicU64,
}

impl SpinHead {
    pub(crate) fn new(end: u64) -> Self {
        Self { locked: false.into(), end: end.into(), previous: end.into() }
    }

    #[inline]
    pub(crate) fn reserve(&self, bytes: u64) -> u64 {
        self.with_lock(|| {
            let start = self.end.load(Ordering::Relaxed);
            self.end.store(start + bytes, Ordering::Relaxed);
            self.previous.store(start, Ordering::Relaxed);
            start
        })
    }

    pub(crate) fn end(&self) -> u64 {
        self.with_lock(|| self.end.load(Ordering::Relaxed))
    }

    pub(crate) fn reset(&self, end: u64) {
        self.with_lock(|| self.end.store(end, Ordering::Relaxed));
    }

    #[inline]
    fn with_lock<T>(&self, critical: impl FnOnce() -> T) -> T {
        // Acquire here and Release below make the usual lock.
        while self.locked.swap(true, Ordering::Acquire) {
            let backoff = Backoff::new();
            while self.locked.load(Ordering::Relaxed) {
                backoff.snooze();
            }
        }
        let result = critical();
        self.locked.store(false, Ordering::Release);
        result
    }
}

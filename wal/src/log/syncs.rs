//! How often the log has been synced, and how long that took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Statistics, and so Relaxed.
#[derive(Debug, Default)]
pub(crate) struct Syncs {
    count: AtomicU64,
    total_nanos: AtomicU64,
    longest_nanos: AtomicU64,
}

impl Syncs {
    pub(super) fn time<T>(&self, sync: impl FnOnce() -> T) -> T {
        let (start, outcome) = (Instant::now(), sync());
        let nanos = start.elapsed().as_nanos() as u64;
        self.count.fetch_add(1, Relaxed);
        self.total_nanos.fetch_add(nanos, Relaxed);
        self.longest_nanos.fetch_max(nanos, Relaxed);
        outcome
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total_nanos.load(Relaxed))
    }

    pub fn longest(&self) -> Duration {
        Duration::from_nanos(self.longest_nanos.load(Relaxed))
    }
}

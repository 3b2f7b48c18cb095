//! Asking the background thread for a write or a sync.

use std::sync::atomic::{AtomicBool, Ordering};

use pagecache::Worker;

use super::options::Durability;

pub(super) struct Requests {
    pub(super) worker: Worker,
    /// For a write and for a sync. Relaxed: the worker's lock orders each before the run it wakes.
    pending: [AtomicBool; 2],
}

impl Requests {
    pub(super) fn new() -> Self {
        Self { worker: Worker::new("wal-flush"), pending: Default::default() }
    }

    pub(super) fn post(&self, durability: Durability) {
        self.pending[usize::from(durability == Durability::Sync)].store(true, Ordering::Relaxed);
        // Only a resting log has no thread, and that has nothing to write.
        self.worker.wake_if_running();
    }

    pub(super) fn take(&self, durability: Durability) -> bool {
        self.pending[usize::from(durability == Durability::Sync)].swap(false, Ordering::Relaxed)
    }
}

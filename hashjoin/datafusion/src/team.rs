//! Whether partitions that share one table's marks are still counting on each other.

use std::sync::Arc;
// Relaxed: the flag publishes no other data.
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Of one run of a plan. The default is that of a run whose partitions stand alone.
#[derive(Clone, Debug, Default)]
pub struct TeamStatus(Arc<AtomicBool>);

impl TeamStatus {
    pub fn open() -> Self {
        Self(Arc::new(AtomicBool::new(true)))
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn close(&self) {
        self.0.store(false, Relaxed);
    }
}

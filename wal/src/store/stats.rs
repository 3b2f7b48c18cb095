//! What a store reports of itself.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam::utils::CachePadded;
use pagecache::{Counter, Lsn};

/// What a store has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreStats {
    /// Bytes added to the log, with their framing and including `image_bytes`.
    pub log_bytes: u64,
    /// The part of `log_bytes` that commits spent on page images.
    pub image_bytes: u64,
    /// Checkpoints completed.
    pub checkpoints: u64,
    /// Records replayed, by recovery and by a standby.
    pub records_replayed: u64,
    /// Replayed pages that were compared with their originals, in checking mode.
    pub pages_checked: u64,
    /// Bytes of log that recovery would replay after a crash now.
    pub recovery_bytes: u64,
    /// Times that a writer was paused for a running checkpoint, because the next was due.
    pub writer_pauses: u64,
    /// Changes and long changes that committed. Their steps do not count.
    pub commits: u64,
    /// Transactions that lost a race, as [`Store::count_conflict`](crate::Store::count_conflict) was told.
    pub conflicts: u64,
    /// Syncs of the log.
    pub syncs: u64,
    /// How long those took together.
    pub sync_time: Duration,
    /// How long the slowest took.
    pub sync_time_max: Duration,
    /// How far the log would survive a power cut now.
    pub durable_position: Lsn,
    /// The snapshots that are open now. Each file of a long change counts as one.
    pub snapshots: u64,
    /// The memory of the pages that are kept for them.
    pub snapshot_memory_bytes: u64,
    /// The size of the scratch file that has the others.
    pub snapshot_disk_bytes: u64,
}

/// How far recovery has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes of log replayed so far.
    pub replayed_bytes: u64,
    /// The bytes of log to replay in all.
    pub total_bytes: u64,
}

/// A statistic. Relaxed: it publishes nothing.
#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Counters {
    pub opened_at: Lsn,
    /// The redo point of the last complete checkpoint.
    pub recovery_from: Count,
    pub image_bytes: CachePadded<Count>,
    pub checkpoints: Count,
    pub records_replayed: Count,
    pub pages_checked: Count,
    pub writer_pauses: Count,
    pub conflicts: Counter,
}

impl Counters {
    pub fn recovery_bytes(&self, log_end: Lsn) -> u64 {
        log_end.get().saturating_sub(self.recovery_from.get())
    }
}

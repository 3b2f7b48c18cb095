//! What a store reports of itself.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use pagecache::Lsn;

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
}

impl Counters {
    pub fn read(&self, log_end: Lsn) -> StoreStats {
        StoreStats {
            log_bytes: log_end.get() - self.opened_at.get(),
            image_bytes: self.image_bytes.get(),
            checkpoints: self.checkpoints.get(),
            records_replayed: self.records_replayed.get(),
            pages_checked: self.pages_checked.get(),
            recovery_bytes: log_end.get().saturating_sub(self.recovery_from.get()),
            writer_pauses: self.writer_pauses.get(),
        }
    }
}

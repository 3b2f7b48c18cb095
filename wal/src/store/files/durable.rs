//! Keeps answers as durable as the handle that gives them.
//!
//! A commit shows in memory before its record is on the disk. A reader therefore takes its answer
//! together with a position that covers it, and waits for the log to get there.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use pagecache::Lsn;

use crate::Durability;
use crate::store::error::Result;
use crate::store::format::{FileEntry, Tally};
use crate::store::storage::Storage;

/// How far one file's readers have seen the log come, at each durability.
///
/// It is a copy on a line of its own, since committers write the lines of the log's positions.
pub struct DurableEnd(CachePadded<[AtomicU64; 3]>);

impl DurableEnd {
    pub fn new() -> Self {
        let end = Self(CachePadded::default());
        end.raise(Lsn::new(u64::MAX - 1), Durability::Buffered);
        end
    }

    /// Acquire pairs with `raise`, so that whoever sees a position comes after the I/O behind it.
    #[inline]
    pub fn covers(&self, lsn: Lsn, durability: Durability) -> bool {
        lsn.get() <= self.0[durability as usize].load(Ordering::Acquire)
    }

    /// Looks at the log itself, and says whether that covers `lsn`.
    #[cold]
    pub fn catch_up(&self, storage: &Storage, lsn: Lsn, durability: Durability) -> bool {
        match durability {
            Durability::Sync => self.raise(storage.log.synced(), durability),
            Durability::Written => self.raise(storage.log.written(), durability),
            Durability::Buffered => {}
        }
        self.covers(lsn, durability)
    }

    #[cold]
    pub fn wait(&self, storage: &Storage, lsn: Lsn, durability: Durability) -> Result<()> {
        if !self.catch_up(storage, lsn, durability) {
            // A page that is ahead of the whole log came from the disk, and no crash takes it back.
            storage.wait(lsn.min(storage.log.end()), durability)?;
            self.catch_up(storage, lsn, durability);
        }
        Ok(())
    }

    fn raise(&self, lsn: Lsn, durability: Durability) {
        if !self.covers(lsn, durability) {
            self.0[durability as usize].fetch_max(lsn.get(), Ordering::Release);
        }
    }
}

/// A file's counts as last seen to be durable. They are the answer once the log has failed, for
/// the calls that have no error to give. Relaxed: any value that they have ever had was durable.
pub struct DurableCounts {
    pub pages: AtomicU32,
    pub tallies: [AtomicI64; Tally::COUNT],
}

impl DurableCounts {
    pub fn new(entry: &FileEntry) -> Self {
        Self { pages: entry.pages.into(), tallies: entry.tallies.map(AtomicI64::new) }
    }
}

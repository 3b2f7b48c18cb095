//! Keeps answers as durable as the handle that gives them.
//!
//! A commit shows in memory before its record is on the disk. A reader therefore takes its answer
//! together with a position that covers it, and waits for the log to get there.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use pagecache::Lsn;

use super::control::FileEntry;
use super::error::{Result, StoreError};
use super::shared::Shared;
use super::{Store, Tally};
use crate::Durability;

/// How far one file's readers have seen the log come, at each durability.
///
/// It is a copy on a line of its own, since committers write the lines of the log's positions.
pub(super) struct Horizon(CachePadded<[AtomicU64; 3]>);

impl Horizon {
    pub(super) fn new() -> Self {
        let horizon = Self(CachePadded::default());
        horizon.raise(Lsn::new(u64::MAX), Durability::Buffered);
        horizon
    }

    /// Acquire pairs with `raise`, so that whoever sees a position comes after the I/O behind it.
    #[inline]
    pub(super) fn covers(&self, lsn: Lsn, durability: Durability) -> bool {
        lsn.get() <= self.0[durability as usize].load(Ordering::Acquire)
    }

    /// Looks at the log itself, and says whether that covers `lsn`.
    #[cold]
    pub(super) fn catch_up(&self, shared: &Shared, lsn: Lsn, durability: Durability) -> bool {
        match durability {
            Durability::Sync => self.raise(shared.log.synced(), durability),
            Durability::Written => self.raise(shared.log.written(), durability),
            Durability::Buffered => {}
        }
        self.covers(lsn, durability)
    }

    #[cold]
    pub(super) fn wait(&self, shared: &Shared, lsn: Lsn, durability: Durability) -> Result<()> {
        if !self.catch_up(shared, lsn, durability) {
            // A page that is ahead of the whole log came from the disk, and no crash takes it back.
            shared.wait(lsn.min(shared.log.end()), durability)?;
            self.catch_up(shared, lsn, durability);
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
pub(super) struct Counts {
    pub(super) pages: AtomicU32,
    pub(super) tallies: [AtomicI64; Tally::COUNT],
}

impl Counts {
    pub(super) fn new(entry: &FileEntry) -> Self {
        Self { pages: entry.pages.into(), tallies: entry.tallies.map(AtomicI64::new) }
    }
}

/// Waits for a commit. If it was refused, waits for what the change had `seen`, or for the
/// truncation or removal that was the cause.
#[inline]
pub(super) fn conclude(
    store: &Store,
    committed: Result<Lsn>,
    seen: Lsn,
    durability: Durability,
) -> Result<Lsn> {
    if durability != Durability::Buffered {
        match &committed {
            Ok(lsn) => store.wait(*lsn, durability)?,
            Err(StoreError::OutOfRange { .. } | StoreError::FileRemoved { .. }) => {
                store.wait(store.position(), durability)?;
            }
            Err(_) => wait_on_drop(store, seen, durability),
        }
    }
    committed
}

/// Waits for what a change saw before it was given up.
#[inline]
pub(super) fn wait_on_drop(store: &Store, seen: Lsn, durability: Durability) {
    if durability != Durability::Buffered {
        // A failure has poisoned the store, which tells its next caller.
        _ = store.wait(seen, durability);
    }
}

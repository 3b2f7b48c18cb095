//! The gate that every commit passes, and that a checkpoint closes to move the redo point.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use pagecache::{Counter, Lsn};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

/// A reader-writer lock in shards, so that commits on different threads share no cache line.
/// Nobody waits for a latch while inside, so closing it takes only as long as the running commits.
pub(super) struct Gate {
    shards: Box<[CachePadded<RwLock<Shard>>; Counter::SHARDS]>,
}

#[derive(Default)]
pub(super) struct Shard {
    redo: Lsn,
    /// A position that the log has reached. Relaxed: any value it has ever had is true.
    reached: AtomicU64,
}

impl Shard {
    /// The latest redo point. A page that has not changed since needs an image.
    #[inline]
    pub(super) fn redo(&self) -> Lsn {
        self.redo
    }

    /// A position that the log has reached, known without reading the log's busy end.
    #[inline]
    pub(super) fn reached(&self) -> Lsn {
        Lsn::new(self.reached.load(Ordering::Relaxed))
    }

    #[inline]
    pub(super) fn note_reached(&self, lsn: Lsn) {
        self.reached.store(lsn.get(), Ordering::Relaxed);
    }
}

impl Gate {
    pub(super) fn new(redo: Lsn) -> Self {
        let shard = |_| CachePadded::new(RwLock::new(Shard { redo, ..Shard::default() }));
        Self { shards: Box::new(std::array::from_fn(shard)) }
    }

    /// Enters through `shard`, which comes from [`Counter::shard`].
    #[inline]
    pub(super) fn enter(&self, shard: usize) -> RwLockReadGuard<'_, Shard> {
        self.shards[shard % Counter::SHARDS].read()
    }

    /// Waits for everybody to leave, and keeps them out until the result is dropped.
    pub(super) fn close(&self) -> Closed<'_> {
        Closed(self.shards.iter().map(|shard| shard.write()).collect())
    }
}

pub(super) struct Closed<'a>(Vec<RwLockWriteGuard<'a, Shard>>);

impl Closed<'_> {
    pub(super) fn redo(&self) -> Lsn {
        self.0[0].redo
    }

    pub(super) fn move_redo(&mut self, redo: Lsn) {
        for shard in &mut self.0 {
            shard.redo = redo;
        }
    }
}

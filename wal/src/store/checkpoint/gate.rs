//! The gate that every commit passes. A checkpoint closes it to move the redo point, and a snapshot
//! to find the files between two commits.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use pagecache::sync::native::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use pagecache::{Counter, Lsn};

/// A reader-writer lock in shards, so that commits on different threads share no cache line.
/// Nobody waits for a latch while inside, so closing it takes only as long as the running commits.
pub struct Gate {
    shards: Box<[CachePadded<RwLock<Shard>>; Counter::SHARDS]>,
}

struct Shard {
    redo: Lsn,
    /// The redo point, or where a file joined the running long change if that is later.
    images_to: Lsn,
    /// Relaxed: any value that it has ever had is true.
    reached: AtomicU64,
}

impl Gate {
    pub fn new(redo: Lsn) -> Self {
        let shard =
            |_| CachePadded::new(RwLock::new(Shard { redo, images_to: redo, reached: 0.into() }));
        Self { shards: Box::new(std::array::from_fn(shard)) }
    }

    #[inline]
    pub fn enter(&self) -> Inside<'_> {
        Inside(self.shards[Counter::shard()].read())
    }

    /// Waits for everybody to leave, and keeps them out until the result is dropped.
    pub fn close(&self) -> Closed<'_> {
        Closed(self.shards.iter().map(|shard| shard.write()).collect())
    }
}

pub struct Inside<'a>(RwLockReadGuard<'a, Shard>);

impl Inside<'_> {
    /// A page that has not changed since here needs an image.
    #[inline]
    pub fn images_to(&self) -> Lsn {
        self.0.images_to
    }

    /// A position that the log has reached, known without reading the log's busy end.
    #[inline]
    pub fn reached(&self) -> Lsn {
        Lsn::new(self.0.reached.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn note_reached(&self, lsn: Lsn) {
        debug_assert!(lsn > self.0.redo, "a record from inside the gate follows the marker");
        self.0.reached.store(lsn.get(), Ordering::Relaxed);
    }
}

pub struct Closed<'a>(Vec<RwLockWriteGuard<'a, Shard>>);

impl Closed<'_> {
    pub fn redo(&self) -> Lsn {
        self.0[0].redo
    }

    pub fn move_redo(&mut self, redo: Lsn) {
        assert!(redo >= self.redo(), "the redo point never moves back");
        self.0.iter_mut().for_each(|shard| (shard.redo, shard.images_to) = (redo, redo));
    }

    /// Has pages that did not change after `position`, or after the redo point, log their images.
    pub fn require_images_to(&mut self, position: Lsn) {
        self.0.iter_mut().for_each(|shard| shard.images_to = position.max(shard.redo));
    }
}

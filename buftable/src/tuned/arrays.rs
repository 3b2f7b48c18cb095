//! The table's arrays, and the way from a hash to its bucket.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;

use pagecache::TableSize;

use super::bucket::Buckets;
use super::chain::Overflow;
use super::claims::Claims;
use super::queues::Queues;
use super::shape::{Place, Shape, Sweep};
use crate::Key;
use crate::sync::atomic::AtomicU64;

pub(crate) struct Tuned<K> {
    pub(super) shape: AtomicU64,
    /// It counts only while the shape says that a sweep is under way.
    pub(super) sweep: AtomicU64,
    pub(super) buckets: Buckets<K>,
    pub(super) claims: Claims,
    pub(super) overflow: Overflow<K>,
    pub(super) queues: Queues,
    /// The most buckets that the table has had. Their headers stay in memory.
    pub(super) buckets_peak: AtomicUsize,
}

impl<K: Key> Tuned<K> {
    pub fn new(size: TableSize) -> io::Result<Self> {
        let buckets = Shape::buckets_for(size.frames());
        Ok(Self {
            shape: AtomicU64::new(Shape::new(buckets).0),
            sweep: AtomicU64::new(0),
            buckets: Buckets::new(Shape::buckets_for(size.frames_max()))?,
            claims: Claims::new(size)?,
            overflow: Overflow::new(size.frames_max())?,
            queues: Queues::new(),
            buckets_peak: buckets.into(),
        })
    }

    #[inline]
    pub(super) fn shape(&self) -> Shape {
        // Acquire pairs with the start and the end of a sweep.
        Shape(self.shape.load(Acquire))
    }

    pub(super) fn sweep(&self) -> Sweep {
        // Acquire pairs with each step, which stores it once its keys are in their new buckets.
        Sweep(self.sweep.load(Acquire))
    }

    /// The shape, and the bucket of `hash`. That stays the same only for the head of its queue.
    pub(super) fn home(&self, hash: u64) -> (Shape, usize) {
        loop {
            let (shape, sweep) = (self.shape(), self.sweep());
            if shape == self.shape() {
                return (shape, shape.home(sweep, Place::of(hash)));
            }
        }
    }
}

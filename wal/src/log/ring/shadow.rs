//! A cell for each byte of a ring, so that loom sees accesses that nothing orders.

use std::ops::Range;

use loom::cell::UnsafeCell;

pub(super) struct Shadow(Vec<UnsafeCell<()>>);

// SAFETY: the cells hold no data.
unsafe impl Sync for Shadow {}

impl Shadow {
    pub(super) fn new(capacity: usize) -> Self {
        Self((0..capacity).map(|_| UnsafeCell::new(())).collect())
    }

    pub(super) fn read(&self, positions: Range<u64>) {
        positions.for_each(|position| self.0[position as usize % self.0.len()].with(|_| ()));
    }

    pub(super) fn write(&self, positions: Range<u64>) {
        positions.for_each(|position| self.0[position as usize % self.0.len()].with_mut(|_| ()));
    }
}

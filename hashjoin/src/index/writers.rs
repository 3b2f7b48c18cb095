//! Changes to a directory's slots and cells, atomic only if they need to be.

// Relaxed throughout: a slot's hash is set once and publishes nothing, cells are read only in a
// later phase, and the scheduler's mutex orders the phases.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many threads may be running a phase's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    One,
    Many,
}

impl Writers {
    /// Sets `cell` if it is zero, and says whether it was.
    #[inline]
    pub fn set_if_zero(self, cell: &AtomicU64, value: u64) -> bool {
        if self == Self::Many {
            return cell.compare_exchange(0, value, Relaxed, Relaxed).is_ok();
        }
        let is_zero = cell.load(Relaxed) == 0;
        if is_zero {
            cell.store(value, Relaxed);
        }
        is_zero
    }

    #[inline]
    pub fn set_bits(self, cell: &AtomicU64, bits: u64) {
        let before = cell.load(Relaxed);
        if self == Self::One {
            cell.store(before | bits, Relaxed);
        } else if before & bits != bits {
            cell.fetch_or(bits, Relaxed);
        }
    }

    /// Adds one to `cell`, and returns what it was.
    #[inline]
    pub fn increment(self, cell: &AtomicU64) -> u64 {
        if self == Self::Many {
            return cell.fetch_add(1, Relaxed);
        }
        let before = cell.load(Relaxed);
        cell.store(before + 1, Relaxed);
        before
    }
}

//! PostgreSQL's design and the proposed patch to it, for comparison with the default.
//!
//! The arms differ from the default in their local locks, and in two sizes: the shared table has
//! 16 partitions, and a handle's fast path holds 64 locks. They keep every promise of the crate but
//! those about cost.

mod local_table;
mod owners;

pub(crate) use owners::ResourceOwners;

pub(crate) const PARTITIONS: usize = 16;

/// A design to build in place of the default, with
/// [`LockOptions::reference`](crate::LockOptions::reference).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arm {
    /// PostgreSQL today. An owner remembers 15 locks. The end of a transaction scans a local table
    /// that never shrinks, and then latches each partition once.
    Baseline,
    /// The same with a fast path of 512 locks, which PostgreSQL 18 gives a server whose
    /// `max_locks_per_transaction` is raised for a table of many partitions.
    BaselineLargeFastPath,
    /// The proposed patch. Every owner lists all its locks, and releases them one by one.
    Patched,
    /// The patch's lists with the baseline's way of releasing: each latch is taken once.
    PatchedGrouped,
}

impl Arm {
    /// By default PostgreSQL 18 has four groups of 16. Here they are one pool, so that no lock
    /// spills early.
    pub(crate) fn fast_path_slots(self) -> usize {
        if self == Self::BaselineLargeFastPath { 512 } else { 64 }
    }

    fn forgets_locks(self) -> bool {
        matches!(self, Self::Baseline | Self::BaselineLargeFastPath)
    }
}

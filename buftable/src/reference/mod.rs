//! PostgreSQL's table and the proposed flat one, for the benchmarks to compare with the default.
//!
//! Both take a reader-writer lock, one of 128, for every call. Neither can change its size: they
//! are built for the declared maximum, and a resize only moves the limit on frame ids.

mod baseline;
mod partitioned;
mod patched;
mod unlocked;

pub(crate) use self::baseline::Baseline;
pub(crate) use self::partitioned::Partitioned;
pub(crate) use self::patched::Patched;
pub(crate) use self::unlocked::TableRef;
pub use self::unlocked::{Hashed, Unlocked};

/// A reference table, for [`TableOptions::reference`](crate::TableOptions::reference).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arm {
    /// PostgreSQL's: a directory, segments of heads, chains, and free lists of elements. It does
    /// not notice a frame that is given a second key.
    Baseline,
    /// The proposed PostgreSQL patch: one array of heads, and entry *i* belongs to frame *i*.
    Patched,
}

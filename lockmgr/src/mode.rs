//! Lock modes: the trait that states a conflict table, and two ready-made ones.

use std::fmt::Debug;

/// The most modes that a [`LockMode`] may have.
pub const MODES_MAX: usize = 16;

/// A set of lock modes with its conflict table.
///
/// ```
/// use lockmgr::{LockMode, LockOptions, Tag};
///
/// /// Increments commute, so they may run together, but not beside a read.
/// #[derive(Clone, Copy, Debug, PartialEq, Eq)]
/// enum Counter { Read, Increment }
///
/// impl LockMode for Counter {
///     const ALL: &[Self] = &[Self::Read, Self::Increment];
///
///     fn conflicts_with(self, other: Self) -> bool {
///         self != other
///     }
/// }
///
/// let locks = LockOptions::new().modes::<Counter>().build()?;
/// let (mut first, mut second) = (locks.handle(), locks.handle());
/// first.lock(Tag::advisory(1), Counter::Increment)?;
/// second.lock(Tag::advisory(1), Counter::Increment)?;
/// assert!(second.try_lock(Tag::advisory(1), Counter::Read).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait LockMode: Copy + Eq + Debug + 'static {
    /// Every mode, once: from 1 to [`MODES_MAX`] of them.
    const ALL: &'static [Self];

    /// Whether two transactions may not hold these modes together. Must be symmetric.
    fn conflicts_with(self, other: Self) -> bool;

    /// Whether this mode takes the fast path on hot tags. No weak mode may conflict with a weak
    /// mode, itself included. A mode that conflicts with a weak one is *strong*, and a request for
    /// it on a hot tag visits every handle.
    fn is_weak(self) -> bool {
        false
    }
}

/// PostgreSQL's eight modes. The first three are weak, and the last four strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// Reads a table.
    AccessShare,
    /// Reads a table and locks some of its rows.
    RowShare,
    /// Changes rows of a table.
    RowExclusive,
    /// Maintains a table beside readers and writers, but not beside other maintenance.
    ShareUpdateExclusive,
    /// Keeps writers out. The shared mode for rows and advisory locks.
    Share,
    /// Keeps writers and other sharers out.
    ShareRowExclusive,
    /// Admits only `AccessShare`. The exclusive mode for rows and advisory locks.
    Exclusive,
    /// Admits nobody.
    AccessExclusive,
}

impl LockMode for Mode {
    const ALL: &'static [Self] = &[
        Self::AccessShare,
        Self::RowShare,
        Self::RowExclusive,
        Self::ShareUpdateExclusive,
        Self::Share,
        Self::ShareRowExclusive,
        Self::Exclusive,
        Self::AccessExclusive,
    ];

    fn conflicts_with(self, other: Self) -> bool {
        match self {
            Self::AccessShare => other == Self::AccessExclusive,
            Self::RowShare => other >= Self::Exclusive,
            Self::RowExclusive => other >= Self::Share,
            Self::ShareUpdateExclusive => other >= Self::ShareUpdateExclusive,
            Self::Share => other >= Self::RowExclusive && other != Self::Share,
            Self::ShareRowExclusive => other >= Self::RowExclusive,
            Self::Exclusive => other >= Self::RowShare,
            Self::AccessExclusive => true,
        }
    }

    fn is_weak(self) -> bool {
        self <= Self::RowExclusive
    }
}

/// The classic modes of hierarchical locking. `IS` and `IX` are weak, and the others strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Intent {
    /// Intends to share parts of the object.
    IS,
    /// Intends to lock parts of the object exclusively.
    IX,
    /// Shares the whole object.
    S,
    /// Shares the whole object, and intends to lock parts of it exclusively.
    SIX,
    /// Has the whole object to itself.
    X,
}

impl LockMode for Intent {
    const ALL: &'static [Self] = &[Self::IS, Self::IX, Self::S, Self::SIX, Self::X];

    fn conflicts_with(self, other: Self) -> bool {
        match self {
            Self::IS => other == Self::X,
            Self::IX => other >= Self::S,
            Self::S => other >= Self::IX && other != Self::S,
            Self::SIX => other >= Self::IX,
            Self::X => true,
        }
    }

    fn is_weak(self) -> bool {
        self <= Self::IX
    }
}

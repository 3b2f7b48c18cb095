//! The build and the probe side, and which of their rows each kind of join returns.

use std::ops::{Index, IndexMut};

/// What a side does in the join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Build,
    Probe,
}

/// A value for each role.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerRole<T> {
    pub build: T,
    pub probe: T,
}

impl<T> PerRole<T> {
    pub fn from_fn(mut value: impl FnMut(Role) -> T) -> Self {
        Self { build: value(Role::Build), probe: value(Role::Probe) }
    }
}

impl<T> Index<Role> for PerRole<T> {
    type Output = T;

    fn index(&self, role: Role) -> &T {
        match role {
            Role::Build => &self.build,
            Role::Probe => &self.probe,
        }
    }
}

impl<T> IndexMut<Role> for PerRole<T> {
    fn index_mut(&mut self, role: Role) -> &mut T {
        match role {
            Role::Build => &mut self.build,
            Role::Probe => &mut self.probe,
        }
    }
}

/// Which of a side's rows are returned on their own, outside any pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// None, so nobody records which rows matched.
    Untracked,
    Matched,
    Unmatched,
    Marked,
    /// The unmatched ones, subject to the other side's [`RowCounts`].
    NotIn,
}

impl Tracking {
    pub fn is_tracked(self) -> bool {
        self != Self::Untracked
    }

    /// Whether a row that matches nothing may still be returned.
    pub fn keeps_unmatched(self) -> bool {
        matches!(self, Self::Unmatched | Self::Marked | Self::NotIn)
    }

    /// The rule for this side's rows, given the whole of the other side.
    pub fn rule(self, other: RowCounts) -> Rule {
        let (matched, unmatched, null_keys) = match self {
            Self::Untracked => (false, false, false),
            Self::Matched => (true, false, false),
            Self::Marked => (true, true, true),
            Self::Unmatched => (false, true, true),
            Self::NotIn => (false, other.null_keys == 0, other.rows == 0),
        };
        Rule { matched, unmatched, null_keys }
    }
}

/// The rows of a whole side, across all threads and partitions.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowCounts {
    pub rows: u64,
    pub null_keys: u64,
}

impl RowCounts {
    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.null_keys += other.null_keys;
    }
}

/// Whether each sort of row is returned on its own.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    matched: bool,
    unmatched: bool,
    null_keys: bool,
}

impl Rule {
    #[inline]
    pub fn returns(self, matched: bool, null_key: impl FnOnce() -> bool) -> bool {
        if matched {
            self.matched
        } else if self.unmatched != self.null_keys && null_key() {
            self.null_keys
        } else {
            self.unmatched
        }
    }
}

//! What a store holds, and what a call does to it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use wal::Lsn;

use super::Entry;

/// An [`Lsn`] that can travel between processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

impl From<Lsn> for Position {
    fn from(lsn: Lsn) -> Self {
        Self(lsn.get())
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "position {}", self.0)
    }
}

/// All that a store holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// The end of its log.
    pub position: Position,
    /// Sorted.
    pub entries: Vec<Entry>,
}

/// What one call does to the indexes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effect {
    pub added: Vec<Entry>,
    pub removed: Vec<Entry>,
    /// The call takes many commits, so a crash may leave any part of it.
    pub is_gradual: bool,
}

impl Effect {
    /// That of one commit which turns `before` into `after`.
    pub fn between(before: &BTreeSet<Entry>, after: &BTreeSet<Entry>) -> Self {
        Self {
            added: after.difference(before).copied().collect(),
            removed: before.difference(after).copied().collect(),
            is_gradual: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    pub fn is_transfer(&self) -> bool {
        self.removed.first().is_some_and(|entry| entry.key().is_account())
    }

    pub fn apply_to(&self, entries: &mut BTreeSet<Entry>) {
        entries.extend(&self.added);
        self.removed.iter().for_each(|entry| _ = entries.remove(entry));
    }
}

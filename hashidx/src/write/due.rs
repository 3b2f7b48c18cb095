//! The upkeep that a commit calls for.

use super::count::Splits;
use crate::format::ValueHash;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Due {
    pub splits: Splits,
    /// Of entries, records and their parts.
    pub removed_bytes: i64,
}

/// A key whose values should move to a tree, or whose tree should shrink or go.
pub(crate) struct KeyDue {
    pub key: Vec<u8>,
    /// A hash in each of its leaves that may fit into a neighbour.
    pub sparse_at: Vec<ValueHash>,
}

//! Who holds or awaits a lock.

use std::fmt;

/// Names a [`Handle`](crate::Handle). A manager numbers its handles from 1 and reuses no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandleId(pub(crate) u64);

/// Names a lock group: a handle and its [workers](crate::Handle::worker). It has the number of
/// the handle that began it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(pub(crate) u64);

impl HandleId {
    /// The plain number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl GroupId {
    /// The plain number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for HandleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "handle {}", self.0)
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "group {}", self.0)
    }
}

/// Who holds or awaits a lock. Locks belong to handles, while conflicts and deadlocks are between
/// groups. The handles of a group sort together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LockerId {
    pub(crate) group: GroupId,
    pub(crate) handle: HandleId,
}

impl LockerId {
    /// The least and the greatest id.
    pub(crate) const BOUNDS: [Self; 2] =
        [Self::bounds_of(GroupId(0))[0], Self::bounds_of(GroupId(u64::MAX))[1]];

    /// The least and the greatest id in `group`.
    pub(crate) const fn bounds_of(group: GroupId) -> [Self; 2] {
        [Self { group, handle: HandleId(0) }, Self { group, handle: HandleId(u64::MAX) }]
    }
}

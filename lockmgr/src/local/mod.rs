//! Local locks: a handle's private record of which of its owners holds what, and how often.
//!
//! This is the seam between the arms. The rest of the crate hears of a lock twice: when a handle
//! first takes it, and when its last owner lets go.

mod tuned;

pub(crate) use tuned::LocalStack;

use crate::conflicts::ModeNo;
use crate::held::{Held, Key};
use crate::release::Release;
use crate::{LockTag, ReleaseError};

/// How deeply an owner is nested: the handle itself, a transaction, its savepoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Depth(pub(crate) usize);

impl Depth {
    pub(crate) const HANDLE: Self = Self(0);
    pub(crate) const TRANSACTION: Self = Self(1);
}

/// Every `owner` passed in is the innermost one, or [`Depth::HANDLE`].
pub(crate) trait LocalLocks<T: LockTag> {
    /// If any owner holds the lock, counts it once more for `owner` and returns true.
    fn reenter(&mut self, owner: Depth, key: &Key<T>, mode: ModeNo) -> bool;

    /// Records a lock that no owner held.
    fn record(&mut self, owner: Depth, held: Held<T>);

    /// Whether `owner` holds the lock; with none given, whether any does.
    fn holds(&self, owner: Option<Depth>, key: &Key<T>, mode: ModeNo) -> bool;

    /// Counts the lock once less for `owner`, and releases it if no owner is left.
    fn unlock(
        &mut self,
        owner: Depth,
        key: &Key<T>,
        mode: ModeNo,
        release: &mut Release<'_, T>,
    ) -> Result<(), ReleaseError>;

    /// Opens `owner` inside the one that was innermost.
    fn open(&mut self, owner: Depth);

    /// Closes a savepoint, and adds its counts to its parent's.
    fn merge_into_parent(&mut self, owner: Depth);

    /// Closes `owner`, and releases the locks that it alone held. The handle is only emptied.
    fn close(&mut self, owner: Depth, release: &mut Release<'_, T>);
}

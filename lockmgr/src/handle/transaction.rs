//! Owners that nest: a transaction and its savepoints.

use std::ops::{Deref, DerefMut};

use super::Handle;
use crate::local::Depth;
use crate::{LockMode, LockTag, Mode, Tag};

impl<T: LockTag, M: LockMode> Handle<T, M> {
    /// Opens a transaction, or a savepoint if one is open already, and returns its guard.
    #[inline]
    pub fn begin(&mut self) -> Transaction<'_, T, M> {
        self.open_owner();
        Transaction { owner: self.innermost, handle: self }
    }
}

/// An open transaction or savepoint. It dereferences to its [`Handle`], for locking and nesting.
///
/// Dropping it aborts it, also in a panic. Owners that are still open inside it end as it does.
///
/// ```
/// use lockmgr::{LockManager, Mode, Tag};
///
/// let mut handle = LockManager::new().handle();
/// let mut txn = handle.begin();
///
/// let mut kept = txn.begin();
/// kept.lock(Tag::advisory(1), Mode::Exclusive)?;
/// kept.commit();
///
/// let mut undone = txn.begin();
/// undone.lock(Tag::advisory(2), Mode::Exclusive)?;
/// undone.abort();
///
/// assert!(txn.holds(&Tag::advisory(1), Mode::Exclusive));
/// assert!(!txn.holds(&Tag::advisory(2), Mode::Exclusive));
/// # Ok::<(), lockmgr::LockError>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction<'a, T: LockTag = Tag, M: LockMode = Mode> {
    handle: &'a mut Handle<T, M>,
    owner: Depth,
}

impl<T: LockTag, M: LockMode> Transaction<'_, T, M> {
    /// Hands a savepoint's locks to its parent, or releases a transaction's.
    #[inline]
    pub fn commit(self) {
        while self.is_open() && self.handle.commit_owner().is_ok() {}
    }

    /// Releases the locks that no other owner holds too.
    #[inline]
    pub fn abort(self) {}

    #[inline]
    fn is_open(&self) -> bool {
        self.handle.innermost >= self.owner
    }
}

impl<T: LockTag, M: LockMode> Drop for Transaction<'_, T, M> {
    #[inline]
    fn drop(&mut self) {
        while self.is_open() && self.handle.abort_owner().is_ok() {}
    }
}

impl<T: LockTag, M: LockMode> Deref for Transaction<'_, T, M> {
    type Target = Handle<T, M>;

    #[inline]
    fn deref(&self) -> &Handle<T, M> {
        self.handle
    }
}

impl<T: LockTag, M: LockMode> DerefMut for Transaction<'_, T, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Handle<T, M> {
        self.handle
    }
}

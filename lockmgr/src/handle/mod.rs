//! The handle through which one connection or thread takes and releases locks.

mod locker;
mod request;
mod transaction;

use std::fmt;
use std::sync::Arc;

use self::locker::Locker;
pub use self::request::{LockFuture, Request};
pub use self::transaction::Transaction;
use crate::design::Design;
use crate::local::Depth;
use crate::shared::Shared;
use crate::standing::Ending;
use crate::{
    Age, GroupId, HandleId, LockError, LockMode, LockTag, Mode, Priority, ReleaseError, Tag,
};

/// Takes and releases locks for one connection, thread or task, one request at a time.
///
/// Each lock belongs to an *owner*: the innermost open [`Transaction`] or savepoint, or else the
/// handle itself, whose *lasting* locks outlive transactions. A handle never conflicts with
/// itself. It may move between threads, and dropping it releases all that it holds.
///
/// A thread that blocks on one handle for a lock that its other handle holds waits for ever: the
/// manager knows handles, not threads.
///
/// ```
/// use lockmgr::{LockError, LockManager, Mode, Tag};
///
/// let (locks, job) = (LockManager::new(), Tag::advisory(1));
/// let (mut first, mut second) = (locks.handle(), locks.handle());
/// first.lock(job, Mode::Exclusive)?;
/// assert_eq!(second.try_lock(job, Mode::Share), Err(LockError::WouldBlock));
/// first.downgrade(&job, Mode::Exclusive, Mode::Share)?;
/// second.try_lock(job, Mode::Share)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Deadlocks
///
/// The victim is the transaction on the cycle with the lowest [`Priority`]; among those, one
/// without an [`Age`] or else the youngest; among those, the one with the fewest locks. The request
/// that closes the cycle loses a tie.
///
/// A handle takes what follows a victim's abort for its retry. After four losses in a row it has
/// the age of the first, and so it wins in the end.
// Aligned so that handles in an array share no cache line.
#[repr(align(64))]
pub struct Handle<T: LockTag = Tag, M: LockMode = Mode> {
    locker: Locker<T, M>,
    innermost: Depth,
}

impl<T: LockTag, M: LockMode> Handle<T, M> {
    pub(crate) fn new(shared: Arc<Shared<T>>, design: Design, group: Option<GroupId>) -> Self {
        Self { locker: Locker::new(shared, design, group), innermost: Depth::HANDLE }
    }

    /// The id by which snapshots and deadlock errors name this handle.
    pub fn id(&self) -> HandleId {
        self.locker.id().handle
    }

    /// The handle's lock group.
    pub fn group(&self) -> GroupId {
        self.locker.id().group
    }

    /// A new handle in this one's lock group, for a parallel worker.
    ///
    /// The handles of a group never conflict with each other, and each releases its own locks. To
    /// deadlock detection they are one transaction, which cannot end while any of them waits. It
    /// has all their locks, and their highest priority and age. The worker starts with this
    /// handle's priority.
    pub fn worker(&self) -> Self {
        Self { locker: self.locker.worker(), innermost: Depth::HANDLE }
    }

    /// The handle's priority in a [deadlock](Self#deadlocks).
    pub fn priority(&self) -> Priority {
        self.locker.standing().priority()
    }

    /// Sets the priority of this transaction and of all later ones.
    pub fn set_priority(&mut self, priority: Priority) {
        self.locker.standing().set_priority(priority);
    }

    /// The age of the open transaction, or else of the next: one that was [set](Self::set_age), or
    /// that the handle took after losing several [deadlocks](Self#deadlocks) in a row.
    pub fn age(&self) -> Option<Age> {
        self.locker.standing().age()
    }

    /// Sets the age of the open transaction, or else of the next. It passes to the retry if that
    /// one aborts as a deadlock's victim, and otherwise ends with it. Locks that are taken and all
    /// given back outside a transaction count as one.
    pub fn set_age(&mut self, age: Age) {
        self.locker.standing().set_age(age);
    }

    /// Takes a lock for the innermost owner, and waits for as long as it takes.
    ///
    /// Taking a lock again counts it again. To upgrade, take the stronger mode as well: the request
    /// goes ahead of the waiters that this handle blocks already.
    ///
    /// # Errors
    ///
    /// [`Deadlock`](LockError::Deadlock) or [`LimitReached`](LockError::LimitReached).
    #[inline]
    pub fn lock(&mut self, tag: T, mode: M) -> Result<(), LockError<T, M>> {
        self.request(tag, mode).wait()
    }

    /// Takes a lock for the innermost owner if that needs no wait. It respects the queue.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](LockError::WouldBlock) or [`LimitReached`](LockError::LimitReached).
    #[inline]
    pub fn try_lock(&mut self, tag: T, mode: M) -> Result<(), LockError<T, M>> {
        self.request(tag, mode).try_now()
    }

    /// Begins a request that can have a deadline, be cancelled, be awaited or be lasting.
    #[inline]
    pub fn request(&mut self, tag: T, mode: M) -> Request<'_, T, M> {
        Request::new(&mut self.locker, self.innermost, tag, mode)
    }

    /// Whether any owner of this handle holds `tag` in exactly this mode.
    pub fn holds(&self, tag: &T, mode: M) -> bool {
        self.locker.holds(tag, mode)
    }

    /// Undoes one [`lock`](Self::lock) of the innermost owner before that owner ends.
    ///
    /// # Errors
    ///
    /// [`NotHeld`](ReleaseError::NotHeld). A savepoint cannot release its parent's locks, which
    /// its abort could not bring back.
    pub fn unlock(&mut self, tag: &T, mode: M) -> Result<(), ReleaseError> {
        self.locker.unlock(self.innermost, tag, mode).inspect(|()| self.note_unlock())
    }

    /// Undoes one [lasting](Request::lasting) request, inside a transaction or not.
    ///
    /// # Errors
    ///
    /// [`NotHeld`](ReleaseError::NotHeld).
    pub fn unlock_lasting(&mut self, tag: &T, mode: M) -> Result<(), ReleaseError> {
        self.locker.unlock(Depth::HANDLE, tag, mode).inspect(|()| self.note_unlock())
    }

    /// Releases every lasting lock, as before a pooled connection is used again.
    pub fn unlock_all_lasting(&mut self) {
        let had_locks = self.locker.standing().locks() > 0;
        self.locker.close_owner(Depth::HANDLE);
        if had_locks {
            self.note_unlock();
        }
    }

    /// For a handle that locks outside transactions, a try ends when it holds nothing.
    fn note_unlock(&self) {
        let standing = self.locker.standing();
        if standing.has_history() && self.innermost == Depth::HANDLE && standing.locks() == 0 {
            standing.end_attempt(Ending::LastUnlock);
        }
    }

    /// Exchanges one of the innermost owner's counts of `from` for one of `to`. It never waits, and
    /// lets in nobody who conflicts with `to`.
    ///
    /// # Errors
    ///
    /// [`NotHeld`](ReleaseError::NotHeld) or [`NotWeaker`](ReleaseError::NotWeaker).
    pub fn downgrade(&mut self, tag: &T, from: M, to: M) -> Result<(), ReleaseError> {
        self.locker.downgrade(self.innermost, tag, from, to)
    }

    /// The number of open owners: 0 outside a transaction, 1 in one, and more in its savepoints.
    pub fn depth(&self) -> usize {
        self.innermost.0
    }

    /// [`begin`](Self::begin) without a guard, for a connection whose transactions span calls.
    /// End the owner with [`commit_owner`](Self::commit_owner) or
    /// [`abort_owner`](Self::abort_owner).
    #[inline]
    pub fn open_owner(&mut self) {
        self.innermost.0 += 1;
        self.locker.open_owner(self.innermost);
    }

    /// Commits the innermost owner. A savepoint hands its locks to its parent, and a transaction
    /// releases them.
    ///
    /// # Errors
    ///
    /// [`NoTransaction`](ReleaseError::NoTransaction).
    #[inline]
    pub fn commit_owner(&mut self) -> Result<(), ReleaseError> {
        if self.innermost <= Depth::TRANSACTION {
            return self.close_innermost(Ending::Commit);
        }
        self.locker.commit_savepoint(self.innermost);
        self.innermost.0 -= 1;
        Ok(())
    }

    /// Aborts the innermost owner, which releases the locks that no other owner holds too.
    ///
    /// # Errors
    ///
    /// [`NoTransaction`](ReleaseError::NoTransaction).
    #[inline]
    pub fn abort_owner(&mut self) -> Result<(), ReleaseError> {
        self.close_innermost(Ending::Abort)
    }

    #[inline]
    fn close_innermost(&mut self, ending: Ending) -> Result<(), ReleaseError> {
        let owner = self.innermost;
        self.innermost.0 = owner.0.checked_sub(1).ok_or(ReleaseError::NoTransaction)?;
        self.locker.close_owner(owner);
        if self.locker.standing().has_history() && owner == Depth::TRANSACTION {
            self.locker.standing().end_attempt(ending);
        }
        Ok(())
    }
}

impl<T: LockTag, M: LockMode> Drop for Handle<T, M> {
    fn drop(&mut self) {
        while self.abort_owner().is_ok() {}
        self.unlock_all_lasting();
    }
}

impl<T: LockTag, M: LockMode> fmt::Debug for Handle<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("id", &self.id())
            .field("group", &self.group())
            .field("depth", &self.depth())
            .finish_non_exhaustive()
    }
}

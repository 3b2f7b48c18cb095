//! The handle through which one connection or thread takes and releases locks.

mod acquire;
mod request;
mod transaction;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use self::acquire::{Pending, Terms};
pub use self::request::{LockFuture, Request};
pub use self::transaction::Transaction;
use crate::conflicts::ModeNo;
use crate::deadlock::Patience;
use crate::fast_path::Member;
use crate::ids::Party;
use crate::ledger::{AnyLedger, Depth, on_ledger};
use crate::manager::Shared;
use crate::release::Release;
use crate::signal::Signal;
use crate::{GroupId, HandleId, LockError, LockMode, LockTag, Mode, ReleaseError, Tag};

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
// Aligned so that handles in an array share no cache line.
#[repr(align(64))]
pub struct Handle<T: LockTag = Tag, M: LockMode = Mode> {
    shared: Arc<Shared<T>>,
    member: Arc<Member<T>>,
    ledger: AnyLedger<T>,
    innermost: Depth,
    signal: Arc<Signal>,
    /// The request in a queue. Between calls there is one only if its future was leaked.
    pending: Option<Pending<T>>,
    modes: PhantomData<fn() -> M>,
}

impl<T: LockTag, M: LockMode> Handle<T, M> {
    pub(crate) fn new(shared: Arc<Shared<T>>, group: Option<GroupId>) -> Self {
        let handle = shared.next_handle_id();
        let party = Party { handle, group: group.unwrap_or(GroupId(handle.get())) };
        Self {
            member: shared.fast_path.join(party),
            ledger: shared.design.ledger(),
            shared,
            innermost: Depth::HANDLE,
            signal: Arc::default(),
            pending: None,
            modes: PhantomData,
        }
    }

    /// The id by which snapshots and deadlock errors name this handle.
    pub fn id(&self) -> HandleId {
        self.member.party.handle
    }

    /// The handle's lock group.
    pub fn group(&self) -> GroupId {
        self.member.party.group
    }

    /// A new handle in this one's lock group, for a parallel worker.
    ///
    /// The handles of a group never conflict with each other, and each releases its own locks. To
    /// deadlock detection they are one transaction, which cannot end while any of them waits.
    pub fn worker(&self) -> Self {
        Self::new(Arc::clone(&self.shared), Some(self.group()))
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
        Request::new(self, tag, mode)
    }

    /// Whether any owner of this handle holds `tag` in exactly this mode.
    pub fn holds(&self, tag: &T, mode: M) -> bool {
        let key = self.shared.key(tag.clone());
        ModeNo::of(mode).is_some_and(|mode| on_ledger!(&self.ledger, holds(None, &key, mode)))
    }

    /// Undoes one [`lock`](Self::lock) of the innermost owner before that owner ends.
    ///
    /// # Errors
    ///
    /// [`NotHeld`](ReleaseError::NotHeld). A savepoint cannot release its parent's locks, which
    /// its abort could not bring back.
    pub fn unlock(&mut self, tag: &T, mode: M) -> Result<(), ReleaseError> {
        self.unlock_for(self.innermost, tag, mode)
    }

    /// Undoes one [lasting](Request::lasting) request, inside a transaction or not.
    ///
    /// # Errors
    ///
    /// [`NotHeld`](ReleaseError::NotHeld).
    pub fn unlock_lasting(&mut self, tag: &T, mode: M) -> Result<(), ReleaseError> {
        self.unlock_for(Depth::HANDLE, tag, mode)
    }

    /// Releases every lasting lock, as before a pooled connection is used again.
    pub fn unlock_all_lasting(&mut self) {
        self.close(Depth::HANDLE);
    }

    /// Exchanges one of the innermost owner's counts of `from` for one of `to`. It never waits, and
    /// lets in nobody who conflicts with `to`.
    ///
    /// # Errors
    ///
    /// [`NotHeld`](ReleaseError::NotHeld) or [`NotWeaker`](ReleaseError::NotWeaker).
    pub fn downgrade(&mut self, tag: &T, from: M, to: M) -> Result<(), ReleaseError> {
        let (owner, key) = (self.innermost, self.shared.key(tag.clone()));
        let old = ModeNo::of(from)
            .filter(|&old| on_ledger!(&self.ledger, holds(Some(owner), &key, old)))
            .ok_or(ReleaseError::NotHeld)?;
        if !ModeNo::of(to).is_some_and(|new| self.shared.table.conflicts.covers(old, new)) {
            return Err(ReleaseError::NotWeaker);
        }
        let terms = Terms { owner, patience: Patience::GivesUp, past_limit: true };
        // Whoever conflicts with `to` is blocked by `from` already, and so may be overtaken.
        assert!(self.start(key.tag, to, terms).is_ok(), "a downgrade met a conflict");
        self.unlock(tag, from)
    }

    fn unlock_for(&mut self, owner: Depth, tag: &T, mode: M) -> Result<(), ReleaseError> {
        self.abandon_pending();
        let mode = ModeNo::of(mode).ok_or(ReleaseError::NotHeld)?;
        let key = self.shared.key(tag.clone());
        let mut release = Release::new(&self.shared, &self.member);
        on_ledger!(&mut self.ledger, unlock(owner, &key, mode, &mut release))
    }

    /// Releases what `owner` alone holds.
    #[inline]
    fn close(&mut self, owner: Depth) {
        self.abandon_pending();
        let mut release = Release::new(&self.shared, &self.member);
        on_ledger!(&mut self.ledger, close(owner, &mut release));
    }
}

impl<T: LockTag, M: LockMode> Drop for Handle<T, M> {
    fn drop(&mut self) {
        while self.abort_owner().is_ok() {}
        self.unlock_all_lasting();
        if let Some(quota) = &self.shared.quota {
            quota.retire(&self.member.allowance);
        }
        self.shared.detector.forget(self.member.party);
        self.shared.fast_path.leave(self.id());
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

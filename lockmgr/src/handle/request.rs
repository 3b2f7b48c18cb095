//! The ways to wait for a lock.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::locker::{Locker, Progress, RequestOptions};
use crate::deadlock::IfBlocked;
use crate::local::Depth;
use crate::{CancelToken, LockError, LockMode, LockTag, Mode, Tag};

/// A request for a lock, from [`Handle::request`](crate::Handle::request). Finish it with one of
/// its methods, or `.await`.
///
/// ```
/// # use std::time::Duration;
/// use lockmgr::{CancelToken, LockManager, Mode, Tag};
///
/// let mut handle = LockManager::new().handle();
/// let mut txn = handle.begin();
/// let token = CancelToken::new();
/// txn.request(Tag::advisory(7), Mode::Exclusive)
///     .lasting()
///     .cancel_on(&token)
///     .wait_for(Duration::from_secs(5))?;
/// txn.commit();
/// assert!(handle.holds(&Tag::advisory(7), Mode::Exclusive));
/// # Ok::<(), lockmgr::LockError>(())
/// ```
#[derive(Debug)]
#[must_use = "a request does nothing until it is waited for or awaited"]
pub struct Request<'a, T: LockTag = Tag, M: LockMode = Mode> {
    locker: &'a mut Locker<T, M>,
    unsent: Unsent<'a, T, M>,
}

#[derive(Debug)]
struct Unsent<'a, T, M> {
    tag: T,
    mode: M,
    owner: Depth,
    token: Option<&'a CancelToken>,
}

impl<T: LockTag, M: LockMode> Unsent<'_, T, M> {
    #[inline]
    fn submit(
        self,
        locker: &mut Locker<T, M>,
        if_blocked: IfBlocked,
    ) -> Result<Progress, LockError<T, M>> {
        if self.token.is_some_and(CancelToken::is_cancelled) {
            return Err(locker.cancelled());
        }
        let options = RequestOptions { owner: self.owner, if_blocked, past_limit: false };
        let progress = locker.start(self.tag, self.mode, options)?;
        if progress == Progress::Queued {
            locker.watch(self.token);
        }
        Ok(progress)
    }
}

impl<'a, T: LockTag, M: LockMode> Request<'a, T, M> {
    #[inline]
    pub(super) fn new(locker: &'a mut Locker<T, M>, owner: Depth, tag: T, mode: M) -> Self {
        Self { unsent: Unsent { tag, mode, owner, token: None }, locker }
    }

    /// Makes the handle itself the owner, so that the lock outlives the transaction, committed or
    /// aborted. [`Handle::unlock_lasting`](crate::Handle::unlock_lasting) releases it.
    pub fn lasting(mut self) -> Self {
        self.unsent.owner = Depth::HANDLE;
        self
    }

    /// Makes the request fail with [`Cancelled`](LockError::Cancelled) if `token` is cancelled
    /// before the grant.
    pub fn cancel_on(mut self, token: &'a CancelToken) -> Self {
        self.unsent.token = Some(token);
        self
    }

    /// Takes the lock if that needs no wait.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](LockError::WouldBlock), [`Cancelled`](LockError::Cancelled) or
    /// [`LimitReached`](LockError::LimitReached).
    #[inline]
    pub fn try_now(self) -> Result<(), LockError<T, M>> {
        self.unsent.submit(self.locker, IfBlocked::GiveUp).map(drop)
    }

    /// Blocks until the lock is granted.
    ///
    /// # Errors
    ///
    /// [`Deadlock`](LockError::Deadlock), [`Cancelled`](LockError::Cancelled) or
    /// [`LimitReached`](LockError::LimitReached).
    #[inline]
    pub fn wait(self) -> Result<(), LockError<T, M>> {
        self.wait_within(None)
    }

    /// Blocks until the lock is granted or `deadline` passes. A free lock is granted even after it.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](LockError::TimedOut), and those of [`wait`](Self::wait).
    pub fn wait_until(self, deadline: Instant) -> Result<(), LockError<T, M>> {
        if Instant::now() < deadline {
            return self.wait_within(Some(deadline));
        }
        // It stays out of the queue, where it could make a victim of somebody else.
        match self.unsent.submit(self.locker, IfBlocked::GiveUp) {
            Err(LockError::WouldBlock) => Err(self.locker.timed_out(Duration::ZERO)),
            result => result.map(drop),
        }
    }

    /// Blocks until the lock is granted or `timeout` has passed.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](LockError::TimedOut), and those of [`wait`](Self::wait).
    pub fn wait_for(self, timeout: Duration) -> Result<(), LockError<T, M>> {
        match Instant::now().checked_add(timeout) {
            Some(deadline) => self.wait_until(deadline),
            None => self.wait(),
        }
    }

    #[inline]
    fn wait_within(self, deadline: Option<Instant>) -> Result<(), LockError<T, M>> {
        match self.unsent.submit(self.locker, IfBlocked::Wait)? {
            Progress::Granted => Ok(()),
            Progress::Queued => self.locker.block(deadline),
        }
    }
}

impl<'a, T: LockTag, M: LockMode> IntoFuture for Request<'a, T, M> {
    type Output = Result<(), LockError<T, M>>;
    type IntoFuture = LockFuture<'a, T, M>;

    fn into_future(self) -> LockFuture<'a, T, M> {
        LockFuture { locker: self.locker, unsent: Some(self.unsent) }
    }
}

/// A [`Request`] as a future, which works on any executor and fails as [`Request::wait`] does.
///
/// The request is made at the first poll. Dropping the future before it completes withdraws the
/// request, and releases the lock if it was granted meanwhile. For a deadline, wrap it in the
/// runtime's time-out.
///
/// # Panics
///
/// If it is polled after it has completed.
#[must_use = "a future does nothing until it is polled"]
pub struct LockFuture<'a, T: LockTag = Tag, M: LockMode = Mode> {
    locker: &'a mut Locker<T, M>,
    unsent: Option<Unsent<'a, T, M>>,
}

impl<T: LockTag, M: LockMode> Unpin for LockFuture<'_, T, M> {}

impl<T: LockTag, M: LockMode> Future for LockFuture<'_, T, M> {
    type Output = Result<(), LockError<T, M>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { locker, unsent } = self.get_mut();
        if let Some(unsent) = unsent.take()
            && unsent.submit(locker, IfBlocked::Wait)? == Progress::Granted
        {
            return Poll::Ready(Ok(()));
        }
        assert!(locker.has_pending(), "a lock future was polled after it completed");
        locker.poll_pending(context.waker())
    }
}

impl<T: LockTag, M: LockMode> Drop for LockFuture<'_, T, M> {
    fn drop(&mut self) {
        self.locker.abandon_pending();
    }
}

impl<T: LockTag, M: LockMode> fmt::Debug for LockFuture<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockFuture").field("locker", &self.locker).finish_non_exhaustive()
    }
}

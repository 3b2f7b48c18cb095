//! The ways to wait for a lock.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::Handle;
use super::acquire::{Progress, Terms};
use crate::deadlock::Patience;
use crate::ledger::Depth;
use crate::{CancelToken, LockError, LockMode, LockTag, Mode, Tag};

/// A request for a lock, from [`Handle::request`]. Finish it with one of its methods, or `.await`.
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
    handle: &'a mut Handle<T, M>,
    ask: Ask<'a, T, M>,
}

#[derive(Debug)]
struct Ask<'a, T, M> {
    tag: T,
    mode: M,
    owner: Depth,
    token: Option<&'a CancelToken>,
}

impl<T: LockTag, M: LockMode> Ask<'_, T, M> {
    #[inline]
    fn submit(
        self,
        handle: &mut Handle<T, M>,
        patience: Patience,
    ) -> Result<Progress, LockError<T, M>> {
        if self.token.is_some_and(CancelToken::is_cancelled) {
            return Err(handle.cancelled());
        }
        let terms = Terms { owner: self.owner, patience, past_limit: false };
        let progress = handle.start(self.tag, self.mode, terms)?;
        if progress == Progress::Queued {
            handle.watch(self.token);
        }
        Ok(progress)
    }
}

impl<'a, T: LockTag, M: LockMode> Request<'a, T, M> {
    #[inline]
    pub(super) fn new(handle: &'a mut Handle<T, M>, tag: T, mode: M) -> Self {
        Self { ask: Ask { tag, mode, owner: handle.innermost, token: None }, handle }
    }

    /// Makes the handle itself the owner, so that the lock outlives the transaction, committed or
    /// aborted. [`Handle::unlock_lasting`] releases it.
    pub fn lasting(mut self) -> Self {
        self.ask.owner = Depth::HANDLE;
        self
    }

    /// Makes the request fail with [`Cancelled`](LockError::Cancelled) if `token` is cancelled
    /// before the grant.
    pub fn cancel_on(mut self, token: &'a CancelToken) -> Self {
        self.ask.token = Some(token);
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
        self.ask.submit(self.handle, Patience::GivesUp).map(drop)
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
        match self.ask.submit(self.handle, Patience::GivesUp) {
            Err(LockError::WouldBlock) => Err(self.handle.timed_out(Duration::ZERO)),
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
        match self.ask.submit(self.handle, Patience::Waits)? {
            Progress::Granted => Ok(()),
            Progress::Queued => self.handle.block(deadline),
        }
    }
}

impl<'a, T: LockTag, M: LockMode> IntoFuture for Request<'a, T, M> {
    type Output = Result<(), LockError<T, M>>;
    type IntoFuture = LockFuture<'a, T, M>;

    fn into_future(self) -> LockFuture<'a, T, M> {
        LockFuture { handle: self.handle, ask: Some(self.ask) }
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
    handle: &'a mut Handle<T, M>,
    ask: Option<Ask<'a, T, M>>,
}

impl<T: LockTag, M: LockMode> Unpin for LockFuture<'_, T, M> {}

impl<T: LockTag, M: LockMode> Future for LockFuture<'_, T, M> {
    type Output = Result<(), LockError<T, M>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { handle, ask } = self.get_mut();
        if let Some(ask) = ask.take()
            && ask.submit(handle, Patience::Waits)? == Progress::Granted
        {
            return Poll::Ready(Ok(()));
        }
        assert!(handle.pending.is_some(), "a lock future was polled after it completed");
        handle.poll_pending(context.waker())
    }
}

impl<T: LockTag, M: LockMode> Drop for LockFuture<'_, T, M> {
    fn drop(&mut self) {
        self.handle.abandon_pending();
    }
}

impl<T: LockTag, M: LockMode> fmt::Debug for LockFuture<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockFuture").field("handle", &self.handle).finish_non_exhaustive()
    }
}

//! The standard library's mutex and condition variable, without poisoning.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{self, PoisonError, TryLockError};
use std::time::{Duration, Instant};

const HELD: &str = "a guard is empty only during a wait";

/// A lock for short holds. A thread that retakes it at once may pass a sleeping one again and
/// again, so whatever threads contend for across I/O or a wait is a `FairMutex`.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct MutexGuard<'a, T>(Option<sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(held) => Some(MutexGuard(Some(held))),
            Err(TryLockError::Poisoned(held)) => Some(MutexGuard(Some(held.into_inner()))),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect(HELD)
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(HELD)
    }
}

/// A condition variable. A wait may end for no reason.
#[derive(Debug, Default)]
pub struct Condvar {
    inner: sync::Condvar,
    /// Spares a notification its system call while nobody waits. Relaxed: it changes under the
    /// mutex, which a notifier passes through first.
    waiters: AtomicU32,
}

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.counted(guard, |held| self.inner.wait(held).unwrap_or_else(PoisonError::into_inner));
    }

    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, limit: Duration) {
        self.counted(guard, |held| {
            self.inner.wait_timeout(held, limit).unwrap_or_else(PoisonError::into_inner).0
        });
    }

    pub fn wait_while<T>(&self, guard: &mut MutexGuard<'_, T>, blocked: impl Fn(&T) -> bool) {
        while blocked(guard) {
            self.wait(guard);
        }
    }

    pub fn wait_while_for<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        blocked: impl Fn(&T) -> bool,
        limit: Duration,
    ) {
        let mut since = None;
        while blocked(guard)
            && let Some(left) = limit.checked_sub(since.get_or_insert_with(Instant::now).elapsed())
        {
            self.wait_for(guard, left);
        }
    }

    #[inline]
    pub fn notify_all(&self) {
        if self.waiters.load(Relaxed) > 0 {
            self.inner.notify_all();
        }
    }

    fn counted<'a, T>(
        &self,
        guard: &mut MutexGuard<'a, T>,
        wait: impl FnOnce(sync::MutexGuard<'a, T>) -> sync::MutexGuard<'a, T>,
    ) {
        self.waiters.fetch_add(1, Relaxed);
        guard.0 = guard.0.take().map(wait);
        self.waiters.fetch_sub(1, Relaxed);
    }
}

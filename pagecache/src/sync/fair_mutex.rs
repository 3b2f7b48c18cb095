//! A value behind a [`Turnstile`].
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::turnstile::{Pass, Turnstile};

/// A mutex on which no waiter starves: for long holds, and for holders that come straight back. It
/// is not re-entrant, and a panic does not poison it.
#[derive(Default)]
pub struct FairMutex<T> {
    turnstile: Turnstile,
    value: UnsafeCell<T>,
}

// SAFETY: the value passes from thread to thread, and only one has it at a time.
unsafe impl<T: Send> Sync for FairMutex<T> {}

impl<T> UnwindSafe for FairMutex<T> {}
impl<T> RefUnwindSafe for FairMutex<T> {}

#[must_use = "dropping the guard releases the lock"]
pub struct FairGuard<'a, T> {
    /// Not a reference, which would still count as in use while a callee drops the guard.
    value: *mut T,
    _pass: Pass<'a>,
}

// SAFETY: a shared guard gives only a shared reference.
unsafe impl<T: Sync> Sync for FairGuard<'_, T> {}

impl<T> FairMutex<T> {
    pub fn new(value: T) -> Self {
        Self { turnstile: Turnstile::default(), value: value.into() }
    }

    #[inline]
    pub fn lock(&self) -> FairGuard<'_, T> {
        self.guard(self.turnstile.enter())
    }

    #[inline]
    pub fn try_lock(&self) -> Option<FairGuard<'_, T>> {
        self.turnstile.try_enter().map(|pass| self.guard(pass))
    }

    pub fn try_lock_for(&self, limit: Duration) -> Option<FairGuard<'_, T>> {
        self.turnstile.enter_within(limit).map(|pass| self.guard(pass))
    }

    #[inline]
    fn guard<'a>(&'a self, pass: Pass<'a>) -> FairGuard<'a, T> {
        FairGuard { value: self.value.get(), _pass: pass }
    }
}

impl<T> Deref for FairGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the pass borrows the mutex, and keeps everybody else from its value.
        unsafe { &*self.value }
    }
}

impl<T> DerefMut for FairGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the borrow of the guard is exclusive.
        unsafe { &mut *self.value }
    }
}

impl<T> fmt::Debug for FairMutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FairMutex").finish_non_exhaustive()
    }
}

impl<T: fmt::Debug> fmt::Debug for FairGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::thread;
    use std::time::Instant;

    use super::*;

    /// Longer than the turnstile's patience.
    const LONG: Duration = Duration::from_millis(1);

    pub fn wait_until(is_true: impl Fn() -> bool) {
        let since = Instant::now();
        while !is_true() {
            assert!(since.elapsed() < Duration::from_secs(60), "it never came true");
            thread::yield_now();
        }
    }

    #[test]
    fn a_holder_that_comes_straight_back_goes_after_the_sleepers_in_their_order() {
        let lock = &FairMutex::new(Vec::new());
        thread::scope(|scope| {
            let held = lock.lock();
            for number in 0..4 {
                scope.spawn(move || {
                    let mut order = lock.lock();
                    order.push(number);
                    thread::sleep(LONG);
                });
                wait_until(|| lock.turnstile.sleepers() == number + 1);
            }
            drop(held);
            assert_eq!(*lock.lock(), [0, 1, 2, 3]);
        });
    }

    #[test]
    fn a_sleeper_that_gives_up_strands_nobody() {
        let lock = FairMutex::new(());
        thread::scope(|scope| {
            let held = lock.lock();
            scope.spawn(|| drop(lock.lock()));
            wait_until(|| lock.turnstile.sleepers() == 1);
            assert!(lock.try_lock().is_none() && lock.try_lock_for(LONG).is_none());
            assert_eq!(lock.turnstile.sleepers(), 1);
            drop(held);
        });
        assert!(lock.try_lock().is_some());
    }

    #[test]
    fn a_release_without_a_hand_over_strands_nobody() {
        // The holds are short, so that only the first release of a round hands the lock over.
        for _ in 0..200 {
            let lock = FairMutex::new(0);
            thread::scope(|scope| {
                let held = lock.lock();
                (0..4).for_each(|_| drop(scope.spawn(|| *lock.lock() += 1)));
                wait_until(|| lock.turnstile.sleepers() == 4);
                drop(held);
                wait_until(|| lock.try_lock().is_some_and(|count| *count == 4));
            });
        }
    }

    #[test]
    fn a_turnstile_admits_one_at_a_time_however_it_is_entered() {
        let (turnstile, inside) = (&Turnstile::default(), &AtomicU32::new(0));
        thread::scope(|scope| {
            for number in 0..8 {
                scope.spawn(move || {
                    for round in 0..2000 {
                        let pass = match (number + round) % 3 {
                            0 => Some(turnstile.enter()),
                            1 => turnstile.try_enter(),
                            _ => turnstile.enter_within(Duration::from_micros(round % 100)),
                        };
                        let Some(_pass) = pass else { continue };
                        assert_eq!(inside.fetch_add(1, Relaxed), 0);
                        if round % 50 == 0 {
                            thread::sleep(Duration::from_micros(50));
                        }
                        inside.fetch_sub(1, Relaxed);
                    }
                });
            }
        });
        assert!(turnstile.try_enter().is_some() && turnstile.sleepers() == 0);
    }
}

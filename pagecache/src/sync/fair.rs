//! Locks on which no waiter starves. Neither is re-entrant, even for reading.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{self, LockResult, PoisonError, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use super::mutex::{Mutex, MutexGuard};
use super::turnstile::{Pass, Turnstile};

/// A mutex for long holds, and for holders that come straight back.
#[derive(Debug, Default)]
pub struct FairMutex<T> {
    turnstile: Turnstile,
    /// Never contended.
    value: Mutex<T>,
}

#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct FairGuard<'a, T> {
    value: MutexGuard<'a, T>,
    _pass: Pass<'a>,
}

impl<T> FairMutex<T> {
    pub fn new(value: T) -> Self {
        Self { turnstile: Turnstile::default(), value: Mutex::new(value) }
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
        FairGuard { value: self.value.lock(), _pass: pass }
    }
}

impl<T> Deref for FairGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for FairGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// A reader-writer lock. The standard library's promises no order, so whoever cannot have it at
/// once waits for it inside a turnstile, and newcomers that would be in its way line up behind.
#[derive(Debug, Default)]
pub struct RwLock<T> {
    value: sync::RwLock<T>,
    /// Relaxed: these two only decide who goes first.
    waiting_readers: AtomicU32,
    waiting_writers: AtomicU32,
    turnstile: Turnstile,
}

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        let (waiting_readers, waiting_writers, turnstile) = Default::default();
        Self { value: sync::RwLock::new(value), waiting_readers, waiting_writers, turnstile }
    }

    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        if self.waiting_writers.load(Relaxed) == 0
            && let Ok(held) = self.value.try_read()
        {
            return held;
        }
        self.line_up(&self.waiting_readers, sync::RwLock::read)
    }

    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        if self.waiting_readers.load(Relaxed) | self.waiting_writers.load(Relaxed) == 0
            && let Ok(held) = self.value.try_write()
        {
            return held;
        }
        self.line_up(&self.waiting_writers, sync::RwLock::write)
    }

    #[cold]
    #[inline(never)]
    fn line_up<'a, G>(
        &'a self,
        waiting: &AtomicU32,
        lock: impl FnOnce(&'a sync::RwLock<T>) -> LockResult<G>,
    ) -> G {
        waiting.fetch_add(1, Relaxed);
        let _pass = self.turnstile.enter();
        let held = lock(&self.value).unwrap_or_else(PoisonError::into_inner);
        // Or the fast paths would fail from now on.
        self.value.clear_poison();
        waiting.fetch_sub(1, Relaxed);
        held
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Instant;

    use super::*;

    /// Longer than the turnstile's patience.
    const LONG: Duration = Duration::from_millis(1);

    fn wait_until(is_true: impl Fn() -> bool) {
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

    /// Has `waiter` sleep behind `held`, and then releases that.
    fn release_to<G>(lock: &RwLock<u32>, held: G, waiter: impl FnOnce()) {
        waiter();
        wait_until(|| {
            lock.waiting_readers.load(Relaxed) + lock.waiting_writers.load(Relaxed) == 1
                && lock.turnstile.try_enter().is_none()
        });
        drop(held);
    }

    #[test]
    fn a_reader_or_writer_that_comes_straight_back_goes_after_a_waiter() {
        for _ in 0..20 {
            let lock = RwLock::new(0);
            thread::scope(|scope| {
                release_to(&lock, lock.read(), || drop(scope.spawn(|| *lock.write() = 1)));
                assert_eq!(*lock.read(), 1);
                release_to(&lock, lock.write(), || drop(scope.spawn(|| *lock.write() = 2)));
                assert_eq!(*lock.write(), 2);
                let reader = || assert_eq!(*lock.read(), 2);
                release_to(&lock, lock.write(), || drop(scope.spawn(reader)));
                *lock.write() = 3;
            });
        }
    }

    #[test]
    fn a_panic_poisons_no_lock() {
        let (mutex, lock) = (FairMutex::new(0), RwLock::new(0));
        let panics = || {
            let _held = (mutex.lock(), lock.write());
            panic!("on purpose");
        };
        assert!(thread::scope(|scope| scope.spawn(panics).join()).is_err());
        *lock.write() += 1;
        let _others_line_up = lock.turnstile.enter();
        assert!(lock.value.try_read().is_ok(), "a reader would line up too");
        assert_eq!((*mutex.lock(), *lock.read()), (0, 1));
    }
}

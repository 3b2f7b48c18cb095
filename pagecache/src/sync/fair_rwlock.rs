//! A reader-writer lock on which no waiter starves. It is not re-entrant, even for reading.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{self, LockResult, PoisonError, RwLockReadGuard, RwLockWriteGuard};

use super::turnstile::Turnstile;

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

    use super::*;
    use crate::sync::fair_mutex::FairMutex;
    use crate::sync::fair_mutex::tests::wait_until;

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

//! The synchronisation primitives of this crate, which loom replaces with its own in models.

#[cfg(all(test, dbparts_loom))]
pub(crate) use modelled::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use native::*;

#[cfg(not(all(test, dbparts_loom)))]
mod native {
    pub(crate) use std::sync::atomic;
    pub(crate) use std::thread;
    use std::time::{Duration, Instant};

    pub(crate) use parking_lot::{Condvar, Mutex};

    /// Spins for a few microseconds at most, and says whether `done` came true. The caller parks
    /// if it did not.
    pub(crate) fn spin_until(mut done: impl FnMut() -> bool) -> bool {
        const SPINS: u32 = 100;
        (0..SPINS).any(|_| {
            done() || {
                std::hint::spin_loop();
                false
            }
        })
    }

    /// The same for up to `limit`. A count would not do where the time matters: the pause
    /// instruction takes ten times as long on some processors as on others.
    #[inline]
    pub(crate) fn spin_for(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
        let mut start = None;
        while !done() {
            if start.get_or_insert_with(Instant::now).elapsed() >= limit {
                return false;
            }
            std::hint::spin_loop();
        }
        true
    }
}

#[cfg(all(test, dbparts_loom))]
mod modelled {
    use std::ops::{Deref, DerefMut};
    use std::time::Duration;

    pub(crate) use loom::sync::atomic;
    pub(crate) use loom::thread;

    /// Spinning adds no behaviour to a model, so every waiter goes on to park.
    pub(crate) fn spin_until(_: impl FnMut() -> bool) -> bool {
        false
    }

    pub(crate) fn spin_for(_: Duration, _: impl FnMut() -> bool) -> bool {
        false
    }

    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    /// Empty only while its thread waits on a condition variable.
    pub(crate) struct MutexGuard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(Some(self.0.lock().unwrap()))
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok().map(|held| MutexGuard(Some(held)))
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().unwrap()
        }
    }

    /// A condition variable that never times out.
    #[derive(Debug, Default)]
    pub(crate) struct Condvar(loom::sync::Condvar);

    impl Condvar {
        pub(crate) fn new() -> Self {
            Self::default()
        }

        pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            guard.0 = guard.0.take().map(|held| self.0.wait(held).unwrap());
        }

        pub(crate) fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) {
            self.wait(guard);
        }

        pub(crate) fn notify_all(&self) {
            self.0.notify_all();
        }
    }
}

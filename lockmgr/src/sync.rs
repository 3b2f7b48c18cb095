//! The primitives that loom replaces when it checks the shipped code.

#[cfg(all(test, dbparts_loom))]
pub(crate) use model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use real::*;

#[cfg(not(all(test, dbparts_loom)))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
    pub(crate) use std::thread::{Thread, current, park, park_timeout};

    pub(crate) use parking_lot::{Mutex, MutexGuard, RwLock};

    /// How often a waiter looks for its grant before it parks.
    pub(crate) const SPINS: usize = 100;

    /// The most latches or counters that one array may have.
    pub(crate) const STRIPES_MAX: usize = 1024;

    pub(crate) fn tag_hasher() -> ahash::RandomState {
        ahash::RandomState::new()
    }
}

#[cfg(all(test, dbparts_loom))]
mod model {
    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
    pub(crate) use loom::thread::{Thread, current, park};

    pub(crate) const SPINS: usize = 1;
    pub(crate) const STRIPES_MAX: usize = 1;

    /// Loom replays a model and needs the same steps each time, but hashes order the releases.
    pub(crate) fn tag_hasher() -> ahash::RandomState {
        ahash::RandomState::with_seeds(1, 2, 3, 4)
    }

    /// Loom has no clock, and a parked thread may always wake early.
    pub(crate) fn park_timeout(_: std::time::Duration) {
        loom::thread::yield_now();
    }

    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    pub(crate) struct RwLock<T>(loom::sync::RwLock<T>);

    impl<T> RwLock<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::RwLock::new(value))
        }

        pub(crate) fn read(&self) -> loom::sync::RwLockReadGuard<'_, T> {
            self.0.read().unwrap()
        }

        pub(crate) fn write(&self) -> loom::sync::RwLockWriteGuard<'_, T> {
            self.0.write().unwrap()
        }
    }
}

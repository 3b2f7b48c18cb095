//! The primitives that the tables are built from, so that loom can check the shipped code.

#[cfg(all(test, dbparts_loom))]
pub(crate) use self::model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use self::real::*;

/// Keeps a value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Line<T>(pub T);

#[cfg(not(all(test, dbparts_loom)))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) use pagecache::memory::Region;
    pub(crate) use parking_lot::{Mutex, MutexGuard};
}

#[cfg(all(test, dbparts_loom))]
mod model {
    use std::io;
    use std::ops::{Deref, Range};
    use std::sync::atomic::Ordering::Relaxed;

    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    /// What the operating system does to released memory.
    pub(crate) trait Wipe {
        fn wipe(&self);
    }

    impl Wipe for AtomicU32 {
        fn wipe(&self) {
            // A second zero would only double the cases.
            if self.load(Relaxed) != 0 {
                self.store(0, Relaxed);
            }
        }
    }

    pub(crate) struct Region<T>(Box<[T]>);

    impl<T: Default> Region<T> {
        pub fn zeroed(len: usize) -> io::Result<Self> {
            Ok(Self((0..len).map(|_| T::default()).collect()))
        }

        pub fn zeroed_sparse(len: usize) -> io::Result<Self> {
            Self::zeroed(len)
        }

        pub fn release(&self, range: Range<usize>)
        where
            T: Wipe,
        {
            // The system call orders the zeros after all that came before it.
            fence(std::sync::atomic::Ordering::Release);
            self.0[range].iter().for_each(T::wipe);
        }
    }

    impl<T> Deref for Region<T> {
        type Target = [T];

        fn deref(&self) -> &[T] {
            &self.0
        }
    }
}

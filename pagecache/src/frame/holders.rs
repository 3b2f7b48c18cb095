//! Catches a thread that waits for a latch which it holds itself, in debug builds.
//!
//! Each thread has a random number, and a frame keeps the sum of its holders' numbers. A guard can
//! move to another thread unnoticed. So it counts for the thread that last used it, and a waiter
//! panics only after a long wait.
//!
//! The atomics are Relaxed: their values matter only once they have not changed for seconds.

#[cfg(all(debug_assertions, not(all(test, dbparts_loom))))]
pub(super) use tracked::*;
#[cfg(not(all(debug_assertions, not(all(test, dbparts_loom)))))]
pub(super) use untracked::*;

#[cfg(all(debug_assertions, not(all(test, dbparts_loom))))]
mod tracked {
    use std::hash::{BuildHasher, RandomState};
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Instant;

    use crate::frame::parking::SELF_WAIT_LIMIT;

    thread_local! {
        static THREAD: u64 = RandomState::new().hash_one(());
    }

    fn this_thread() -> u64 {
        THREAD.with(|number| *number)
    }

    /// The threads that hold one frame's latch.
    #[derive(Default, zerocopy::FromZeros)]
    pub(crate) struct Holders(AtomicU64);

    /// The thread that one latch counts for.
    pub(crate) struct Holder(AtomicU64);

    /// One thread's wait for a latch.
    pub(crate) struct Wait(Instant);

    impl Holders {
        pub(crate) fn add(&self) -> Holder {
            self.0.fetch_add(this_thread(), Relaxed);
            Holder(this_thread().into())
        }

        pub(crate) fn note_use(&self, holder: &Holder) {
            let now = this_thread();
            if holder.0.load(Relaxed) != now {
                self.0.fetch_add(now.wrapping_sub(holder.0.swap(now, Relaxed)), Relaxed);
            }
        }

        pub(crate) fn remove(&self, holder: &Holder) {
            self.0.fetch_sub(holder.0.load(Relaxed), Relaxed);
        }
    }

    impl Wait {
        pub(crate) fn begin() -> Self {
            Self(Instant::now())
        }

        /// Whether the wait has lasted long, and all `count` latches are this thread's.
        pub(crate) fn is_for_itself(&self, holders: &Holders, count: impl Fn() -> u64) -> bool {
            let count = count();
            count > 0
                && holders.0.load(Relaxed) == this_thread().wrapping_mul(count)
                && self.0.elapsed() >= SELF_WAIT_LIMIT
        }
    }
}

#[cfg(not(all(debug_assertions, not(all(test, dbparts_loom)))))]
mod untracked {
    #[derive(Default, zerocopy::FromZeros)]
    pub(crate) struct Holders;
    pub(crate) struct Holder;
    pub(crate) struct Wait;

    impl Holders {
        #[inline]
        pub(crate) fn add(&self) -> Holder {
            Holder
        }

        #[inline]
        pub(crate) fn note_use(&self, _: &Holder) {}

        #[inline]
        pub(crate) fn remove(&self, _: &Holder) {}
    }

    impl Wait {
        pub(crate) fn begin() -> Self {
            Self
        }

        pub(crate) fn is_for_itself(&self, _: &Holders, _: impl Fn() -> u64) -> bool {
            false
        }
    }
}

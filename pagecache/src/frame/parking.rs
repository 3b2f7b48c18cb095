//! Sleeping on a frame's state word.

#[cfg(all(test, dbparts_loom))]
pub(super) use model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(super) use native::*;

#[cfg(not(all(test, dbparts_loom)))]
mod native {
    #![allow(unsafe_code)]

    use std::time::{Duration, Instant};

    use parking_lot_core::{DEFAULT_UNPARK_TOKEN, FilterOp, ParkResult, ParkToken};

    /// An atomic word whose address names a queue of sleepers.
    pub(crate) type Word = crate::sync::atomic::AtomicU64;

    /// In debug builds a sleeper wakes after this long, to see whether it waits for itself.
    pub(crate) const SELF_WAIT_LIMIT: Duration = Duration::from_secs(5);

    /// Sleeps in the queue of `word` if `should_sleep`, which runs with the queue locked and must
    /// not panic or park. Says whether it slept.
    pub(crate) fn park(word: &Word, token: usize, should_sleep: impl FnOnce() -> bool) -> bool {
        let key = std::ptr::from_ref(word).addr();
        let until = cfg!(debug_assertions).then(|| Instant::now() + SELF_WAIT_LIMIT);
        // SAFETY: the key is an address that this crate owns, and no callback panics or parks.
        let result = unsafe {
            parking_lot_core::park(key, should_sleep, || {}, |_, _| {}, ParkToken(token), until)
        };
        result != ParkResult::Invalid
    }

    /// Wakes the sleepers whose tokens `pick` chooses, oldest first, and calls `on_empty` if none
    /// remain. Both run with the queue locked and must not panic or park.
    pub(crate) fn unpark(
        word: &Word,
        mut pick: impl FnMut(usize) -> bool,
        on_empty: impl FnOnce(),
    ) {
        let key = std::ptr::from_ref(word).addr();
        let filter =
            |token: ParkToken| if pick(token.0) { FilterOp::Unpark } else { FilterOp::Skip };
        // SAFETY: as in `park`.
        unsafe {
            parking_lot_core::unpark_filter(key, filter, |result| {
                if !result.have_more_threads {
                    on_empty();
                }
                DEFAULT_UNPARK_TOKEN
            });
        }
    }
}

/// Loom cannot see into the parking lot, so here each word carries its own queue.
#[cfg(all(test, dbparts_loom))]
mod model {
    use std::ops::Deref;

    use crate::sync::Mutex;
    use crate::sync::atomic::AtomicU64;
    use crate::sync::thread::{self, Thread};

    #[derive(Default)]
    pub(crate) struct Word {
        word: AtomicU64,
        /// The sleepers and their tokens.
        queue: Mutex<Vec<(Thread, usize)>>,
    }

    impl Deref for Word {
        type Target = AtomicU64;

        fn deref(&self) -> &AtomicU64 {
            &self.word
        }
    }

    pub(crate) fn park(word: &Word, token: usize, should_sleep: impl FnOnce() -> bool) -> bool {
        let mut queue = word.queue.lock();
        let sleeps = should_sleep();
        if sleeps {
            queue.push((thread::current(), token));
            drop(queue);
            thread::park();
        }
        sleeps
    }

    pub(crate) fn unpark(
        word: &Word,
        mut pick: impl FnMut(usize) -> bool,
        on_empty: impl FnOnce(),
    ) {
        let mut queue = word.queue.lock();
        let woken: Vec<_> = queue.extract_if(.., |(_, token)| pick(*token)).collect();
        if queue.is_empty() {
            on_empty();
        }
        drop(queue);
        woken.iter().for_each(|(sleeper, _)| sleeper.unpark());
    }
}

//! The primitives under a frame's state word. The loom models swap them for loom's.

#[cfg(all(test, dbparts_loom))]
mod modelled;
#[cfg(all(test, dbparts_loom))]
pub(crate) use modelled::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use real::*;

#[cfg(not(all(test, dbparts_loom)))]
mod real {
    #![allow(unsafe_code)]

    pub(crate) use std::sync::atomic::AtomicU64;
    use std::time::{Duration, Instant};

    use parking_lot_core::{DEFAULT_UNPARK_TOKEN, FilterOp, ParkResult, ParkToken};

    pub(crate) use crate::memory::Region as Array;

    /// A waiter spins this many times, twice as long each time, before it parks.
    pub(crate) const SPINS: u32 = 7;

    /// A waiter that was woken this often, and each time lost to a running thread, goes first.
    pub(crate) const LOSSES_MAX: u32 = 4;

    /// In debug builds a sleeper wakes after this long, to see whether it waits for itself.
    pub(crate) const SELF_WAIT_LIMIT: Duration = Duration::from_secs(5);

    /// Sleeps in the queue of `word` if `should_sleep`, which runs with the queue locked and must
    /// not panic or park. Says whether it slept.
    pub(crate) fn park(
        word: &AtomicU64,
        token: usize,
        should_sleep: impl FnOnce() -> bool,
    ) -> bool {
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
        word: &AtomicU64,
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

//! Running wakers, which are the user's code, on whichever thread has moved the log.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

thread_local!(static IS_WAKING: Cell<bool> = const { Cell::new(false) });

pub(super) fn wake(waker: Waker) {
    let was_waking = IS_WAKING.replace(true);
    // Its panic must not end the background thread, or make an appender leave a hole.
    let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    IS_WAKING.set(was_waking);
}

/// Whether this thread is inside a waker, and so holds whatever its wait for the log was under.
pub(crate) fn is_waking() -> bool {
    IS_WAKING.get()
}

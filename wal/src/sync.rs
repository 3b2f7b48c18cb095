//! The primitives that loom replaces when it checks the shipped code, and bounded spins.

use std::time::{Duration, Instant};

#[cfg(all(test, dbparts_loom))]
pub(crate) use pagecache::sync::model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use pagecache::sync::native::*;

/// Spins for a few microseconds at most, and says whether `done` came true. The caller parks if it
/// did not. Spinning adds no behaviour to a model, so there every waiter goes on to park.
pub(crate) fn spin_until(mut done: impl FnMut() -> bool) -> bool {
    const SPINS: u32 = 100;
    !IS_MODEL
        && (0..SPINS).any(|_| {
            done() || {
                std::hint::spin_loop();
                false
            }
        })
}

/// The same for up to `limit`. A count would not do where the time matters: the pause instruction
/// takes ten times as long on some processors as on others.
#[inline]
pub(crate) fn spin_for(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    if IS_MODEL {
        return false;
    }
    let mut start = None;
    while !done() {
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

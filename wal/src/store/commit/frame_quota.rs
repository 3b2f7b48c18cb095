//! Shares out the pool among large changes, so that they cannot all stall with half their frames.

use super::holds::{Frames, holds_anything};
use crate::store::error::{Result, StoreError};
use crate::store::storage::Storage;
use crate::sync::{Condvar, Mutex, Turnstile};

/// A semaphore of frames.
#[derive(Default)]
pub struct FrameQuota {
    /// Its holder alone waits for frames. So a release wakes one thread, and only nested changes
    /// pass a large one. A strict order of arrival would cost every change a context switch for as
    /// long as anybody queues, and the queue would never empty.
    queue: Turnstile,
    taken: Mutex<usize>,
    freed: Condvar,
}

impl FrameQuota {
    /// How many frames may be reserved in all.
    pub fn limit(storage: &Storage) -> usize {
        storage.pool.frames() / 2
    }

    /// Waits until `frames` more fit. A thread that holds pages or frames cannot wait, and passes
    /// the queue, which may be waiting for it.
    pub fn reserve(&self, storage: &Storage, frames: usize) -> Result<Reservation<'_>> {
        let turn = (!holds_anything(storage)).then(|| self.queue.enter());
        let mut taken = self.taken.lock();
        // The pool may shrink during the wait, even below a single reservation.
        let fits = |taken: usize| taken == 0 || taken + frames <= Self::limit(storage);
        if turn.is_some() {
            self.freed.wait_while(&mut taken, |&taken| !fits(taken));
        } else if !fits(*taken) {
            let reason = "a nested change finds no frames to reserve";
            return Err(StoreError::WouldDeadlock { reason });
        }
        *taken += frames;
        Ok(Reservation { quota: self, frames, _hold: Frames::new(storage) })
    }
}

/// Frames that are one change's until this is dropped.
pub struct Reservation<'a> {
    quota: &'a FrameQuota,
    frames: usize,
    _hold: Frames,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.quota.taken.lock() -= self.frames;
        self.quota.freed.notify_all();
    }
}

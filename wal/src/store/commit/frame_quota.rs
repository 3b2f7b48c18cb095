//! Shares out the pool among large changes, so that they cannot all stall with half their frames.

use super::holds::{Frames, holds_anything};
use crate::store::error::{Result, StoreError};
use crate::store::storage::Storage;
use crate::sync::{Condvar, Mutex};

/// A first-come, first-served semaphore of frames.
#[derive(Default)]
pub struct FrameQuota {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    taken: usize,
    arrivals: u64,
    served: u64,
}

impl FrameQuota {
    /// How many frames may be reserved in all.
    pub fn limit(storage: &Storage) -> usize {
        storage.pool.frames() / 2
    }

    /// Waits until `frames` more fit. A thread that holds pages or frames cannot wait, and passes
    /// the queue, which may be waiting for it.
    pub fn reserve(&self, storage: &Storage, frames: usize) -> Result<Reservation<'_>> {
        let (limit, mut state) = (Self::limit(storage), self.state.lock());
        // The pool may have shrunk below a single reservation.
        let fits = |state: &State| state.taken == 0 || state.taken + frames <= limit;
        if !holds_anything(storage) {
            let place = state.arrivals;
            state.arrivals += 1;
            self.changed.wait_while(&mut state, |state| state.served != place || !fits(state));
            state.served += 1;
            self.changed.notify_all();
        } else if !fits(&state) {
            let reason = "a nested change finds no frames to reserve";
            return Err(StoreError::WouldDeadlock { reason });
        }
        state.taken += frames;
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
        self.quota.state.lock().taken -= self.frames;
        self.quota.changed.notify_all();
    }
}

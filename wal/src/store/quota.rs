//! Shares out the pool among large changes, so that they cannot all stall with half their frames.

use parking_lot::{Condvar, Mutex};

/// A first-come, first-served semaphore of frames.
#[derive(Debug, Default)]
pub(super) struct Quota {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    taken: usize,
    next_ticket: u64,
    serving: u64,
}

impl State {
    fn has_room(&self, frames: usize, limit: usize) -> bool {
        self.taken == 0 || self.taken + frames <= limit
    }
}

impl Quota {
    /// Waits until `frames` more fit within `limit`, which may have shrunk below them.
    pub(super) fn take(&self, frames: usize, limit: usize) {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        while state.serving != ticket || !state.has_room(frames, limit) {
            self.changed.wait(&mut state);
        }
        state.serving += 1;
        state.taken += frames;
        self.changed.notify_all();
    }

    /// Takes `frames` if they fit now. It passes the queue, which may be waiting for the caller.
    pub(super) fn try_take(&self, frames: usize, limit: usize) -> bool {
        let mut state = self.state.lock();
        let fits = state.has_room(frames, limit);
        state.taken += if fits { frames } else { 0 };
        fits
    }

    pub(super) fn give_back(&self, frames: usize) {
        self.state.lock().taken -= frames;
        self.changed.notify_all();
    }
}

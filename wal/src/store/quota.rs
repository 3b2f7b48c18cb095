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

impl Quota {
    /// Waits until `frames` more fit within `limit`, which may have shrunk below them.
    pub(super) fn take(&self, frames: usize, limit: usize) {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        while state.serving != ticket || state.taken > 0 && state.taken + frames > limit {
            self.changed.wait(&mut state);
        }
        state.serving += 1;
        state.taken += frames;
        self.changed.notify_all();
    }

    pub(super) fn give_back(&self, frames: usize) {
        self.state.lock().taken -= frames;
        self.changed.notify_all();
    }
}

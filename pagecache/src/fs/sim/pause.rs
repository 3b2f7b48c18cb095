//! Holding one I/O, so that a test can stage a race.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Io;

const PATIENCE: Duration = Duration::from_secs(60);

/// An I/O that [`SimDisk::pause`](super::SimDisk::pause) holds, or will hold when it comes.
#[derive(Debug)]
#[must_use = "dropping a pause resumes the I/O"]
pub struct Pause {
    gate: Arc<Gate>,
}

#[derive(Debug, Default)]
pub(super) struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct GateState {
    arrived: Option<Io>,
    open: bool,
}

impl Gate {
    pub fn hold(&self, io: &Io) {
        let mut state = self.state.lock();
        state.arrived = Some(io.clone());
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| !state.open);
    }
}

impl Pause {
    pub(super) fn new() -> (Self, Arc<Gate>) {
        let gate = Arc::<Gate>::default();
        (Self { gate: Arc::clone(&gate) }, gate)
    }

    /// Whether the I/O has come.
    pub fn is_reached(&self) -> bool {
        self.gate.state.lock().arrived.is_some()
    }

    /// Blocks until the I/O has come, and returns it.
    ///
    /// # Panics
    ///
    /// If it does not come within a minute, so that a test fails rather than hangs.
    pub fn wait(&self) -> Io {
        let mut state = self.gate.state.lock();
        self.gate.changed.wait_while_for(&mut state, |state| state.arrived.is_none(), PATIENCE);
        state.arrived.clone().expect("the I/O to be paused did not come within a minute")
    }

    /// Lets the I/O go on. It meets the faults and crashes that came about while it was held.
    pub fn resume(self) {}
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.gate.state.lock().open = true;
        self.gate.changed.notify_all();
    }
}

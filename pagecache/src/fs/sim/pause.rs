//! Holding one I/O, so that a test can set up a race.

use std::sync::Arc;
use std::time::Duration;

use super::Io;
use crate::sync::native::{Condvar, Mutex};

const WAIT_MAX: Duration = Duration::from_secs(60);

/// An I/O that [`SimDisk::pause`](super::SimDisk::pause) holds, or will hold when it comes.
#[derive(Debug)]
#[must_use = "dropping a pause resumes the I/O"]
pub struct Pause {
    barrier: Arc<Barrier>,
}

#[derive(Debug, Default)]
pub(super) struct Barrier {
    state: Mutex<BarrierState>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct BarrierState {
    arrived: Option<Io>,
    open: bool,
}

impl Barrier {
    pub fn hold(&self, io: &Io) {
        let mut state = self.state.lock();
        state.arrived = Some(io.clone());
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| !state.open);
    }
}

impl Pause {
    pub(super) fn new() -> (Self, Arc<Barrier>) {
        let barrier = Arc::<Barrier>::default();
        (Self { barrier: Arc::clone(&barrier) }, barrier)
    }

    /// Whether the I/O has come.
    pub fn is_reached(&self) -> bool {
        self.barrier.state.lock().arrived.is_some()
    }

    /// Blocks until the I/O has come, and returns it.
    ///
    /// # Panics
    ///
    /// If it does not come within a minute, so that a test fails rather than hangs.
    pub fn wait(&self) -> Io {
        let mut state = self.barrier.state.lock();
        self.barrier.changed.wait_while_for(&mut state, |state| state.arrived.is_none(), WAIT_MAX);
        state.arrived.clone().expect("the I/O to be paused did not come within a minute")
    }

    /// Lets the I/O go on. It meets the faults and crashes that came about while it was held.
    pub fn resume(self) {}
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.barrier.state.lock().open = true;
        self.barrier.changed.notify_all();
    }
}

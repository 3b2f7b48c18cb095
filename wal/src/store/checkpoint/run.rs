//! One checkpoint.
//!
//! The order matters: move the redo point, sync the log, write and sync the pages, sync the
//! directory, save the page versions and the control file, and only then trim the log.

use std::sync::Arc;

use pagecache::Lsn;
use pagecache::sync::native::{FairGuard, FairMutex};

use super::control::SharedControl;
use super::gate::{Closed, Gate};
use super::retention::Retention;
use super::schedule::Schedule;
use crate::Durability;
use crate::log::Urgency;
use crate::store::error::Result;
use crate::store::files::Files;
use crate::store::format::{CHECKPOINT_MARKER, Checkpoint, State};
use crate::store::storage::{Mode, Storage};

/// The right to run a checkpoint, which also keeps others from running one.
pub type Turn<'a> = FairGuard<'a, ()>;

pub struct Checkpointer {
    storage: Arc<Storage>,
    files: Arc<Files>,
    control: SharedControl,
    pub gate: Arc<Gate>,
    pub schedule: Arc<Schedule>,
    pub retention: Retention,
    pub turn: FairMutex<()>,
}

impl Checkpointer {
    pub fn new(storage: Arc<Storage>, files: Arc<Files>, control: SharedControl) -> Self {
        let gate = Arc::new(Gate::new(control.lock().saved().checkpoint.redo));
        let schedule = Arc::new(Schedule::new(Arc::clone(&storage)));
        let retention = Retention::new(Arc::clone(&storage), Arc::clone(&control));
        Self { storage, files, control, gate, schedule, retention, turn: FairMutex::new(()) }
    }

    pub fn checkpoint(&self) -> Result<()> {
        self.storage.check_process()?;
        self.run(&self.turn.lock(), State::Running)
    }

    /// Checkpoints a primary, and saves `state`. After `Closed` no commit gets in.
    pub fn run(&self, _: &Turn<'_>, state: State) -> Result<()> {
        let lacked_space = self.schedule.lacks_space();
        let outcome = self.mark(state).and_then(|checkpoint| self.finish(checkpoint, state));
        if lacked_space {
            // A claim or an extension that needs the space tries this again.
            _ = self.storage.log.shrink();
            self.schedule.note_space_made();
        }
        outcome
    }

    /// On a standby, checkpoints at the primary's marker, which it has just appended at `redo`.
    /// No other place would do, for only there do the primary's page images start afresh.
    pub fn follow(&self, _: &Turn<'_>, redo: Lsn) -> Result<()> {
        let checkpoint = self.move_redo(&mut self.gate.close(), redo);
        self.finish(checkpoint, State::Standby)
    }

    /// Appends the marker, which tells recovery and standbys from where on pages have fresh images.
    fn mark(&self, state: State) -> Result<Checkpoint> {
        let (storage, mut closed) = (&*self.storage, self.gate.close());
        storage.check_writable()?;
        let mut redo = closed.redo();
        if storage.log.end() != redo {
            let claim = storage.claim(CHECKPOINT_MARKER.len(), Urgency::Checkpoint)?;
            redo = storage.append(claim, CHECKPOINT_MARKER)?;
        }
        self.schedule.restart(redo);
        if state == State::Closed {
            storage.set_mode(Mode::Closing);
        }
        Ok(self.move_redo(&mut closed, redo))
    }

    fn move_redo(&self, closed: &mut Closed<'_>, redo: Lsn) -> Checkpoint {
        assert_eq!(redo, self.storage.log.end(), "nothing is appended behind the closed gate");
        closed.move_redo(redo);
        self.files.catalog.read().checkpoint(redo)
    }

    fn finish(&self, checkpoint: Checkpoint, state: State) -> Result<()> {
        let redo = checkpoint.redo;
        self.schedule.set_running(true);
        let finished = self.make_durable(checkpoint, state);
        self.schedule.set_running(false);
        finished?;
        self.storage.counters.checkpoints.add(1);
        tracing::debug!(dir = %self.storage.dir.path.display(), %redo, "checkpoint complete");
        Ok(())
    }

    /// A failure for lack of space or of descriptors leaves the last checkpoint in force.
    fn make_durable(&self, checkpoint: Checkpoint, state: State) -> Result<()> {
        let storage = &*self.storage;
        storage.wait(checkpoint.redo, Durability::Sync)?;
        storage.pool.flush().map_err(|error| storage.explain(error))?;
        storage.dir.sync().map_err(|error| storage.poison(error))?;
        let mut open = self.control.lock();
        // An open trusts both copies of a closed store's versions, so those come first.
        let is_state_deferred = state == State::Closed && self.files.versions.has_changes();
        open.save_with_versions(|control| {
            control.log_end_min = control.log_end_min.max(checkpoint.redo);
            control.checkpoint = checkpoint;
            // A salvage is not done before it closes the store.
            if !is_state_deferred && (control.state != State::Salvaging || state == State::Closed) {
                control.state = state;
            }
        })?;
        if is_state_deferred {
            open.save(|control| control.state = state)?;
        }
        self.retention.trim(&open)
    }
}

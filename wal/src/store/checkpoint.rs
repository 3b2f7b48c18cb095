//! Checkpoints, and the last one, which closes the store.
//!
//! The order is all: move the redo point, sync the log, write and sync the pages, sync the
//! directory, save the page versions and the control file, and only then trim the log.

use pagecache::Lsn;

use super::control::{Checkpoint, State};
use super::error::{Result, StoreError};
use super::gate::Closed;
use super::record;
use super::shared::{Mode, Shared};
use crate::Durability;
use crate::log::Urgency;

impl Shared {
    pub(super) fn checkpoint(&self) -> Result<()> {
        self.check_process()?;
        let _checkpointing = self.checkpointing.lock();
        self.run_checkpoint(State::Running)
    }

    /// Returns once the checkpoint that a lack of space calls for has run, on any thread.
    pub(super) fn make_space(&self) -> Result<()> {
        let waited = self.options.log.full_timeout;
        let checkpointing = self.checkpointing.try_lock_for(waited);
        let _checkpointing = checkpointing.ok_or(StoreError::CheckpointOverdue { waited })?;
        if !self.schedule.lacks_space() {
            return Ok(());
        }
        match self.run_checkpoint(State::Running) {
            // The change may fit all the same, and otherwise says so itself.
            Err(error) if error.is_disk_full() && self.check_open().is_ok() => Ok(()),
            outcome => outcome,
        }
    }

    /// Returns `false`, having done nothing, if another thread is checkpointing.
    pub(super) fn try_catch_up(&self) -> Result<bool> {
        let Some(_checkpointing) = self.checkpointing.try_lock() else { return Ok(false) };
        if self.is_behind() {
            self.run_checkpoint(State::Running)?;
        }
        Ok(true)
    }

    fn run_checkpoint(&self, state: State) -> Result<()> {
        let lacked_space = self.schedule.lacks_space();
        let outcome = self.mark_and_finish(state);
        if lacked_space {
            // A claim or an extension that needs the space tries this again.
            _ = self.log.shrink();
            self.schedule.note_space_made();
        }
        outcome
    }

    fn mark_and_finish(&self, state: State) -> Result<()> {
        let mut closed = self.gate.close();
        self.check_writable()?;
        // The marker tells recovery and standbys from where on pages have fresh images.
        let is_idle = self.log.end() == closed.redo();
        let redo = if is_idle { closed.redo() } else { self.append_marker()? };
        let checkpoint = self.begin_checkpoint(&mut closed, redo);
        self.restart_schedule(redo);
        if state == State::Closed {
            self.mode.set(Mode::Closing);
        }
        drop(closed);
        self.finish_checkpoint(checkpoint, state)
    }

    fn append_marker(&self) -> Result<Lsn> {
        let claim = self.log.claim(record::CHECKPOINT.len(), Urgency::Checkpoint);
        self.append(claim.map_err(|error| self.log_failed(error))?, record::CHECKPOINT)
    }

    /// On a standby, checkpoints at the primary's marker, which it has just appended at `redo`.
    /// No other place would do, for only there do the primary's page images start afresh.
    pub(super) fn follow_checkpoint(&self, redo: Lsn) -> Result<()> {
        let checkpoint = self.begin_checkpoint(&mut self.gate.close(), redo);
        self.finish_checkpoint(checkpoint, State::Standby)
    }

    fn begin_checkpoint(&self, closed: &mut Closed<'_>, redo: Lsn) -> Checkpoint {
        closed.move_redo(redo);
        self.catalog.read().snapshot(redo)
    }

    pub(super) fn restart_schedule(&self, redo: Lsn) {
        let options = &self.options;
        self.schedule.restart(
            redo,
            options.checkpoint_bytes,
            options.checkpoint_bytes_with_images(),
        );
    }

    fn finish_checkpoint(&self, checkpoint: Checkpoint, state: State) -> Result<()> {
        let redo = checkpoint.redo;
        self.schedule.set_running(true);
        let finished = self.make_durable(checkpoint, state);
        self.schedule.set_running(false);
        finished?;
        self.counters.checkpoints.add(1);
        tracing::debug!(dir = %self.dir.path.display(), %redo, "checkpoint complete");
        Ok(())
    }

    /// A failure for lack of space or of descriptors leaves the last checkpoint in force.
    fn make_durable(&self, checkpoint: Checkpoint, state: State) -> Result<()> {
        self.wait(checkpoint.redo, Durability::Sync)?;
        self.pool.flush().map_err(|error| self.explain(error))?;
        self.dir.sync().map_err(|error| self.poison(error))?;
        let mut ledger = self.ledger.lock();
        // An open trusts both copies of a closed store's versions, so those come first.
        let is_state_deferred = state == State::Closed && self.versions.has_changes();
        self.save_with_versions(&mut ledger, |control| {
            control.log_end_min = control.log_end_min.max(checkpoint.redo);
            control.checkpoint = checkpoint;
            // A salvage is not done before it closes the store.
            if !is_state_deferred && (control.state != State::Salvaging || state == State::Closed) {
                control.state = state;
            }
        })?;
        if is_state_deferred {
            self.save(&mut ledger, |control| control.state = state)?;
        }
        self.trim(&ledger)
    }

    /// Closes the store, and releases its directory even if that fails.
    pub(super) fn close(&self) -> Result<()> {
        let _checkpointing = self.checkpointing.lock();
        let flushed = match self.check_open() {
            Err(StoreError::Closed) => return Ok(()),
            Ok(()) if self.mode.is(Mode::Primary) => self.run_checkpoint(State::Closed),
            other => other,
        };
        // No file may appear once the directory is released. This comes after the checkpoint, which
        // waits for latches that a creator may hold.
        let _naming = self.naming.lock();
        let closed = self.gate.close();
        self.mode.set(Mode::Closed);
        drop(closed);
        self.pool.close();
        let log_closed = self.log.close();
        self.versions.close();
        self.ledger.lock().file.close();
        flushed.and(log_closed.map_err(StoreError::Log))
    }
}

//! Checkpoints, and the last one, which closes the store.
//!
//! The order is all: move the redo point, sync the log, write and sync the pages, sync the
//! directory, save the control file, and only then trim the log.

use pagecache::Lsn;

use super::control::{Checkpoint, State};
use super::error::{Result, StoreError};
use super::gate::Closed;
use super::record;
use super::shared::{Mode, Shared};
use crate::Durability;

impl Shared {
    pub(super) fn checkpoint(&self) -> Result<()> {
        let _checkpointing = self.checkpointing.lock();
        self.run_checkpoint(State::Running)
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
        let mut closed = self.gate.close();
        self.check_writable()?;
        // The marker tells recovery and standbys from where on pages have fresh images.
        let is_idle = self.log.end() == closed.redo();
        let redo = if is_idle { closed.redo() } else { self.append(record::CHECKPOINT)? };
        let checkpoint = self.begin_checkpoint(&mut closed, redo);
        self.restart_schedule(redo);
        if state == State::Closed {
            self.mode.set(Mode::Closing);
        }
        drop(closed);
        self.finish_checkpoint(checkpoint, state)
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
        let finished = self.make_durable(checkpoint, state).map_err(|error| self.poison(error));
        self.schedule.set_running(false);
        finished?;
        self.counters.checkpoints.add(1);
        tracing::debug!(dir = %self.dir.path.display(), %redo, "checkpoint complete");
        Ok(())
    }

    fn make_durable(&self, checkpoint: Checkpoint, state: State) -> Result<()> {
        self.wait(checkpoint.redo, Durability::Sync)?;
        self.pool.flush().map_err(|error| self.explain(error))?;
        self.dir.sync()?;
        let mut ledger = self.ledger.lock();
        self.save(&mut ledger, |control| {
            control.log_end_min = control.log_end_min.max(checkpoint.redo);
            control.checkpoint = checkpoint;
            // A salvage is not done before it closes the store.
            if control.state != State::Salvaging || state == State::Closed {
                control.state = state;
            }
        })?;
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
        self.pool.poison();
        let log_closed = self.log.close();
        self.ledger.lock().file.close();
        flushed.and(log_closed.map_err(StoreError::Log))
    }
}

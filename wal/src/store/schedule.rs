//! When checkpoints run, and how writers are held back if they fall behind.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use pagecache::Lsn;
use parking_lot::{Condvar, Mutex};

use super::error::{Result, StoreError};
use super::shared::{Mode, PoisonOnUnwind, Shared};
use crate::LogError;

/// The longest that a change waits for a checkpoint that has fallen behind, but is not overdue.
const PAUSE_MAX: Duration = Duration::from_millis(10);

/// The atomics are relaxed: they are hints, and a commit that misses one is followed by another.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// The position at which the next checkpoint is due.
    due_at: AtomicU64,
    /// Page images put the checkpoint off, but not past here.
    due_at_latest: AtomicU64,
    is_due: AtomicBool,
    /// The number of restarts.
    cycle: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    running: bool,
    stopping: bool,
}

impl Schedule {
    /// Nothing is due before the first [`Schedule::restart`], which a standby never calls.
    pub(super) fn new() -> Self {
        Self { due_at: u64::MAX.into(), ..Self::default() }
    }

    /// Counts towards the next checkpoint from `redo`.
    pub(super) fn restart(&self, redo: Lsn, bytes: u64, bytes_with_images: u64) {
        let latest = redo.get().saturating_add(bytes_with_images);
        self.due_at_latest.store(latest, Ordering::Relaxed);
        self.due_at.store(redo.get().saturating_add(bytes).min(latest), Ordering::Relaxed);
        self.is_due.store(false, Ordering::Relaxed);
        self.cycle.fetch_add(1, Ordering::Relaxed);
    }

    fn cycle(&self) -> u64 {
        self.cycle.load(Ordering::Relaxed)
    }

    /// Leaves images out of the count. Each checkpoint causes them anew, so a store that is larger
    /// than the trigger would otherwise do nothing but checkpoint.
    pub(super) fn discount_images(&self, bytes: u64) {
        let latest = self.due_at_latest.load(Ordering::Relaxed);
        self.due_at.update(Ordering::Relaxed, Ordering::Relaxed, |at| {
            at.saturating_add(bytes).min(latest)
        });
    }

    #[inline]
    pub(super) fn note_growth(&self, log_end: Lsn) {
        if log_end.get() >= self.due_at.load(Ordering::Relaxed) && !self.is_due() {
            self.request();
        }
    }

    #[inline]
    pub(super) fn is_due(&self) -> bool {
        self.is_due.load(Ordering::Relaxed)
    }

    #[cold]
    fn request(&self) {
        self.update(|_| self.is_due.store(true, Ordering::Relaxed));
    }

    pub(super) fn set_running(&self, running: bool) {
        self.update(|state| state.running = running);
    }

    pub(super) fn stop(&self) {
        self.update(|state| state.stopping = true);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    /// Waits briefly if a checkpoint is running, and says whether one was.
    fn pause(&self) -> bool {
        let mut state = self.state.lock();
        let running = state.running;
        self.changed.wait_while_for(&mut state, |state| state.running, PAUSE_MAX);
        running
    }

    /// Waits briefly for the checkpoint that ends `cycle` to begin.
    fn pause_in(&self, cycle: u64) {
        self.changed.wait_while_for(&mut self.state.lock(), |_| self.cycle() == cycle, PAUSE_MAX);
    }
}

impl Shared {
    /// The body of the background thread.
    pub(super) fn run_checkpoints(&self) {
        let unwinding = PoisonOnUnwind(self);
        while self.wait_for_work() {
            // A log can be full on open with nothing to recover, and only a checkpoint trims it.
            let work = self.stats().recovery_bytes > 0 || self.log.is_full();
            if !work || !self.mode.is(Mode::Primary) {
                self.schedule.is_due.store(false, Ordering::Relaxed);
            } else if self.checkpoint().is_err() {
                // The store is poisoned or closed, and tells its next caller.
                break;
            }
        }
        unwinding.disarm();
    }

    /// Waits until a checkpoint is due by size or by time. Returns `false` to stop instead.
    fn wait_for_work(&self) -> bool {
        let Schedule { state, changed, .. } = &self.schedule;
        let idle = |state: &mut State| !state.stopping && !self.schedule.is_due();
        let mut state = state.lock();
        match Instant::now().checked_add(self.options.checkpoint_interval) {
            Some(deadline) => _ = changed.wait_while_until(&mut state, idle, deadline),
            None => changed.wait_while(&mut state, idle),
        }
        !state.stopping
    }

    /// Whether a change should call [`Shared::keep_pace`] before it begins.
    #[inline]
    pub(super) fn is_behind(&self) -> bool {
        self.schedule.is_due() || self.options.has_log_limit() && self.log.is_full()
    }

    /// Keeps a writer from outrunning the checkpoints. The caller must hold no latch.
    #[cold]
    pub(super) fn keep_pace(&self) -> Result<()> {
        if !self.mode.is(Mode::Primary) {
            return Ok(());
        }
        // The wait ends when the next checkpoint begins, even if others then outrun that one too.
        let (cycle, since) = (self.schedule.cycle(), Instant::now());
        loop {
            let is_running = self.pause_or_hasten()?;
            // The checkpoint that is running may leave the log full, and then another must follow.
            let must_wait = self.is_overdue() || is_running && self.log.is_full();
            if !must_wait || self.schedule.cycle() != cycle || !self.mode.is(Mode::Primary) {
                return self.log.wait_for_room().map_err(|error| self.log_failed(error));
            }
            self.check_patience(since.elapsed())?;
            self.schedule.pause_in(cycle);
        }
    }

    /// Waits briefly for a running checkpoint, or else sees that one starts. Says whether another
    /// thread was in the middle of one.
    fn pause_or_hasten(&self) -> Result<bool> {
        let paused = self.schedule.pause();
        if paused {
            self.counters.writer_pauses.add(1);
        } else if !self.options.background {
            return self.try_catch_up().map(|caught_up| !caught_up);
        } else if self.log.is_full() || self.is_overdue() {
            self.schedule.request();
        }
        Ok(paused)
    }

    /// Whether the log has grown by a whole trigger since the next checkpoint fell due.
    pub(super) fn is_overdue(&self) -> bool {
        let due_at = self.schedule.due_at.load(Ordering::Relaxed);
        self.log.end().get() > due_at.saturating_add(self.options.checkpoint_bytes)
    }

    fn check_patience(&self, waited: Duration) -> Result<()> {
        let log = &self.options.log;
        if waited < log.full_timeout {
            Ok(())
        } else if self.log.is_full() {
            Err(LogError::Full { limit: log.bytes_max, waited }.into())
        } else {
            Err(StoreError::CheckpointOverdue { waited })
        }
    }
}

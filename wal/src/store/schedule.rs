//! When checkpoints run, and how writers are held back if they fall behind.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use pagecache::{Lsn, Worker};
use parking_lot::{Condvar, Mutex};

use super::error::{Result, StoreError};
use super::shared::{Mode, PoisonOnUnwind, Shared};
use crate::LogError;

/// The longest that a change waits for a checkpoint that has fallen behind, but is not overdue.
const PAUSE_MAX: Duration = Duration::from_millis(10);
/// A load has ended once the log has not grown for this long.
const REST: Duration = Duration::from_secs(2);
const REST_POLL: Duration = Duration::from_millis(400);
/// More log than this is checkpointed away when the load ends.
const RESTING_BYTES_MAX: u64 = 256 << 10;

/// The atomics are relaxed: they are hints, and a commit that misses one is followed by another.
#[derive(Debug)]
pub(super) struct Schedule {
    /// The position at which the next checkpoint is due.
    due_at: AtomicU64,
    /// Page images put the checkpoint off, but not past here.
    due_at_latest: AtomicU64,
    is_due: AtomicBool,
    /// The disk is nearly full, and no change begins before the next checkpoint has ended.
    lacks_space: AtomicBool,
    /// The worker is looking out for the end of the load.
    is_watching: AtomicBool,
    /// The number of restarts.
    cycle: AtomicU64,
    is_running: Mutex<bool>,
    changed: Condvar,
    pub(super) worker: Worker,
}

/// What one run of the worker leaves for the next.
pub(super) struct Watch {
    log_end: Lsn,
    grew_at: Instant,
    checkpointed_at: Instant,
}

impl Watch {
    pub(super) fn new() -> Self {
        Self { log_end: Lsn::default(), grew_at: Instant::now(), checkpointed_at: Instant::now() }
    }
}

impl Schedule {
    /// Nothing is due before the first [`Schedule::restart`], which a standby never calls.
    pub(super) fn new() -> Self {
        Self {
            due_at: u64::MAX.into(),
            due_at_latest: 0.into(),
            is_due: false.into(),
            lacks_space: false.into(),
            is_watching: false.into(),
            cycle: 0.into(),
            is_running: Mutex::new(false),
            changed: Condvar::new(),
            worker: Worker::new("wal-checkpoint"),
        }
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

    /// Returns `false` if there is no thread to be had for it.
    #[cold]
    fn request(&self) -> bool {
        self.is_due.store(true, Ordering::Relaxed);
        self.worker.wake()
    }

    pub(super) fn request_unless_running(&self) {
        if !self.is_due() && !*self.is_running.lock() {
            self.request();
        }
    }

    #[inline]
    pub(super) fn lacks_space(&self) -> bool {
        self.lacks_space.load(Ordering::Relaxed)
    }

    pub(super) fn demand_space(&self) {
        self.lacks_space.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_space_made(&self) {
        self.lacks_space.store(false, Ordering::Relaxed);
    }

    /// Has the worker keep time from now on, and notice when the log stops growing.
    pub(super) fn watch_load(&self) {
        if !self.is_watching.swap(true, Ordering::Relaxed) && !self.worker.wake() {
            self.is_watching.store(false, Ordering::Relaxed);
        }
    }

    pub(super) fn set_running(&self, running: bool) {
        *self.is_running.lock() = running;
        self.changed.notify_all();
    }

    /// Waits briefly if a checkpoint is running, and says whether one was.
    fn pause(&self) -> bool {
        let mut is_running = self.is_running.lock();
        let was_running = *is_running;
        self.changed.wait_while_for(&mut is_running, |is_running| *is_running, PAUSE_MAX);
        was_running
    }

    /// Waits briefly for the checkpoint that ends `cycle` to begin.
    fn pause_in(&self, cycle: u64) {
        let mut is_running = self.is_running.lock();
        self.changed.wait_while_for(&mut is_running, |_| self.cycle() == cycle, PAUSE_MAX);
    }
}

impl Shared {
    /// The worker's job: a checkpoint if one is due by size, by time, or because the load has ended.
    pub(super) fn run_checkpoints(&self, watch: &mut Watch) -> Option<Instant> {
        let Schedule { is_due, is_watching, .. } = &self.schedule;
        if !self.mode.is(Mode::Primary) {
            is_due.store(false, Ordering::Relaxed);
            return None;
        }
        let (now, interval) = (Instant::now(), self.options.checkpoint_interval);
        if self.log.end() != watch.log_end {
            (watch.log_end, watch.grew_at) = (self.log.end(), now);
        }
        let (is_resting, backlog) = (now - watch.grew_at >= REST, self.stats().recovery_bytes);
        let is_time = now - watch.checkpointed_at >= interval;
        if self.schedule.is_due() || is_time || is_resting && backlog > RESTING_BYTES_MAX {
            // A log can be full on open with nothing to recover, and only a checkpoint trims it.
            if backlog == 0 && !self.log.is_full() {
                is_due.store(false, Ordering::Relaxed);
            } else if let Err(error) = self.checkpoint_or_poison() {
                tracing::warn!(dir = %self.dir.path.display(), %error, "a checkpoint failed");
                return Some(now + REST);
            }
            watch.checkpointed_at = Instant::now();
        }
        // A load may have come and gone during the checkpoint.
        let is_resting = is_resting && self.log.end() == watch.log_end;
        is_watching.store(!is_resting, Ordering::Relaxed);
        let poll = (!is_resting).then_some(now + REST_POLL);
        poll.into_iter().chain(watch.checkpointed_at.checked_add(interval)).min()
    }

    fn checkpoint_or_poison(&self) -> Result<()> {
        let unwinding = PoisonOnUnwind(self);
        let outcome = self.checkpoint();
        unwinding.disarm();
        outcome
    }

    /// Whether a change should call [`Shared::keep_pace`] before it begins.
    #[inline]
    pub(super) fn is_behind(&self) -> bool {
        self.schedule.is_due()
            || self.schedule.lacks_space()
            || self.options.has_log_limit() && self.log.is_full()
    }

    /// Keeps a writer from outrunning the checkpoints. The caller must hold no latch.
    #[cold]
    pub(super) fn keep_pace(&self) -> Result<()> {
        self.check_process()?;
        if !self.mode.is(Mode::Primary) {
            return Ok(());
        }
        if self.schedule.lacks_space() {
            self.make_space()?;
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
        } else if !self.options.background
            || (self.log.is_full() || self.is_overdue()) && !self.schedule.request()
        {
            return self.try_catch_up().map(|caught_up| !caught_up);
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

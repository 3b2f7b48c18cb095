//! When a checkpoint is due.
//!
//! A commit only takes log, which a checkpoint gives back. So besides the triggers that the user
//! sets, one comes before the log has used up the disk. Reads and deletions then go on however full
//! that is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use pagecache::sync::native::{Condvar, Mutex};
use pagecache::{Lsn, PAGE_BYTES, Worker};

use crate::store::storage::{Mode, Storage};

/// The longest that a change waits for a checkpoint that has fallen behind, but is not overdue.
const PAUSE_MAX: Duration = Duration::from_millis(10);

/// The atomics are relaxed: they are hints, and a commit that misses one is followed by another.
pub struct Schedule {
    storage: Arc<Storage>,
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
    pub worker: Worker,
}

impl Schedule {
    /// Nothing is due before the first [`Schedule::restart`], which a standby never calls.
    pub fn new(storage: Arc<Storage>) -> Self {
        Self {
            storage,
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
    pub fn restart(&self, redo: Lsn) {
        let settings = &self.storage.settings;
        let after = |bytes| redo.get().saturating_add(bytes);
        let latest = after(settings.log_quarter());
        self.due_at_latest.store(latest, Ordering::Relaxed);
        self.due_at.store(after(settings.checkpoint_bytes).min(latest), Ordering::Relaxed);
        self.withdraw_request();
        self.cycle.fetch_add(1, Ordering::Relaxed);
    }

    pub fn cycle(&self) -> u64 {
        self.cycle.load(Ordering::Relaxed)
    }

    /// Leaves images out of the count. Each checkpoint causes them anew, so a store that is larger
    /// than the trigger would otherwise do nothing but checkpoint.
    pub fn discount_images(&self, bytes: u64) {
        let latest = self.due_at_latest.load(Ordering::Relaxed);
        self.due_at.update(Ordering::Relaxed, Ordering::Relaxed, |at| {
            at.saturating_add(bytes).min(latest)
        });
    }

    /// The log that fills new pages takes the place of their images. Half of it is left out, so that
    /// a load still has checkpoints.
    pub fn discount_new_pages(&self, pages: u32) {
        self.discount_images(u64::from(pages) * PAGE_BYTES as u64 / 2);
    }

    #[inline]
    pub fn note_growth(&self, log_end: Lsn) {
        if log_end.get() >= self.due_at.load(Ordering::Relaxed) && !self.is_due() {
            self.request();
        }
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.is_due.load(Ordering::Relaxed)
    }

    /// Whether writers should slow down.
    #[inline]
    pub fn is_behind(&self) -> bool {
        let Storage { settings, log, .. } = &*self.storage;
        self.is_due() || self.lacks_space() || settings.has_log_limit() && log.is_full()
    }

    /// Whether the log has grown by a whole trigger since the next checkpoint fell due.
    pub fn is_overdue(&self) -> bool {
        let Storage { settings, log, .. } = &*self.storage;
        let due_at = self.due_at.load(Ordering::Relaxed);
        log.end().get() > due_at.saturating_add(settings.checkpoint_bytes)
    }

    /// Returns `false` if there is no thread to be had for it.
    #[cold]
    pub fn request(&self) -> bool {
        self.is_due.store(true, Ordering::Relaxed);
        self.worker.wake()
    }

    /// A long change has ended, whose log the last checkpoint could not trim.
    pub fn note_log_released(&self) {
        if self.storage.is(Mode::Primary) {
            self.request();
        }
    }

    pub fn withdraw_request(&self) {
        self.is_due.store(false, Ordering::Relaxed);
    }

    /// Asks for a checkpoint once the log since the last takes half of the space that it could have.
    /// From three quarters on, writers wait for it.
    pub fn check_space(&self) {
        let (used, left) = (self.storage.recovery_bytes(), self.storage.log_bytes_left());
        if used > 0 && used / 3 >= left {
            self.lacks_space.store(true, Ordering::Relaxed);
        } else if used > 0 && used >= left && !self.is_due() && !*self.is_running.lock() {
            self.request();
        }
    }

    /// Has writers wait for a checkpoint, if that might free the `wanted_bytes` that a call lacked.
    /// Log that the last one could not trim counts too.
    pub fn note_disk_full(&self, wanted_bytes: u64) {
        let start = self.storage.log.start();
        if self.storage.log.end().get() - start.get() >= wanted_bytes {
            self.lacks_space.store(true, Ordering::Relaxed);
        }
    }

    /// Recovery would need `bytes` again that a rollback has given back. If the disk has few others,
    /// nobody may use those before a checkpoint.
    pub fn note_space_to_replay(&self, bytes: u64) {
        if self.storage.is(Mode::Primary) && bytes > 0 && bytes >= self.storage.log_bytes_left() / 4
        {
            self.lacks_space.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn lacks_space(&self) -> bool {
        self.lacks_space.load(Ordering::Relaxed)
    }

    pub fn note_space_made(&self) {
        self.lacks_space.store(false, Ordering::Relaxed);
    }

    /// Has the worker keep time from now on, and notice when the log stops growing.
    pub fn watch_load(&self) {
        if !self.is_watching.swap(true, Ordering::Relaxed) && !self.worker.wake() {
            self.set_watching(false);
        }
    }

    pub fn set_watching(&self, watching: bool) {
        self.is_watching.store(watching, Ordering::Relaxed);
    }

    pub fn set_running(&self, running: bool) {
        *self.is_running.lock() = running;
        self.changed.notify_all();
    }

    /// Waits briefly if a checkpoint is running, and says whether one was.
    pub fn pause(&self) -> bool {
        let mut is_running = self.is_running.lock();
        let was_running = *is_running;
        self.changed.wait_while_for(&mut is_running, |is_running| *is_running, PAUSE_MAX);
        was_running
    }

    /// Waits briefly for the checkpoint that ends `cycle` to begin.
    pub fn pause_in(&self, cycle: u64) {
        let mut is_running = self.is_running.lock();
        self.changed.wait_while_for(&mut is_running, |_| self.cycle() == cycle, PAUSE_MAX);
    }
}

//! The limit on a log's size, which makes appenders wait for a trim.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::error::{LogError, Result};
use super::options::LogOptions;
use super::shared::Shared;
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use crate::sync::{Condvar, Mutex};

pub(super) struct Quota {
    limit: u64,
    timeout: Duration,
    /// Spares appenders a look at the log's contended end. It only sends them to the exact check
    /// under the mutex, so it is relaxed; if a race clears it, the next append sets it again.
    maybe_full: AtomicBool,
    /// The end at which the log is full. Relaxed, because it only serves `maybe_full`.
    full_at: AtomicU64,
    parking: Mutex<()>,
    changed: Condvar,
}

impl Quota {
    pub(super) fn new(options: &LogOptions, span: Range<u64>) -> Self {
        let full_at = span.start.saturating_add(options.bytes_max);
        Self {
            limit: options.bytes_max,
            timeout: options.full_timeout,
            maybe_full: (span.end >= full_at).into(),
            full_at: full_at.into(),
            parking: Mutex::new(()),
            changed: Condvar::new(),
        }
    }

    #[inline]
    pub(super) fn note_end(&self, end: u64) {
        if end >= self.full_at.load(Ordering::Relaxed) {
            self.maybe_full.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn note_start(&self, start: u64) {
        self.full_at.store(start.saturating_add(self.limit), Ordering::Relaxed);
        self.wake();
    }

    /// Makes the waiters look again.
    pub(super) fn wake(&self) {
        drop(self.parking.lock());
        self.changed.notify_all();
    }
}

impl Shared {
    pub(super) fn is_full(&self) -> bool {
        let start = self.start();
        self.ring.end().saturating_sub(start) >= self.quota.limit
    }

    #[inline]
    pub(super) fn wait_for_room(&self) -> Result<()> {
        if self.quota.maybe_full.load(Ordering::Relaxed) { self.wait_while_full() } else { Ok(()) }
    }

    #[cold]
    fn wait_while_full(&self) -> Result<()> {
        self.check_process()?;
        let (quota, since) = (&self.quota, Instant::now());
        let mut parking = quota.parking.lock();
        while self.is_full() {
            self.check_writable()?;
            let waited = since.elapsed();
            if waited >= quota.timeout {
                return Err(LogError::Full { limit: quota.limit, waited });
            }
            quota.changed.wait_for(&mut parking, quota.timeout - waited);
        }
        quota.maybe_full.store(false, Ordering::Relaxed);
        Ok(())
    }
}

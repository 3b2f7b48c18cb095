//! The limit on a log's size, which makes appenders wait for a trim.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::error::{LogError, Result};
use super::options::LogOptions;
use super::ring::Ring;
use super::storage::Storage;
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

    pub(super) fn is_full(&self, storage: &Storage, ring: &Ring) -> bool {
        let start = storage.start();
        ring.end().saturating_sub(start) >= self.limit
    }

    #[inline]
    pub(super) fn wait_for_room(&self, storage: &Storage, ring: &Ring) -> Result<()> {
        if self.maybe_full.load(Ordering::Relaxed) { self.wait(storage, ring) } else { Ok(()) }
    }

    #[cold]
    fn wait(&self, storage: &Storage, ring: &Ring) -> Result<()> {
        storage.status.check_process()?;
        let since = Instant::now();
        let mut parking = self.parking.lock();
        while self.is_full(storage, ring) {
            storage.status.check_writable()?;
            let waited = since.elapsed();
            if waited >= self.timeout {
                return Err(LogError::Full { limit: self.limit, waited });
            }
            self.changed.wait_for(&mut parking, self.timeout - waited);
        }
        self.maybe_full.store(false, Ordering::Relaxed);
        Ok(())
    }
}

//! The parts that all handles of a log share, and how a failure reaches everybody who waits.
//!
//! Lock order: `maintenance`, `space` or `mirror`, the sync lead, the write lead, the control file,
//! the tail, the ring's mapping. An appender may need the write lead while it holds a lane, so nobody
//! waits for a lane from the write lead on.

use pagecache::{Lsn, Worker};

use super::dir::Lock;
use super::error::{LogError, Result};
use super::mirror_file::MirrorFile;
use super::options::{Durability, LogOptions};
use super::quota::Quota;
use super::ring::Ring;
use super::scan::Scanner;
use super::space::Space;
use super::status::{Status, on_failure};
use super::storage::Storage;
use super::syncs::Syncs;
use super::watermark::Watermark;
use crate::sync::FairMutex;
use crate::sync::atomic::Ordering;

pub(super) struct Shared {
    pub(super) ring: Ring,
    pub(super) storage: Storage,
    pub(super) space: Space,
    pub(super) mirror: MirrorFile,
    pub(super) written: Watermark,
    pub(super) synced: Watermark,
    pub(super) syncs: Syncs,
    pub(super) quota: Quota,
    /// `None` without a background thread.
    pub(super) worker: Option<Worker>,
    /// Held to trim, cut or close. It owns the directory's lock.
    pub(super) maintenance: FairMutex<Option<Lock>>,
}

impl Shared {
    pub(super) fn new(ring: Ring, storage: Storage, lock: Lock, options: &LogOptions) -> Self {
        let end = ring.end();
        Self {
            space: Space::new(&storage.segments, options),
            mirror: MirrorFile::new(options.wants_mirror()),
            written: Watermark::new(end),
            synced: Watermark::new(end),
            syncs: Syncs::default(),
            quota: Quota::new(options, storage.start()..end),
            worker: (options.background && !options.read_only).then(|| Worker::new("wal-flush")),
            maintenance: FairMutex::new(Some(lock)),
            ring,
            storage,
        }
    }

    pub(super) fn status(&self) -> &Status {
        &self.storage.status
    }

    /// How far the segments have `durability`. They hold no record that is only buffered.
    pub(super) fn watermark(&self, durability: Durability) -> &Watermark {
        if durability == Durability::Sync { &self.synced } else { &self.written }
    }

    pub(super) fn out_of_range(&self, position: u64) -> LogError {
        let [lsn, start, end] = [position, self.storage.start(), self.ring.end()].map(Lsn::new);
        LogError::OutOfRange { lsn, start, end }
    }

    pub(super) fn scanner(&self, position: u64) -> Scanner {
        Scanner::new(self.storage.segments.clone(), self.storage.epochs(), position)
    }

    /// Checks that a record starts at `position`, or that it is `limit`: an end of a record up to
    /// which the log is written.
    pub(super) fn check_boundary(&self, position: u64, limit: u64) -> Result<()> {
        let start = self.storage.start();
        if !(start..=limit).contains(&position) {
            return Err(self.out_of_range(position));
        } else if position == start || position == limit {
            return Ok(());
        }
        match self.scanner(position).advance(limit) {
            Err(error) if error.is_defect() => {}
            verified => return verified.map(drop),
        }
        // Either the position or the record is bad, and only the records before it can tell.
        let mut scanner = self.scanner(start);
        while scanner.position() < position {
            scanner.advance(limit)?;
        }
        let inside = LogError::InsideRecord { lsn: Lsn::new(position) };
        if scanner.position() == position { Ok(()) } else { Err(inside) }
    }

    /// Ends a rest. Returns `false` if no thread can be had.
    pub(super) fn wake_background(&self) -> bool {
        self.worker.as_ref().is_none_or(Worker::wake)
    }

    /// Asks the background thread, if there is one, to give the log `durability`.
    #[cold]
    pub(super) fn request(&self, durability: Durability) {
        let Some(worker) = &self.worker else { return };
        self.watermark(durability).is_requested.store(true, Ordering::Relaxed);
        // Only a resting log has no thread, and that has nothing to write.
        worker.wake_if_running();
    }

    /// Runs I/O that the log cannot go on without, and poisons the log if it fails or panics.
    pub(super) fn or_poison<T>(&self, io: impl FnOnce() -> Result<T>) -> Result<T> {
        on_failure(io, |error| match error {
            // A close may overtake the background thread's last sync.
            Some(LogError::Closed) => {}
            error => self.poison(error),
        })
    }

    pub(super) fn poison(&self, error: Option<&LogError>) {
        self.status().set_poisoned(error);
        self.fail_waiters();
    }

    pub(super) fn fail_waiters(&self) {
        self.written.halt();
        self.synced.halt();
        self.quota.wake();
        self.worker.iter().for_each(Worker::stop);
    }
}

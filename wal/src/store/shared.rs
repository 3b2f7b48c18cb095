//! What all the handles of a store share, and the rules for when it stops.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use pagecache::{Lsn, Pool, Process};
use parking_lot::{Mutex, RwLock};

use super::catalog::Catalog;
use super::dir::Dir;
use super::error::{Result, StoreError};
use super::files::{DataFiles, VersionsFile};
use super::gate::Gate;
use super::ledger::Ledger;
use super::quota::Quota;
use super::schedule::Schedule;
use super::stats::Counters;
use super::{StoreOptions, StoreStats};
use crate::log::Claim;
use crate::{Durability, Log};

/// What a store may do. `Closed` and `Poisoned` are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Primary,
    Standby,
    ReadOnly,
    /// The last checkpoint is running.
    Closing,
    Poisoned,
    Closed,
}

/// Relaxed: it changes behind the closed gate where the order matters. Poison may reach a running
/// commit late, which is harmless, since that commit's pages and record are whole.
pub(super) struct AtomicMode(AtomicU8);

impl AtomicMode {
    pub(super) fn new(mode: Mode) -> Self {
        Self(AtomicU8::new(mode as u8))
    }

    #[inline]
    pub(super) fn is(&self, mode: Mode) -> bool {
        self.0.load(Ordering::Relaxed) == mode as u8
    }

    /// Moves to `mode`, but never out of a final one into an earlier one.
    pub(super) fn set(&self, mode: Mode) {
        let step = |now| (now < Mode::Poisoned as u8 || now < mode as u8).then_some(mode as u8);
        _ = self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, step);
    }
}

/// Lock order: `checkpointing`, latches, `naming` or a file's `resizing`, the gate, `catalog`.
/// `ledger` is never held with the gate.
pub(super) struct Shared {
    pub(super) pool: Pool,
    pub(super) log: Log,
    pub(super) gate: Gate,
    pub(super) mode: AtomicMode,
    pub(super) process: Process,
    pub(super) schedule: Schedule,
    pub(super) options: StoreOptions,
    pub(super) dir: Dir,
    pub(super) data_files: DataFiles,
    pub(super) versions: VersionsFile,
    pub(super) catalog: RwLock<Catalog>,
    /// Held from choosing a new file's id until the catalog has it.
    pub(super) naming: Mutex<()>,
    /// Held throughout a checkpoint.
    pub(super) checkpointing: Mutex<()>,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) quota: Quota,
    pub(super) counters: Counters,
    /// The failure that poisoned the store.
    pub(super) failure: OnceLock<String>,
}

impl Shared {
    #[inline]
    pub(super) fn check_writable(&self) -> Result<()> {
        let is_writable = self.mode.is(Mode::Primary) && self.process.is_current();
        if is_writable { Ok(()) } else { Err(self.refusal()) }
    }

    /// Comes before any lock, which a thread of the parent may have held at the fork.
    pub(super) fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(StoreError::Forked) }
    }

    #[cold]
    fn refusal(&self) -> StoreError {
        let is_closing = self.mode.is(Mode::Closing);
        let usual = if is_closing { StoreError::Closed } else { StoreError::ReadOnly };
        self.check_open().err().unwrap_or(usual)
    }

    /// Fails if the store is closed or poisoned, which its pool or log may have found out first.
    pub(super) fn check_open(&self) -> Result<()> {
        self.check_process()?;
        if self.mode.is(Mode::Closed) {
            return Err(StoreError::Closed);
        }
        if let Some(cause) = self.pool.poison_cause() {
            self.stop(cause);
        } else if self.log.is_poisoned() {
            self.stop("the log could not be written");
        }
        self.failure
            .get()
            .map_or(Ok(()), |cause| Err(StoreError::Poisoned { cause: cause.clone() }))
    }

    /// Stops the store for good because of `error`, and hands that back.
    #[cold]
    pub(super) fn poison(&self, error: StoreError) -> StoreError {
        self.stop(&error.to_string());
        error
    }

    /// From now on no page is latched or written. The log holds only whole commits, so it may
    /// still make them durable.
    #[cold]
    pub(super) fn stop(&self, cause: &str) {
        if !self.mode.is(Mode::Closed) {
            self.failure.get_or_init(|| {
                tracing::error!(dir = %self.dir.path.display(), cause, "the store is poisoned");
                cause.to_owned()
            });
        }
        self.mode.set(Mode::Poisoned);
        self.pool.poison();
    }

    /// Puts an error of the pool in the store's terms.
    #[cold]
    pub(super) fn explain(&self, error: pagecache::Error) -> StoreError {
        use pagecache::Error::{Forked, Poisoned, UnknownFile};
        match (self.check_open(), error) {
            (Err(stopped), Poisoned | Forked | UnknownFile(_)) => stopped,
            (_, pagecache::Error::ReadOnly(_)) => StoreError::ReadOnly,
            (_, pagecache::Error::OutOfRange { page, page_count, .. }) => {
                StoreError::OutOfRange { page, page_count }
            }
            (_, error) => error.into(),
        }
    }

    /// Appends a record from inside the gate, where waiting for a checkpoint would deadlock.
    #[inline(always)]
    pub(super) fn append(&self, claim: Claim<'_>, record: &[u8]) -> Result<Lsn> {
        let appended = self.log.append_claimed(claim, record);
        let lsn = appended.map_err(|error| self.poison(error.into()))?;
        self.schedule.note_growth(lsn);
        Ok(lsn)
    }

    #[inline]
    pub(super) fn wait(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        self.log.wait(lsn, durability).map_err(|error| self.log_failed(error))
    }

    #[cold]
    pub(super) fn log_failed(&self, error: crate::LogError) -> StoreError {
        match error {
            crate::LogError::Forked => StoreError::Forked,
            error if self.log.is_poisoned() => self.poison(error.into()),
            error => error.into(),
        }
    }

    pub(super) fn stats(&self) -> StoreStats {
        self.counters.read(self.log.end())
    }

    /// Makes everything that has been appended durable, and returns its end.
    pub(super) fn sync_log(&self) -> Result<Lsn> {
        let end = self.log.end();
        self.wait(end, Durability::Sync).map(|()| end)
    }
}

/// Poisons the store if it is dropped, which happens if pages are left half changed by a panic.
pub(super) struct PoisonOnUnwind<'a>(pub(super) &'a Shared);

impl PoisonOnUnwind<'_> {
    #[inline]
    pub(super) fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for PoisonOnUnwind<'_> {
    fn drop(&mut self) {
        self.0.stop("a thread panicked while changing pages");
    }
}

//! The pool and the log, and the rule that a failure of either stops both.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pagecache::{Lsn, PageVersions, Pool, Process};
use scopeguard::ScopeGuard;

use super::error::{Result, StoreError};
use super::format::Dir;
use super::settings::Settings;
use super::snapshot::Vault;
use super::stats::{Counters, StoreStats};
use crate::log::{Claim, Urgency};
use crate::{Durability, Log, LogError};

/// What a store may do. `Closed` and `Poisoned` are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Primary,
    Standby,
    ReadOnly,
    /// The last checkpoint is running.
    Closing,
    Poisoned,
    Closed,
}

pub struct Storage {
    pub pool: Pool,
    pub log: Log,
    pub dir: Dir,
    pub settings: Settings,
    pub counters: Counters,
    pub vault: Arc<Vault>,
    /// Relaxed: it changes behind the closed gate where the order matters. Poison may reach a
    /// running commit late, which is harmless, since that commit's pages and record are whole.
    mode: AtomicU8,
    process: Process,
    /// The failure that poisoned the store.
    failure: OnceLock<String>,
}

impl Storage {
    /// It starts read-only, for recovery.
    pub fn new(
        settings: Settings,
        dir: Dir,
        log: Log,
        versions: Arc<dyn PageVersions>,
    ) -> Result<Self> {
        let pool = settings.pool_options().log(Arc::new(log.clone()));
        Ok(Self {
            pool: pool.page_versions(versions).build()?,
            counters: Counters { opened_at: log.end(), ..Counters::default() },
            vault: Vault::new(&dir, &settings),
            log,
            dir,
            settings,
            mode: AtomicU8::new(Mode::ReadOnly as u8),
            process: Process::current(),
            failure: OnceLock::new(),
        })
    }

    #[inline]
    pub fn is(&self, mode: Mode) -> bool {
        self.mode.load(Ordering::Relaxed) == mode as u8
    }

    /// Moves to `mode`, but never out of a final one into an earlier one.
    pub fn set_mode(&self, mode: Mode) {
        let step = |now| (now < Mode::Poisoned as u8 || now < mode as u8).then_some(mode as u8);
        _ = self.mode.try_update(Ordering::Relaxed, Ordering::Relaxed, step);
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        let is_writable = self.is(Mode::Primary) && self.process.is_current();
        if is_writable { Ok(()) } else { Err(self.refusal()) }
    }

    /// Comes before any lock, which a thread of the parent may have held at the fork.
    pub fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(StoreError::Forked) }
    }

    #[cold]
    fn refusal(&self) -> StoreError {
        let is_closing = self.is(Mode::Closing);
        let usual = if is_closing { StoreError::Closed } else { StoreError::ReadOnly };
        self.check_open().err().unwrap_or(usual)
    }

    /// Fails if the store is closed or poisoned, which its pool or log may have found out first.
    pub fn check_open(&self) -> Result<()> {
        self.check_process()?;
        if self.is(Mode::Closed) {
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
    pub fn poison(&self, error: StoreError) -> StoreError {
        self.stop(&error.to_string());
        error
    }

    /// From now on no page is latched or written. The log holds only whole commits, so it may
    /// still make them durable.
    #[cold]
    pub fn stop(&self, cause: &str) {
        if !self.is(Mode::Closed) {
            self.failure.get_or_init(|| {
                tracing::error!(dir = %self.dir.path.display(), cause, "the store is poisoned");
                cause.to_owned()
            });
        }
        self.set_mode(Mode::Poisoned);
        self.pool.poison();
    }

    /// Puts an error of the pool in the store's terms.
    #[cold]
    pub fn explain(&self, error: pagecache::Error) -> StoreError {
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

    /// Runs `work`, and poisons the store if it panics, for it may leave pages half changed.
    #[inline]
    pub fn poison_on_panic<T>(&self, work: impl FnOnce() -> T) -> T {
        let unwinding =
            scopeguard::guard((), |()| self.stop("a thread panicked while changing pages"));
        let outcome = work();
        ScopeGuard::into_inner(unwinding);
        outcome
    }

    pub fn claim(&self, bytes: usize, urgency: Urgency) -> Result<Claim<'_>> {
        self.log.claim(bytes, urgency).map_err(|error| self.log_failed(error))
    }

    /// Never waits for a checkpoint, and so may be called inside the gate.
    #[inline(always)]
    pub fn append(&self, claim: Claim<'_>, record: &[u8]) -> Result<Lsn> {
        self.log.append_claimed(claim, record).map_err(|error| self.poison(error.into()))
    }

    #[inline]
    pub fn wait(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        self.log.wait(lsn, durability).map_err(|error| self.log_failed(error))
    }

    #[cold]
    pub fn log_failed(&self, error: LogError) -> StoreError {
        match error {
            LogError::Forked => StoreError::Forked,
            error if self.log.is_poisoned() => self.poison(error.into()),
            error => error.into(),
        }
    }

    pub fn recovery_bytes(&self) -> u64 {
        self.counters.recovery_bytes(self.log.end())
    }

    pub fn stats(&self, commits: u64) -> StoreStats {
        let (Self { counters, log, vault, .. }, syncs) = (self, self.log.syncs());
        StoreStats {
            log_bytes: log.end().get() - counters.opened_at.get(),
            image_bytes: counters.image_bytes.get(),
            checkpoints: counters.checkpoints.get(),
            records_replayed: counters.records_replayed.get(),
            pages_checked: counters.pages_checked.get(),
            recovery_bytes: self.recovery_bytes(),
            writer_pauses: counters.writer_pauses.get(),
            commits,
            conflicts: counters.conflicts.sum() as u64,
            syncs: syncs.count(),
            sync_time: syncs.total(),
            sync_time_max: syncs.longest(),
            durable_position: log.synced(),
            snapshots: vault.snapshots(),
            snapshot_memory_bytes: vault.memory_bytes(),
            snapshot_disk_bytes: vault.disk_bytes(),
        }
    }

    /// Makes everything that has been appended durable, and returns its end.
    pub fn sync_log(&self) -> Result<Lsn> {
        let end = self.log.end();
        self.wait(end, Durability::Sync).map(|()| end)
    }

    pub fn check_log_has(&self, wanted: Lsn) -> Result<()> {
        let (start, end) = (self.log.start(), self.log.end());
        if !(start..=end).contains(&wanted) {
            return Err(StoreError::LogUnavailable { wanted, start, end });
        }
        Ok(())
    }

    /// How much more log the disk has room for.
    pub fn log_bytes_left(&self) -> u64 {
        self.log.disk_limit().get().saturating_sub(self.log.end().get())
    }

    /// If `attempt` finds the disk full, runs it again with the space that the log can spare.
    pub fn with_log_space(&self, attempt: impl Fn() -> Result<()>) -> Result<()> {
        match attempt() {
            Err(error) if error.is_disk_full() && self.log.shrink().is_ok() => {
                if self.is(Mode::ReadOnly) {
                    // The reserve is of no use to a store that does not open.
                    self.log.release_reserve()?;
                }
                attempt()
            }
            outcome => outcome,
        }
    }
}

/// Repeats `latch` while every frame is latched, for work that holds no page and cannot be refused.
/// It gives up after a minute, as the calling thread may be the one that fills the pool.
pub fn insist_on_frame<G>(latch: impl Fn() -> pagecache::Result<G>) -> pagecache::Result<G> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match latch() {
            Err(pagecache::Error::PoolFull) if Instant::now() < deadline => {
                std::thread::yield_now()
            }
            outcome => return outcome,
        }
    }
}

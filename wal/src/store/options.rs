//! How a store is opened.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pagecache::PoolOptions;
use pagecache::fs::{FileSystem, OsFileSystem};

use super::error::Result;
use super::open::{Opening, Purpose};
use super::redo::Handlers;
use super::{FileKind, Progress, Redo, Standby, Store};
use crate::{Durability, LogOptions};

/// A callback that can be printed.
#[derive(Clone)]
struct OnProgress(Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for OnProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The settings of a [`Store`]. None is stored, so each open may choose its own.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// use wal::pagecache::PoolOptions;
/// use wal::{Durability, StoreOptions};
///
/// let store = StoreOptions::new()
///     .pool(PoolOptions::new().memory_bytes(64 << 20))
///     .durability(Durability::Written)
///     .checkpoint_bytes(32 << 20)
///     .open(&dir)?;
/// assert_eq!(store.pool().frames(), 8192);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct StoreOptions {
    pub(super) fs: Arc<dyn FileSystem>,
    pool: PoolOptions,
    pub(super) log: LogOptions,
    pub(super) durability: Durability,
    pub(super) handlers: Handlers,
    pub(super) checkpoint_bytes: u64,
    pub(super) checkpoint_interval: Duration,
    standby_log_bytes: u64,
    pub(super) background: bool,
    pub(super) create: bool,
    pub(super) read_only: bool,
    pub(super) checking: bool,
    on_progress: Option<OnProgress>,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl StoreOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            fs: Arc::new(OsFileSystem),
            pool: PoolOptions::new(),
            // As many as one checkpoint frees: overwriting a file is cheaper than filling a new one.
            log: LogOptions::new().spare_segments(16),
            durability: Durability::Sync,
            handlers: Handlers::default(),
            checkpoint_bytes: 256 << 20,
            checkpoint_interval: Duration::from_secs(300),
            standby_log_bytes: 4 << 30,
            background: true,
            create: true,
            read_only: false,
            checking: false,
            on_progress: None,
        }
    }

    /// The file system for pages, log and backups. The default is the operating system's.
    pub fn file_system(mut self, fs: Arc<dyn FileSystem>) -> Self {
        self.fs = fs;
        self
    }

    /// The settings of the pool. The store gives it a file system and a log.
    pub fn pool(mut self, pool: PoolOptions) -> Self {
        self.pool = pool;
        self
    }

    /// The settings of the log. Where the store has the same setting, the store's counts.
    pub fn log(mut self, log: LogOptions) -> Self {
        self.log = log;
        self
    }

    /// What reads wait for, and commits unless they say otherwise. The default is
    /// [`Durability::Sync`].
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// Registers the handler for the ops of files of `kind`. Recovery needs the handler of every
    /// kind that has ops in the log.
    pub fn redo(mut self, kind: FileKind, redo: impl Redo) -> Self {
        self.handlers.register(kind, redo);
        self
    }

    /// Starts a checkpoint after this much log, not counting page images. The default is 256 MiB.
    ///
    /// If the last one is still running by then, writers slow down. At twice as much they wait for
    /// it, for up to [`LogOptions::full_timeout`].
    pub fn checkpoint_bytes(mut self, bytes: u64) -> Self {
        self.checkpoint_bytes = bytes;
        self
    }

    /// Starts a checkpoint this long after the last, if anything has been logged. The default is
    /// five minutes, and the least a millisecond.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.checkpoint_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// The most log before the last checkpoint that [`Store::keep_log`] may hold back. The default
    /// is 4 GiB. If the log has a size limit, a quarter of that is the most.
    pub fn standby_log_bytes(mut self, bytes: u64) -> Self {
        self.standby_log_bytes = bytes;
        self
    }

    /// With `false`, the store, its pool and its log start no thread, so that a crash test does the
    /// same I/O on every run. A checkpoint that is due by size then runs at the start of the next
    /// change, and nothing happens by time: [`Durability::Buffered`] commits wait for a later sync.
    pub fn background(mut self, background: bool) -> Self {
        self.background = background;
        self
    }

    /// Whether to create a store if the directory is missing or empty. The default is `true`.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Opens the store without writing to it. Any number of readers can share one.
    ///
    /// A backup, a standby or a store that was not closed is recovered for this handle alone. Changed
    /// pages that the pool cannot hold go to memory, and past 16 MiB to the system's temporary
    /// directory if that takes them.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Logs a checksum of each page as a commit leaves it. Recovery and standbys then compare
    /// their pages with it, which exposes a [`Redo`] that is not deterministic. This is slow.
    pub fn checking(mut self, checking: bool) -> Self {
        self.checking = checking;
        self
    }

    /// Calls `report` when recovery starts, after about each megabyte of log, and when it ends.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(OnProgress(Arc::new(report)));
        self
    }

    /// Opens the store in `dir`, creating it or recovering it as needed. A backup that is opened
    /// this way becomes a store of its own.
    ///
    /// # Errors
    ///
    /// If the store is already open, is damaged or is a standby, if `dir` holds other files and no
    /// store, or on an I/O error.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Store> {
        let purpose = if self.read_only { Purpose::Read } else { Purpose::Write };
        Opening::begin(self, dir.as_ref(), purpose)?.open()
    }

    /// Opens a backup as a standby, or reopens a standby.
    ///
    /// # Errors
    ///
    /// As for [`StoreOptions::open`], or if `dir` holds neither.
    pub fn open_standby(&self, dir: impl AsRef<Path>) -> Result<Standby> {
        Opening::begin(self, dir.as_ref(), Purpose::Follow)?.open().map(Standby::new)
    }

    pub(super) fn report(&self, progress: Progress) {
        if let Some(OnProgress(report)) = &self.on_progress {
            report(progress);
        }
    }

    pub(super) fn log_options(&self) -> LogOptions {
        let mut options = self.log.clone();
        options.is_a_stores = true;
        let options = if self.background { options } else { options.background(false) };
        // The store waits for its own commits and reads, at each handle's durability.
        options.read_only(self.read_only).create(false).durability(Durability::Buffered)
    }

    /// For a new log that is only filled and closed.
    pub(super) fn bare_log_options(&self) -> LogOptions {
        self.log.clone().background(false).read_only(false).create(true)
    }

    pub(super) fn pool_options(&self) -> PoolOptions {
        let options = self.pool.clone().file_system(Arc::clone(&self.fs));
        if self.background && !self.read_only { options } else { options.background_writer(false) }
    }

    pub(super) fn kept_bytes_max(&self) -> u64 {
        self.standby_log_bytes.min(self.log_share())
    }

    /// A checkpoint starts after this much log of any kind, in time to keep it from filling up.
    pub(super) fn checkpoint_bytes_with_images(&self) -> u64 {
        self.log_share()
    }

    #[inline]
    pub(super) fn has_log_limit(&self) -> bool {
        self.log.bytes_max != u64::MAX
    }

    fn log_share(&self) -> u64 {
        self.log.bytes_max / 4
    }
}

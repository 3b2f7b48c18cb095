//! How a store is opened.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pagecache::fs::{FileSystem, OsFileSystem};
use pagecache::{Lsn, PoolOptions};

use super::standby::Standby;
use super::store::Store;
use crate::store::error::Result;
use crate::store::format::Dir;
use crate::store::listing::Records;
use crate::store::recovery::{self, DamagedStore, Purpose, StoreSalvage};
use crate::store::redo::{FileKind, Handlers, Redo};
use crate::store::settings::{OnProgress, Settings};
use crate::store::stats::Progress;
use crate::{Durability, LogOptions};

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
pub struct StoreOptions(Settings);

impl Default for StoreOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl StoreOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self(Settings {
            fs: Arc::new(OsFileSystem),
            pool: PoolOptions::new(),
            // As many as one checkpoint frees: overwriting a file is cheaper than filling a new one.
            log: LogOptions::new().spare_segments(32),
            durability: Durability::Sync,
            handlers: Handlers::default(),
            checkpoint_bytes: 256 << 20,
            checkpoint_interval: Duration::from_secs(300),
            standby_log_bytes: 4 << 30,
            snapshot_memory_bytes: 64 << 20,
            background: true,
            create: true,
            read_only: false,
            checking: false,
            on_progress: OnProgress(Arc::new(drop)),
        })
    }

    /// The file system for pages, log and backups. The default is the operating system's.
    pub fn file_system(mut self, fs: Arc<dyn FileSystem>) -> Self {
        self.0.fs = fs;
        self
    }

    /// The settings of the pool. The store gives it a file system and a log.
    pub fn pool(mut self, pool: PoolOptions) -> Self {
        self.0.pool = pool;
        self
    }

    /// The settings of the log. Where the store has the same setting, the store's counts.
    pub fn log(mut self, log: LogOptions) -> Self {
        self.0.log = log;
        self
    }

    /// What reads wait for, and commits unless they say otherwise. The default is
    /// [`Durability::Sync`].
    pub fn durability(mut self, durability: Durability) -> Self {
        self.0.durability = durability;
        self
    }

    /// Registers the handler for the ops of files of `kind`. Recovery needs the handler of every
    /// kind that has ops in the log.
    pub fn redo(mut self, kind: FileKind, redo: impl Redo) -> Self {
        self.0.handlers.register(kind, redo);
        self
    }

    /// Starts a checkpoint after this much log, not counting page images. The default is 256 MiB.
    ///
    /// If the last one is still running by then, writers slow down. At twice as much they wait for
    /// it, for up to [`LogOptions::full_timeout`].
    pub fn checkpoint_bytes(mut self, bytes: u64) -> Self {
        self.0.checkpoint_bytes = bytes;
        self
    }

    /// Starts a checkpoint this long after the last, if anything has been logged. The default is
    /// five minutes, and the least a millisecond.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.0.checkpoint_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// The most log before the last checkpoint that [`Store::keep_log`] may hold back. The default
    /// is 4 GiB. If the log has a size limit, a quarter of that is the most.
    pub fn standby_log_bytes(mut self, bytes: u64) -> Self {
        self.0.standby_log_bytes = bytes;
        self
    }

    /// The most memory for the old pages that snapshots and a long change keep, besides the pool.
    /// The default is 64 MiB. Further ones go to a scratch file in the store's directory, and take
    /// about 150 bytes of memory each.
    pub fn snapshot_memory_bytes(mut self, bytes: u64) -> Self {
        self.0.snapshot_memory_bytes = bytes;
        self
    }

    /// With `false`, the store, its pool and its log start no thread, so that a crash test does the
    /// same I/O on every run. A checkpoint that is due by size then runs at the start of the next
    /// change, and nothing happens by time: [`Durability::Buffered`] commits wait for a later sync.
    pub fn background(mut self, background: bool) -> Self {
        self.0.background = background;
        self
    }

    /// Whether to create a store if the directory is missing or empty. The default is `true`.
    pub fn create(mut self, create: bool) -> Self {
        self.0.create = create;
        self
    }

    /// Opens the store without writing to it. Any number of readers can share one.
    ///
    /// A backup, a standby or a store that was not closed is recovered for this handle alone. Changed
    /// pages that the pool cannot hold go to memory, and past 16 MiB to the system's temporary
    /// directory if that takes them.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.0.read_only = read_only;
        self
    }

    /// Logs a checksum of each page as a commit leaves it. Recovery and standbys then compare
    /// their pages with it, which exposes a [`Redo`] that is not deterministic. This is slow.
    pub fn checking(mut self, checking: bool) -> Self {
        self.0.checking = checking;
        self
    }

    /// Calls `report` when recovery starts, after about each megabyte of log, and when it ends.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.0.on_progress = OnProgress(Arc::new(report));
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
        let purpose = if self.0.read_only { Purpose::Read } else { Purpose::Write };
        recovery::open(&self.0, dir.as_ref(), purpose).map(Store::new)
    }

    /// Creates a store in `dir`, which must be missing or empty, for its owner alone to access.
    ///
    /// # Errors
    ///
    /// If `dir` holds any file, or on an I/O error.
    pub fn create_new(&self, dir: impl AsRef<Path>) -> Result<Store> {
        let dir = Dir::open_or_create(&*self.0.fs, dir.as_ref())?;
        dir.check_empty()?;
        dir.make_private()?;
        self.clone().create(true).open(&dir.path)
    }

    /// Opens a backup as a standby, or reopens a standby.
    ///
    /// # Errors
    ///
    /// As for [`StoreOptions::open`], or if `dir` holds neither.
    pub fn open_standby(&self, dir: impl AsRef<Path>) -> Result<Standby> {
        recovery::open(&self.0, dir.as_ref(), Purpose::Follow).map(Store::new).map(Standby::new)
    }

    /// Makes the backup or standby in `dir` a store of its own, as the original was after the last
    /// commit that ends at or before `position`. `log` has the bytes of a [`Store::ship`] from the
    /// backup's position or an earlier one, live or saved.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # use wal::{FileKind, Logging};
    /// # let copy = scratch.path().join("copy");
    /// # let store = wal::Store::open(scratch.path().join("db"))?;
    /// store.keep_log("restore", store.position())?;
    /// let start = store.backup(&copy)?;
    /// let rows = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
    /// let before_the_mistake = store.position();
    /// store.remove_file(&rows)?;
    ///
    /// let options = wal::StoreOptions::new();
    /// let restored = options.restore(&copy, store.ship(start)?, before_the_mistake)?;
    /// assert!(restored.file("rows").is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`StoreOptions::open_standby`] and [`Standby::apply_until`]. `dir` is then a standby,
    /// and can be restored again to any position that it has not passed.
    pub fn restore(&self, dir: impl AsRef<Path>, log: impl Read, position: Lsn) -> Result<Store> {
        let standby = self.open_standby(dir)?;
        standby.apply_until(log, position)?;
        standby.promote()
    }

    /// Lists the log of the store in `dir`, which need not have been closed cleanly. Changes
    /// nothing, and keeps writers out while the listing lives.
    ///
    /// # Errors
    ///
    /// If there is no store, a writer has it open, or it is damaged.
    pub fn records(&self, dir: impl AsRef<Path>) -> Result<Records> {
        Records::in_dir(&self.0, dir.as_ref())
    }

    /// Repairs the store in `dir` in place, so that it opens again: ends the log before its first
    /// damage since the last checkpoint, refills short files, recovers, reads every page, and
    /// closes the store.
    ///
    /// This gives up what follows the damage, so copy the directory first. The result is a primary
    /// whose standbys need new backups. Unless the report [is whole](StoreSalvage::is_whole), check
    /// the structures in it.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let dir = scratch.path().join("db");
    /// # wal::Store::open(&dir)?.close()?;
    /// let report = wal::StoreOptions::new().salvage(&dir)?;
    /// if !report.is_whole() {
    ///     println!("kept the commits up to {}; unreadable: {:?}", report.end, report.damaged_pages);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the store is open, both copies of its control file are lost, its log is another store's,
    /// or on an I/O error. After an interruption the store opens only once a salvage has finished.
    pub fn salvage(&self, dir: impl AsRef<Path>) -> Result<StoreSalvage> {
        recovery::salvage(&self.0, dir.as_ref())
    }

    /// Locks what is left of the store in `dir`, and reads none of it yet.
    ///
    /// # Errors
    ///
    /// If `dir` has no trace of a store, a writer has it open, or on an I/O error.
    pub fn open_damaged(&self, dir: impl AsRef<Path>) -> Result<DamagedStore> {
        DamagedStore::lock(&*self.0.fs, dir.as_ref())
    }
}

impl Store {
    /// Opens the store in `dir` with the default options, creating it if needed.
    ///
    /// # Errors
    ///
    /// As for [`StoreOptions::open`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        StoreOptions::new().open(dir)
    }
}

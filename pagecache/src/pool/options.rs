//! How a pool is set up.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::core::{Cache, Core, Disk, Files, Replacement};
use super::handle::Pool;
use super::resize::{FRAMES_MAX, frames_in};
use crate::fs::{Caching, FileSystem, OsFileSystem};
use crate::table::ShardedTable;
use crate::{Error, LogFlush, PageTable, PageVersions, Result, TableSize, Worker};

type MakeTable = dyn Fn(TableSize) -> io::Result<Box<dyn PageTable>> + Send + Sync;

/// Builds a [`Pool`].
///
/// ```
/// use pagecache::{Error, PoolOptions};
///
/// let pool = PoolOptions::new().memory_bytes(8 << 20).memory_bytes_max(64 << 20).build()?;
/// pool.resize(32 << 20)?;
/// assert_eq!(pool.frames(), 4096);
/// assert!(matches!(pool.resize(1 << 30), Err(Error::Size { .. })));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PoolOptions {
    memory_bytes: usize,
    memory_bytes_max: usize,
    file_system: Arc<dyn FileSystem>,
    log: Option<Arc<dyn LogFlush>>,
    versions: Option<Arc<dyn PageVersions>>,
    caching: Caching,
    background_writer: bool,
    lookup_cache: bool,
    frame_wait: Duration,
    page_table: Arc<MakeTable>,
}

impl PoolOptions {
    /// A pool of 128 MiB over the operating system's files, with a background writer and no log.
    pub fn new() -> Self {
        Self {
            memory_bytes: 128 << 20,
            memory_bytes_max: 0,
            file_system: Arc::new(OsFileSystem),
            log: None,
            versions: None,
            caching: Caching::Cached,
            background_writer: true,
            lookup_cache: true,
            frame_wait: Duration::from_secs(1),
            page_table: Arc::new(|size| Ok(Box::new(ShardedTable::new(size)))),
        }
    }

    /// The memory for pages, rounded down to whole pages, of which there must be at least one. It
    /// is committed as the pool fills. Bookkeeping adds about 2%.
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.memory_bytes = bytes;
        self
    }

    /// The most that [`Pool::resize`] may grow the pool to; by default, its first size. This
    /// reserves addresses, not memory.
    pub fn memory_bytes_max(mut self, bytes: usize) -> Self {
        self.memory_bytes_max = bytes;
        self
    }

    /// Where files are opened.
    pub fn file_system(mut self, file_system: Arc<dyn FileSystem>) -> Self {
        self.file_system = file_system;
        self
    }

    /// The log that is flushed up to a page's position before that page is written.
    pub fn log(mut self, log: Arc<dyn LogFlush>) -> Self {
        self.log = Some(log);
        self
    }

    /// Where the version of each written page is noted, and checked when it is read.
    pub fn page_versions(mut self, versions: Arc<dyn PageVersions>) -> Self {
        self.versions = Some(versions);
        self
    }

    /// Whether reads and writes go around the operating system's cache. Off by default.
    pub fn direct_io(mut self, direct: bool) -> Self {
        self.caching = if direct { Caching::Direct } else { Caching::Cached };
        self
    }

    /// Whether a thread writes dirty pages shortly before they are due for eviction. On by
    /// default. It runs only while dirty pages are being evicted.
    pub fn background_writer(mut self, enabled: bool) -> Self {
        self.background_writer = enabled;
        self
    }

    /// How long a miss waits while every frame is latched, before it fails with
    /// [`Error::PoolFull`]. One second by default.
    pub fn frame_wait(mut self, wait: Duration) -> Self {
        self.frame_wait = wait;
        self
    }

    /// Builds the map from pages to frames, in place of the default one, whose lookups take a lock.
    pub fn page_table(
        mut self,
        make: impl Fn(TableSize) -> io::Result<Box<dyn PageTable>> + Send + Sync + 'static,
    ) -> Self {
        self.page_table = Arc::new(make);
        self
    }

    /// Whether a direct-mapped cache answers most hits before the page table is asked. On by
    /// default; turn it off to measure or test a table.
    pub fn lookup_cache(mut self, enabled: bool) -> Self {
        self.lookup_cache = enabled;
        self
    }

    /// Builds an empty pool.
    ///
    /// # Errors
    ///
    /// [`Error::Size`] or [`Error::Resources`].
    pub fn build(&self) -> Result<Pool> {
        let frames = frames_in(self.memory_bytes, FRAMES_MAX)?;
        let frames_max = frames_in(self.memory_bytes_max.max(self.memory_bytes), FRAMES_MAX)?;
        self.core(TableSize::new(frames, frames_max)).map(Pool::new).map_err(Error::Resources)
    }

    fn core(&self, size: TableSize) -> io::Result<Core> {
        let files = Files::new(self.file_system.clone(), self.caching);
        let writer = self.background_writer.then(|| Worker::new("pagecache-writer"));
        Ok(Core {
            cache: Cache::new(size, (self.page_table)(size)?, self.lookup_cache, self.caching)?,
            disk: Disk::new(files, self.log.clone(), self.versions.clone()),
            replacement: Replacement::new(size, self.frame_wait, writer)?,
            resizing: Default::default(),
        })
    }
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for PoolOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolOptions")
            .field("memory_bytes", &self.memory_bytes)
            .field("memory_bytes_max", &self.memory_bytes_max)
            .field("caching", &self.caching)
            .field("background_writer", &self.background_writer)
            .field("lookup_cache", &self.lookup_cache)
            .field("frame_wait", &self.frame_wait)
            .finish_non_exhaustive()
    }
}

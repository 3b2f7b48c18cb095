//! The buffer pool. Each submodule adds one job to [`Pool`] and to the `Core` behind it.

mod access;
mod evict;
mod files;
mod guard;
mod hints;
mod load;
mod options;
mod queue;
mod resize;
mod scan;
mod stats;
mod write_back;
mod writer;

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam::utils::CachePadded;

pub use access::Located;
pub use guard::{ReadGuard, WriteGuard};
pub use options::PoolOptions;
pub use scan::Scan;
pub use stats::Stats;

use crate::frame::Frames;
use crate::{Error, PageTable, PageVersions, Process, Result, TableSize, Worker};

/// A cache of the pages of many files, shared by many threads. Clones are handles to one pool.
///
/// When the last handle is dropped, a pool without a log flushes as best it can; call
/// [`Pool::flush`] first to learn of an error. A pool with a log leaves its dirty pages to recovery.
///
/// [`PoolOptions`] builds one.
///
/// ```
/// use pagecache::fs::Access;
/// use pagecache::{FileId, PageId, PageNo, PoolOptions};
///
/// let dir = tempfile::tempdir()?;
/// let (pool, file) = (PoolOptions::new().memory_bytes(1 << 20).build()?, FileId::new(1));
/// pool.open_file(file, dir.path().join("orders"), Access::Create)?;
/// pool.extend(file, 1)?;
///
/// let page = PageId::new(file, PageNo::new(0));
/// let mut latched = pool.write(page)?;
/// latched.body_mut()[0] = 7;
/// assert!(pool.try_read(page)?.is_none()); // `read` would wait for the latch
/// drop(latched);
/// assert_eq!(pool.read(page)?[0], 7);
///
/// pool.flush()?;
/// assert_eq!(pool.stats().dirty_pages, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Pool {
    core: Arc<Core>,
    _owner: Arc<Owner>,
}

static_assertions::assert_impl_all!(Pool: Send, Sync);

/// A hit reads only the first four fields, which are kept apart from all that a miss writes.
#[repr(C, align(128))]
struct Core {
    hints: hints::Hints,
    frames: Frames,
    /// The number of `process` until the pool is poisoned, so that one comparison tells both.
    running_in: AtomicU32,
    table: Box<dyn PageTable>,
    process: Process,
    size: resize::Size,
    frame_wait: Duration,
    poison_cause: OnceLock<String>,
    counters: stats::Counters,
    files: CachePadded<files::Files>,
    replacement: evict::Replacement,
    write_back: write_back::WriteBack,
    versions: Option<Arc<dyn PageVersions>>,
    writer: Option<Worker>,
}

/// Shuts the pool down when its last handle goes. The background writer holds only the core.
struct Owner(Arc<Core>);

impl Pool {
    fn new(options: &PoolOptions) -> Result<Self> {
        let frames = resize::frames_in(options.memory_bytes, resize::FRAMES_MAX)?;
        let bytes_max = options.memory_bytes_max.max(options.memory_bytes);
        let frames_max = resize::frames_in(bytes_max, resize::FRAMES_MAX)?;
        let core = Arc::new(Core {
            frames: Frames::new(frames_max, options.caching).map_err(Error::Resources)?,
            table: (options.page_table)(TableSize::new(frames, frames_max))
                .map_err(Error::Resources)?,
            hints: hints::Hints::new(options.lookup_cache, frames, frames_max)
                .map_err(Error::Resources)?,
            running_in: Process::current().0.into(),
            process: Process::current(),
            size: resize::Size::new(frames),
            frame_wait: options.frame_wait,
            poison_cause: OnceLock::new(),
            counters: stats::Counters::new(),
            files: files::Files::new(options.file_system.clone(), options.caching).into(),
            replacement: evict::Replacement::new(frames, frames_max).map_err(Error::Resources)?,
            write_back: write_back::WriteBack::new(options.log.clone()),
            versions: options.versions.clone(),
            writer: options.background_writer.then(|| Worker::new("pagecache-writer")),
        });
        writer::start(&core);
        Ok(Self { core: core.clone(), _owner: Arc::new(Owner(core)) })
    }

    /// Stops the pool for good: no further write starts, and every request for a latch fails with
    /// [`Error::Poisoned`]. A failed write or sync does the same, as does a panic in mid-change.
    pub fn poison(&self) {
        self.core.poison("its owner stopped it");
    }

    /// Stops the pool like [`Pool::poison`], waits for the I/O that is under way, and closes the
    /// files, so that they can be opened again while handles of this pool live on. It writes
    /// nothing: [flush](Pool::flush) first.
    pub fn close(&self) {
        if self.core.process.is_current() {
            self.core.poison_cause.get_or_init(|| "it was closed".into());
            self.poison();
            self.core.writer.iter().for_each(Worker::stop);
            self.core.files.close();
        }
    }

    /// Whether the pool has stopped.
    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.core.is_poisoned()
    }

    /// Why the pool has stopped, if it has.
    pub fn poison_cause(&self) -> Option<&str> {
        self.core.poison_cause.get().map(String::as_str)
    }
}

impl Core {
    #[cold]
    fn poison(&self, cause: impl fmt::Display) {
        self.poison_cause.get_or_init(|| {
            tracing::warn!(%cause, "the buffer pool has stopped");
            cause.to_string()
        });
        // Release publishes the cause. The flag itself is ordered by what the poisoner lets go of
        // next: a latch, a write in progress or the flush lock.
        self.running_in.store(u32::MAX, Ordering::Release);
    }

    /// Poisons the pool because of `error`, and hands it back.
    fn fail(&self, error: Error) -> Error {
        self.poison(&error);
        error
    }

    #[inline(always)]
    fn is_poisoned(&self) -> bool {
        !Process(self.running_in.load(Ordering::Acquire)).is_current()
    }

    fn check_poison(&self) -> Result<()> {
        self.check_process()?;
        if self.is_poisoned() { Err(Error::Poisoned) } else { Ok(()) }
    }

    /// Comes before any lock, which a thread of the parent may have held at the fork.
    fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(Error::Forked) }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Self(core) = self;
        if !core.process.is_current() {
            // The threads and the dirty pages are the parent's.
            return std::mem::forget(Arc::clone(core));
        }
        core.writer.iter().for_each(Worker::join);
        if !core.write_back.has_log() {
            // Only a leaked guard can be in the way.
            if let Err(error) = core.flush(write_back::IfBusy::Skip) {
                tracing::warn!(%error, "a pool was dropped with changes that it could not write");
            }
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("frames", &self.frames())
            .field("poison_cause", &self.poison_cause())
            .finish_non_exhaustive()
    }
}

//! The handle to a pool: starting, flushing and stopping it.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use super::core::{Core, IfBusy};
#[cfg(doc)]
use crate::Error;
use crate::{Result, Worker};

/// A cache of the pages of many files, shared by many threads. Clones are handles to one pool.
///
/// When the last handle is dropped, a pool without a log flushes as best it can; call
/// [`Pool::flush`] first to learn of an error. A pool with a log leaves its dirty pages to recovery.
///
/// [`PoolOptions`](crate::PoolOptions) builds one.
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
    pub(super) core: Arc<Core>,
    _owner: Arc<Owner>,
}

static_assertions::assert_impl_all!(Pool: Send, Sync);

/// Shuts the pool down when its last handle goes. The background writer holds only the core.
struct Owner(Arc<Core>);

impl Pool {
    pub(super) fn new(core: Core) -> Self {
        let core = Arc::new(core);
        if let Some(writer) = &core.replacement.writer {
            let core = Arc::clone(&core);
            writer.start(move || {
                write_in_background(&core);
                None
            });
        }
        Self { core: core.clone(), _owner: Arc::new(Owner(core)) }
    }

    /// The number of pages that the pool can hold.
    pub fn frames(&self) -> usize {
        self.core.cache.size()
    }

    /// Makes every change durable that was made before the call: writes the dirty pages in file
    /// order, joining neighbours, and then syncs the files.
    ///
    /// It waits for the latch of each dirty page, and for truncations under way, so the caller
    /// must hold no latch.
    ///
    /// # Errors
    ///
    /// [`Error::Log`], and a write that finds the disk full, leave pages dirty. Any other
    /// [`Error::Io`] poisons the pool, because the system may have dropped the data that it failed
    /// to write. From a pool that has stopped, [`Error::Poisoned`].
    pub fn flush(&self) -> Result<()> {
        self.core.disk.flush(&self.core.cache, IfBusy::Wait)
    }

    /// Stops the pool for good: no further write starts, and every request for a latch fails with
    /// [`Error::Poisoned`]. A failed write or sync does the same, as does a panic in mid-change.
    pub fn poison(&self) {
        self.core.cache.poison.set("its owner stopped it");
    }

    /// Stops the pool like [`Pool::poison`], waits for the I/O that is under way, and closes the
    /// files, so that they can be opened again while handles of this pool live on. It writes
    /// nothing: [flush](Pool::flush) first.
    pub fn close(&self) {
        if !self.core.cache.poison.is_forked() {
            self.core.cache.poison.close();
            self.core.replacement.writer.iter().for_each(Worker::stop);
            self.core.disk.files.close();
        }
    }

    /// Whether the pool has stopped.
    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.core.cache.poison.is_set()
    }

    /// Why the pool has stopped, if it has.
    pub fn poison_cause(&self) -> Option<&str> {
        self.core.cache.poison.cause()
    }
}

fn write_in_background(Core { cache, disk, replacement, .. }: &Core) {
    match panic::catch_unwind(AssertUnwindSafe(|| replacement.clean(cache, disk))) {
        Ok(Ok(())) => {}
        // Unless the pool is poisoned the pages stay dirty, and whoever needs them written gets the
        // error.
        Ok(Err(error)) => tracing::debug!(%error, "the background writer could not write"),
        Err(_) => cache.poison.set("the background writer panicked"),
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Self(core) = self;
        if core.cache.poison.is_forked() {
            // The threads and the dirty pages are the parent's.
            return std::mem::forget(Arc::clone(core));
        }
        core.replacement.writer.iter().for_each(Worker::join);
        if !core.disk.has_log() {
            // Only a leaked guard can be in the way.
            if let Err(error) = core.disk.flush(&core.cache, IfBusy::Skip) {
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

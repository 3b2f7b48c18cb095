//! The handle to an open store.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use pagecache::Lsn;

use super::owner::Owner;
use super::pool::StorePool;
use crate::store::checkpoint::start_worker;
use crate::store::commit::{FrameQuota, check_holds_no_latch, check_outside_callback};
use crate::store::error::Result;
use crate::store::listing::Records;
use crate::store::parts::Parts;
use crate::store::redo::FileKind;
use crate::store::replication::{self, LogStream};
use crate::store::stats::StoreStats;
use crate::store::storage::{Mode, Storage};
use crate::{DroppedTail, Durability};

/// Images of this many pages leave a quarter of the largest record for the ops.
const CHANGE_PAGES_MAX: usize = 6144;

/// Files of pages that change atomically, and survive crashes.
///
/// Clones share the store. It closes when the last of them and of its [`StoreFile`](crate::StoreFile)s is dropped,
/// but only [`Store::close`] can report an error.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// use wal::{FileKind, Logging, Store};
///
/// let store = Store::open(&dir)?;
/// store.create_file("rows", FileKind::PLAIN, Logging::Logged)?.grow_to(8)?;
/// store.close()?;
///
/// let rows = Store::open(&dir)?.file("rows").expect("it was created above");
/// assert_eq!(rows.page_count(), 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store {
    pub(super) parts: Arc<Parts>,
    /// That of `parts`, one load nearer to each read.
    pub(super) storage: Arc<Storage>,
    _owner: Option<Arc<Owner>>,
    durability: Durability,
}

impl Store {
    pub(super) fn new(parts: Parts) -> Self {
        let (durability, parts) = (parts.storage.settings.durability, Arc::new(parts));
        if parts.storage.settings.has_threads() {
            start_worker(&parts.storage, &parts.checkpointer);
        }
        let (storage, owner) = (Arc::clone(&parts.storage), Arc::new(Owner(Arc::clone(&parts))));
        Self { parts, storage, _owner: Some(owner), durability }
    }

    pub(super) fn unowned(&self) -> Self {
        Self { _owner: None, ..self.clone() }
    }

    /// Whether the store may start threads, and so the structures in it; see
    /// [`StoreOptions::background`](crate::StoreOptions::background).
    pub fn has_background(&self) -> bool {
        self.storage.settings.has_threads()
    }

    /// Whether the store was opened with a [`Redo`](crate::Redo) for files of this kind.
    pub fn has_redo(&self, kind: FileKind) -> bool {
        self.storage.settings.handlers.get(kind).is_some()
    }

    /// For a structure that is about to wait for a raw latch, or for a lock of its own.
    ///
    /// # Errors
    ///
    /// `WouldDeadlock` inside a callback of [`Change::lend`](crate::Change::lend) on this store.
    #[inline]
    pub fn check_outside_callback(&self) -> Result<()> {
        check_outside_callback(&self.storage)
    }

    /// Fails if the store is closed or poisoned, or if this is a forked child of its process.
    pub fn check_open(&self) -> Result<()> {
        self.storage.check_open()
    }

    /// A file without a name on the store's disk, for data that need not outlive the process.
    ///
    /// # Errors
    ///
    /// Those of the file system.
    pub fn scratch_file(&self) -> std::io::Result<Box<dyn pagecache::fs::File>> {
        self.storage.dir.fs.scratch("".as_ref())
    }

    /// The most pages that [`Change::reserve`](crate::Change::reserve) grants: half the pool, and at most 6,144.
    pub fn change_pages_max(&self) -> usize {
        FrameQuota::limit(&self.storage).min(CHANGE_PAGES_MAX)
    }

    /// What this handle's commits and reads wait for.
    #[inline]
    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// Another handle to the store, whose commits and reads wait for `durability`.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { durability, ..self.clone() }
    }

    /// The position that covers every commit so far.
    pub fn position(&self) -> Lsn {
        self.storage.log.end()
    }

    /// Returns once the commit at `lsn`, and all before it, have reached `durability`.
    ///
    /// # Errors
    ///
    /// If `lsn` is past the end of the log, or the log fails, which poisons the store.
    pub fn wait(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        self.storage.wait(lsn, durability)
    }

    /// A failure has poisoned the store, which tells its next caller.
    #[inline]
    pub(super) fn wait_quietly(&self, lsn: Lsn, durability: Durability) {
        if durability != Durability::Buffered {
            _ = self.wait(lsn, durability);
        }
    }

    /// Like [`Store::wait`], as a future that needs no particular runtime. It does not keep the store
    /// open.
    ///
    /// Its waker runs on whichever thread syncs the log, perhaps in a checkpoint, and must not call
    /// the store. It may drop the last handle, and the store then closes on a thread of its own.
    ///
    /// # Errors
    ///
    /// As for [`Store::wait`].
    pub fn wait_async(
        &self,
        lsn: Lsn,
        durability: Durability,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        // Weak, for a waker may drop the future on a thread that dropping the pool would join.
        let (storage, commit) =
            (Arc::downgrade(&self.storage), self.storage.log.wait_async(lsn, durability));
        async move {
            commit.await.map_err(|error| match storage.upgrade() {
                Some(storage) => storage.log_failed(error),
                None => error.into(),
            })
        }
    }

    /// Writes every changed page and trims the log, while other threads go on committing. The
    /// caller must hold no latch.
    ///
    /// # Errors
    ///
    /// If the store is not writable, or on an I/O error. A failed write or sync poisons it.
    /// `WouldDeadlock` if a change of this thread holds pages.
    pub fn checkpoint(&self) -> Result<()> {
        check_holds_no_latch(&self.storage)?;
        self.parts.checkpointer.checkpoint()
    }

    /// Checkpoints, and then [shrinks](crate::Log::shrink) the log. No byte of an earlier commit is
    /// left in its files, unless a standby or a running backup still needs it.
    ///
    /// # Errors
    ///
    /// As for [`Store::checkpoint`].
    pub fn shrink_log(&self) -> Result<()> {
        self.checkpoint()?;
        self.storage.log.shrink().map_err(|error| self.storage.log_failed(error))
    }

    /// What the open dropped of the log's torn tail, if it found one.
    pub fn dropped_tail(&self) -> Option<&DroppedTail> {
        self.storage.log.dropped_tail()
    }

    /// Lists the log that the store still keeps. A checkpoint may trim it under the listing.
    ///
    /// # Errors
    ///
    /// If the store is closed or poisoned, or the log fails.
    pub fn records(&self) -> Result<Records> {
        let storage = &*self.storage;
        storage.check_process()?;
        let control = self.parts.control.lock();
        storage.check_open()?;
        storage.sync_log()?;
        let log = storage.log.with_durability(self.durability);
        Records::new(&log, &control.saved().checkpoint.files, &storage.settings.handlers)
    }

    /// Copies the store to `dest`, a missing or empty directory, while other threads go on.
    ///
    /// The copy is durable, open to its owner alone, verified page by page, and holds every commit
    /// up to the returned position, which covers all that finished before the call. Open it with
    /// [`StoreOptions::open`](crate::StoreOptions::open) to restore it, or with
    /// [`StoreOptions::open_standby`](crate::StoreOptions::open_standby). Unlogged files are empty
    /// in it.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let dir = scratch.path().join("db");
    /// # use wal::{FileKind, Logging};
    /// # let store = wal::Store::open(&dir)?;
    /// # let file = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
    /// # let copy = scratch.path().join("copy");
    /// store.backup(&copy)?;
    /// let restored = wal::Store::open(&copy)?;
    /// assert!(restored.file("rows").is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `dest` holds files, the store is damaged, or on an I/O error. What is left in `dest`
    /// should then be deleted.
    pub fn backup(&self, dest: impl AsRef<Path>) -> Result<Lsn> {
        replication::backup(&self.parts, dest.as_ref())
    }

    /// The log from `from` on, as bytes for [`Standby::apply`](crate::Standby::apply).
    ///
    /// The stream holds every commit so far, which this call makes durable, and then ends, unless
    /// it is told to [`follow`](LogStream::follow). It does not keep the log from being trimmed:
    /// see [`Store::keep_log`].
    ///
    /// # Errors
    ///
    /// If the log does not hold `from`, or the store is a standby, closed or poisoned.
    pub fn ship(&self, from: Lsn) -> Result<LogStream> {
        LogStream::new(&self.storage, &self.parts.control, from)
    }

    /// Keeps the log from `from` on for the standby called `name`, across restarts and up to
    /// [`StoreOptions::standby_log_bytes`](crate::StoreOptions::standby_log_bytes).
    ///
    /// Call it with [`Store::position`] before the standby's backup, and now and then with
    /// [`Standby::position`](crate::Standby::position). Moving on to such a position seldom costs
    /// a sync.
    ///
    /// # Errors
    ///
    /// If the log does not hold `from`, the name is not 1 to 255 bytes long, 1,024 names are in
    /// use, the store is not writable, or on an I/O error.
    pub fn keep_log(&self, name: &str, from: Lsn) -> Result<()> {
        self.parts.checkpointer.retention.keep_for_standby(name, from)
    }

    /// Stops keeping log for `name`, and says whether any was kept.
    ///
    /// # Errors
    ///
    /// If the store is not writable, or on an I/O error.
    pub fn release_log(&self, name: &str) -> Result<bool> {
        self.parts.checkpointer.retention.release_standby(name)
    }

    /// The position kept for each standby, or `None` for one that has fallen past the limit.
    pub fn kept_log(&self) -> BTreeMap<String, Option<Lsn>> {
        self.parts.checkpointer.retention.standbys()
    }

    /// Whether commits are possible: the store is open, sound, not read-only and not a standby.
    pub fn is_writable(&self) -> bool {
        self.storage.check_open().is_ok() && self.storage.is(Mode::Primary)
    }

    /// The pool, for its counters, its size and read-ahead.
    #[inline]
    pub fn pool(&self) -> StorePool<'_> {
        StorePool(&self.storage.pool)
    }

    /// What the store has done since it was opened.
    pub fn stats(&self) -> StoreStats {
        self.storage.stats(self.parts.admission.exclusion.commits())
    }

    /// Adds one to [`StoreStats::conflicts`], for a structure whose transaction has lost a race.
    pub fn count_conflict(&self) {
        self.storage.counters.conflicts.add(1);
    }

    /// Writes everything, marks the store as cleanly closed, and releases the directory. All its
    /// handles fail from then on, and closing again does nothing. A long change that is open is
    /// rolled back. The caller must hold no latch.
    ///
    /// # Errors
    ///
    /// If the store is poisoned, or on an I/O error. The directory is released all the same, and
    /// the next open recovers. `WouldDeadlock` if a change of this thread holds pages,
    /// which leaves the store open.
    pub fn close(&self) -> Result<()> {
        check_holds_no_latch(&self.storage)?;
        self.parts.close()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("dir", &self.storage.dir.path)
            .field("durability", &self.durability)
            .finish_non_exhaustive()
    }
}

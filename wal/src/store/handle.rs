//! The handle to an open store.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use pagecache::Lsn;

use super::catalog::FileState;
use super::commit::admission;
use super::error::{Result, StoreError};
use super::owner::Owner;
use super::shared::{Mode, Shared};
use super::{Change, FileKind, Logging, StoreFile, StoreOptions, StorePool, StoreStats};
use crate::{DroppedTail, Durability};

/// Images of this many pages leave a quarter of the largest record for the ops.
const CHANGE_PAGES_MAX: usize = 6144;

/// Files of pages that change atomically, and survive crashes.
///
/// Clones share the store. It closes when the last of them and of its [`StoreFile`]s is dropped,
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
    pub(super) shared: Arc<Shared>,
    owner: Arc<Owner>,
    durability: Durability,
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

    pub(super) fn new(shared: Shared) -> Self {
        let shared = Arc::new(shared);
        let owner = Arc::new(Owner::new(&shared));
        Self { durability: shared.options.durability, shared, owner }
    }

    /// Creates a file without pages, at the handle's durability. `name` is any 1 to 255 bytes of
    /// text; it never becomes a path.
    ///
    /// # Errors
    ///
    /// If the name is taken or invalid, `kind` has no handler, the store has 16,384 files or is
    /// not writable, or on an I/O error.
    pub fn create_file(&self, name: &str, kind: FileKind, logging: Logging) -> Result<StoreFile> {
        let created = self.shared.create_file(name, kind, logging);
        if let Err(StoreError::FileExists { .. }) = created {
            self.wait(self.position(), self.durability)?;
        }
        let (state, lsn) = created?;
        self.wait(lsn, self.durability)?;
        Ok(self.handle_to(&state))
    }

    /// The file with this name. Waits until the answer is as durable as the handle asks.
    pub fn file(&self, name: &str) -> Option<StoreFile> {
        let catalog = self.shared.catalog.read();
        let (state, removed) = (catalog.named(name).cloned(), catalog.last_removed());
        drop(catalog);
        self.durable_files(state, removed).next()
    }

    /// All the files, oldest first. Waits as [`Store::file`] does.
    pub fn files(&self) -> Vec<StoreFile> {
        let catalog = self.shared.catalog.read();
        let (states, removed) = (Vec::from_iter(catalog.files().cloned()), catalog.last_removed());
        drop(catalog);
        self.durable_files(states, removed).collect()
    }

    /// Leaves out files whose creation the log has failed to make durable.
    fn durable_files(
        &self,
        states: impl IntoIterator<Item = Arc<FileState>>,
        last_removed: Lsn,
    ) -> impl Iterator<Item = StoreFile> {
        // A failure has poisoned the store, which tells its next caller.
        _ = self.wait(last_removed, self.durability);
        let is_durable =
            |state: &Arc<FileState>| self.wait(state.created_at, self.durability).is_ok();
        states.into_iter().filter(is_durable).map(|state| self.handle_to(&state))
    }

    /// Whether the store was opened with a [`Redo`](super::Redo) for files of this kind.
    pub fn has_redo(&self, kind: FileKind) -> bool {
        self.shared.options.handlers.get(kind).is_some()
    }

    /// For a structure that is about to wait for a raw latch, or for a lock of its own.
    ///
    /// # Errors
    ///
    /// [`StoreError::WouldDeadlock`] inside a callback of [`Change::lend`] on this store.
    #[inline]
    pub fn check_outside_callback(&self) -> Result<()> {
        admission::check_outside_callback(&self.shared)
    }

    fn handle_to(&self, state: &Arc<FileState>) -> StoreFile {
        StoreFile { store: self.clone(), state: Arc::clone(state) }
    }

    /// Removes a file durably. Waits for the latches on its pages, so the caller must hold none.
    /// Its handles fail from then on.
    ///
    /// # Errors
    ///
    /// If the file is another store's or is gone already, the store is not writable, or the log
    /// fails.
    pub fn remove_file(&self, file: &StoreFile) -> Result<()> {
        if !file.belongs_to(self) {
            return Err(StoreError::ForeignFile);
        }
        self.check_outside_callback()?;
        self.shared.remove_file(&file.state)
    }

    /// A file without a name on the store's disk, for data that need not outlive the process.
    ///
    /// # Errors
    ///
    /// Those of the file system.
    pub fn scratch_file(&self) -> std::io::Result<Box<dyn pagecache::fs::File>> {
        self.shared.dir.fs.scratch("".as_ref())
    }

    /// Begins a change.
    #[inline]
    pub fn change(&self) -> Change<'_> {
        Change::new(self)
    }

    /// The most pages that [`Change::reserve`] grants: half the pool, and at most 6,144.
    pub fn change_pages_max(&self) -> usize {
        self.reservable_frames().min(CHANGE_PAGES_MAX)
    }

    pub(super) fn reservable_frames(&self) -> usize {
        self.pool().frames() / 2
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
        self.shared.log.end()
    }

    /// Returns once the commit at `lsn`, and all before it, have reached `durability`.
    ///
    /// # Errors
    ///
    /// If `lsn` is past the end of the log, or the log fails, which poisons the store.
    pub fn wait(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        self.shared.wait(lsn, durability)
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
        let (shared, commit) =
            (Arc::downgrade(&self.shared), self.shared.log.wait_async(lsn, durability));
        async move {
            commit.await.map_err(|error| match shared.upgrade() {
                Some(shared) => shared.log_failed(error),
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
    /// [`StoreError::WouldDeadlock`] if a change of this thread holds pages.
    pub fn checkpoint(&self) -> Result<()> {
        admission::check_holds_no_latch(&self.shared)?;
        self.shared.checkpoint()
    }

    /// Checkpoints, and then [shrinks](crate::Log::shrink) the log. No byte of an earlier commit is
    /// left in its files, unless a standby or a running backup still needs it.
    ///
    /// # Errors
    ///
    /// As for [`Store::checkpoint`].
    pub fn shrink_log(&self) -> Result<()> {
        self.checkpoint()?;
        self.shared.log.shrink().map_err(|error| self.shared.log_failed(error))
    }

    /// What the open dropped of the log's torn tail, if it found one.
    pub fn dropped_tail(&self) -> Option<&DroppedTail> {
        self.shared.log.dropped_tail()
    }

    /// Keeps the log from `from` on for the standby called `name`, across restarts and up to
    /// [`StoreOptions::standby_log_bytes`].
    ///
    /// Call it with [`Store::position`] before the standby's backup, and now and then with
    /// [`Standby::position`](super::Standby::position). Moving on to such a position seldom costs
    /// a sync.
    ///
    /// # Errors
    ///
    /// If the log does not hold `from`, the name is not 1 to 255 bytes long, 1,024 names are in
    /// use, the store is not writable, or on an I/O error.
    pub fn keep_log(&self, name: &str, from: Lsn) -> Result<()> {
        self.shared.keep_log(name, from)
    }

    /// Stops keeping log for `name`, and says whether any was kept.
    ///
    /// # Errors
    ///
    /// If the store is not writable, or on an I/O error.
    pub fn release_log(&self, name: &str) -> Result<bool> {
        self.shared.release_log(name)
    }

    /// The position kept for each standby, or `None` for one that has fallen past the limit.
    pub fn kept_log(&self) -> BTreeMap<String, Option<Lsn>> {
        self.shared.kept_log()
    }

    /// Whether commits are possible: the store is open, sound, not read-only and not a standby.
    pub fn is_writable(&self) -> bool {
        self.shared.check_open().is_ok() && self.shared.mode.is(Mode::Primary)
    }

    /// The pool, for its counters, its size and read-ahead.
    #[inline]
    pub fn pool(&self) -> StorePool<'_> {
        StorePool(&self.shared.pool)
    }

    /// What the store has done since it was opened.
    pub fn stats(&self) -> StoreStats {
        self.shared.stats()
    }

    /// Writes everything, marks the store as cleanly closed, and releases the directory. All its
    /// handles fail from then on, and closing again does nothing. The caller must hold no latch.
    ///
    /// # Errors
    ///
    /// If the store is poisoned, or on an I/O error. The directory is released all the same, and
    /// the next open recovers. [`StoreError::WouldDeadlock`] if a change of this thread holds pages,
    /// which leaves the store open.
    pub fn close(&self) -> Result<()> {
        admission::check_holds_no_latch(&self.shared)?;
        self.owner.close()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("dir", &self.shared.dir.path)
            .field("durability", &self.durability)
            .finish_non_exhaustive()
    }
}

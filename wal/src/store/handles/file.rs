//! The handle to one file of a store, and the calls that give one out.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pagecache::{FileId, FrameId, Lsn, PageId, PageNo, ReadGuard};

use super::pool::Located;
use super::store::Store;
use crate::Durability;
use crate::store::error::{Result, StoreError};
use crate::store::files::FileState;
use crate::store::format::{Logging, Tally};
use crate::store::redo::FileKind;

/// A named array of pages in a [`Store`]. Like a clone of the store, it keeps the store open.
///
/// It has the durability of the handle that it came from, and answers only from commits that are
/// that durable. A call that meets a newer one waits for the log.
#[derive(Clone)]
pub struct StoreFile {
    pub(super) store: Store,
    pub(super) state: Arc<FileState>,
    name: Arc<str>,
}

impl Store {
    /// Creates a file without pages, at the handle's durability. `name` is any 1 to 255 bytes of
    /// text; it never becomes a path.
    ///
    /// # Errors
    ///
    /// If the name is taken or invalid, `kind` has no handler, the store has 16,384 files or is
    /// not writable, or on an I/O error.
    pub fn create_file(&self, name: &str, kind: FileKind, logging: Logging) -> Result<StoreFile> {
        let created = self.parts.file_ops.create(name, kind, logging);
        if let Err(StoreError::FileExists { .. }) = created {
            self.wait(self.position(), self.durability())?;
        }
        let state = created?;
        self.wait(state.created_at, self.durability())?;
        Ok(self.handle_to(&state))
    }

    /// The file with this name. Waits until the answer is as durable as the handle asks.
    pub fn file(&self, name: &str) -> Option<StoreFile> {
        self.files_where(|file| file.is_named(name)).pop()
    }

    /// All the files, oldest first. Waits as [`Store::file`] does.
    pub fn files(&self) -> Vec<StoreFile> {
        self.files_where(|_| true)
    }

    /// Leaves out files whose creation the log has failed to make durable.
    fn files_where(&self, is_wanted: impl Fn(&FileState) -> bool) -> Vec<StoreFile> {
        let Ok(()) = self.storage.check_process() else { return Vec::new() };
        let catalog = self.parts.files.catalog.read();
        let wanted = catalog.files().filter(|file| is_wanted(file)).map(|it| self.handle_to(it));
        let (mut files, last_unnamed) = (Vec::from_iter(wanted), catalog.last_unnamed());
        drop(catalog);
        self.wait_quietly(last_unnamed, self.durability());
        files.retain(|file| self.wait(file.state.created_at, self.durability()).is_ok());
        files
    }

    fn handle_to(&self, state: &Arc<FileState>) -> StoreFile {
        StoreFile { store: self.clone(), state: Arc::clone(state), name: state.name() }
    }

    /// Gives a file another name, at the handle's durability, and returns a handle that shows it.
    /// The file's other handles go on working.
    ///
    /// # Errors
    ///
    /// If the name is taken or invalid, the file is another store's or is gone, the store is not
    /// writable, or on an I/O error.
    pub fn rename_file(&self, file: &StoreFile, name: &str) -> Result<StoreFile> {
        if !file.belongs_to(self) {
            return Err(StoreError::ForeignFile);
        }
        let renamed = self.parts.file_ops.rename(&file.state, name);
        if let Ok(()) | Err(StoreError::FileExists { .. } | StoreError::FileRemoved { .. }) =
            renamed
        {
            self.wait(self.position(), self.durability())?;
        }
        renamed.map(|()| StoreFile { name: name.into(), ..self.handle_to(&file.state) })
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
        self.parts.file_ops.remove(&file.state)
    }
}

impl StoreFile {
    /// The file's id in the store's pool and log. No other file of the store ever has it.
    #[inline]
    pub fn id(&self) -> FileId {
        self.state.id
    }

    /// The name that the file had when the store gave out this handle.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kind that the file was created with.
    pub fn kind(&self) -> FileKind {
        self.state.kind
    }

    /// Whether the file's changes are logged.
    pub fn logging(&self) -> Logging {
        self.state.logging
    }

    /// Whether this is a file of `store`, or of one of its clones.
    #[inline]
    pub fn belongs_to(&self, store: &Store) -> bool {
        Arc::ptr_eq(&self.store.parts, &store.parts)
    }

    /// Another handle to the file, whose reads wait for `durability`.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { store: self.store.with_durability(durability), ..self.clone() }
    }

    /// Another handle to the file, which does not keep the store open, and fails once it is closed.
    /// It is for a structure's background work.
    #[must_use]
    pub fn unowned(&self) -> Self {
        Self { store: self.store.unowned(), ..self.clone() }
    }

    /// The handle to the store that this one came from.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Fails with [`StoreError::FileRemoved`] once the file has been removed.
    pub fn check_exists(&self) -> Result<()> {
        self.state.check_exists()
    }

    /// The number of pages; zero once the file has been removed.
    ///
    /// If the log fails, which poisons the store, it gives the last number that it found durable.
    #[inline]
    pub fn page_count(&self) -> u32 {
        let (pages, durability) = (self.state.pages(), self.store.durability());
        if durability == Durability::Buffered {
            return pages;
        }
        let last = &self.state.durable_counts[durability as usize].pages;
        if self.confirm(self.state.resized_at(), durability).is_err() {
            return last.load(Ordering::Relaxed);
        }
        if last.load(Ordering::Relaxed) != pages {
            last.store(pages, Ordering::Relaxed);
        }
        pages
    }

    /// The sum of all that commits have added to `tally`. Exact while nobody commits to it.
    ///
    /// If the log fails, which poisons the store, it gives the last sum that it found durable.
    pub fn tally(&self, tally: Tally) -> i64 {
        let (sum, durability) = (self.state.sum(tally), self.store.durability());
        if durability == Durability::Buffered || !self.state.is_logged() {
            return sum;
        }
        let last = &self.state.durable_counts[durability as usize].tallies[tally.index()];
        if self.confirm(self.store.position(), durability).is_err() {
            return last.load(Ordering::Relaxed);
        }
        last.store(sum, Ordering::Relaxed);
        sum
    }

    /// Latches a page for reading, once what it shows is as durable as the handle asks.
    ///
    /// # Errors
    ///
    /// If the page does not exist or cannot be read, the log fails, or the store is closed or
    /// poisoned.
    #[inline]
    pub fn read(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        self.store.check_outside_callback()?;
        let (guard, lsn) = self.read_latest(page)?;
        if self.is_confirmed(lsn, self.store.durability()) {
            return Ok(guard);
        }
        self.read_when_durable(guard, lsn)
    }

    /// Also gives a position that covers what the page shows.
    #[inline]
    fn read_latest(&self, page: PageNo) -> Result<(ReadGuard<'_>, Lsn)> {
        let read = self.store.storage.pool.read(PageId::new(self.id(), page));
        let guard = read.map_err(|error| self.explain(page, error))?;
        let lsn = self.state.position_of(guard.lsn());
        Ok((guard, lsn))
    }

    #[cold]
    fn read_when_durable<'a>(&'a self, guard: ReadGuard<'a>, lsn: Lsn) -> Result<ReadGuard<'a>> {
        let (page, durability) = (guard.id().page(), self.store.durability());
        if self.state.durable_end.catch_up(&self.store.storage, lsn, durability) {
            return Ok(guard);
        }
        drop(guard);
        self.confirm(lsn, durability)?;
        // Writers could keep ahead of the log for ever, so a second wait shuts them out. The log
        // needs no latch to get there.
        let (guard, lsn) = self.read_latest(page)?;
        self.confirm(lsn, durability).map(|()| guard)
    }

    /// Whether [`StoreFile::confirm`] would return at once. It is one comparison, on a cache line
    /// that commits do not write, and `false` only means that this file's readers do not know yet.
    #[inline]
    pub fn is_confirmed(&self, lsn: Lsn, durability: Durability) -> bool {
        self.state.durable_end.covers(lsn, durability)
    }

    /// Returns once the commit at `lsn` has reached `durability`.
    ///
    /// It is for a reader that latches pages by [`StoreFile::locate`] or through a `Buffered`
    /// handle: copy the answer, release the pages, and confirm the newest of their positions.
    ///
    /// # Errors
    ///
    /// If the log fails, which poisons the store.
    #[inline]
    pub fn confirm(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        if self.is_confirmed(lsn, durability) {
            return Ok(());
        }
        self.state.durable_end.wait(&self.store.storage, lsn, durability)
    }

    /// Loads those of `pages` that are not cached, with their reads in flight together. It is a hint: what
    /// cannot be read is left for the call that needs it to report.
    pub fn read_ahead(&self, pages: impl IntoIterator<Item = PageNo>) {
        _ = self.store.storage.pool.read_ahead_each(self.id(), pages);
    }

    /// Like [`Pool::write_behind`](pagecache::Pool::write_behind).
    pub fn write_behind(&self, pages: impl IntoIterator<Item = PageNo>) {
        self.store.storage.pool.write_behind(self.id(), pages);
    }

    /// Looks a page up without latching it, so that it can be prefetched first. A latch taken
    /// through the result shows every commit at once: see [`StoreFile::confirm`].
    #[inline]
    pub fn locate(&self, page: PageNo) -> Located<'_> {
        Located(self.store.storage.pool.locate(PageId::new(self.id(), page)))
    }

    /// Like [`Pool::locate_at`](pagecache::Pool::locate_at).
    #[inline]
    pub fn locate_at(&self, page: PageNo, frame: FrameId) -> Located<'_> {
        Located(self.store.storage.pool.locate_at(PageId::new(self.id(), page), frame))
    }

    /// Grows the file to at least `pages` pages, and secures their disk space. New pages read as
    /// zeros. The growth is as durable as any later commit, and a [`Change`](crate::Change) may
    /// hold latches meanwhile.
    ///
    /// # Errors
    ///
    /// If the disk is full, which changes nothing and leaves the store usable, or if the store is
    /// not writable.
    pub fn grow_to(&self, pages: u32) -> Result<()> {
        if pages <= self.state.pages() {
            return Ok(());
        }
        self.store.parts.file_ops.grow(&self.state, |_| Ok(pages)).map(drop)
    }

    /// Adds `count` pages that no other caller gets, and returns the first. They are in use at once,
    /// whereas [`Change::allocate`](crate::Change::allocate) is atomic with its commit.
    ///
    /// # Errors
    ///
    /// As for [`StoreFile::grow_to`], or past 2<sup>32</sup> - 1 pages.
    pub fn allocate(&self, count: u32) -> Result<PageNo> {
        let limit = StoreError::LimitReached { what: "pages in a file", limit: u32::MAX.into() };
        let grown = |pages: u32| pages.checked_add(count).ok_or(limit);
        self.store.parts.file_ops.grow(&self.state, grown).map(PageNo::new)
    }

    /// Cuts the file to at most `pages` pages, durably, and gives their disk space back.
    ///
    /// Waits for the latches on the pages that go, and a change that holds one fails to commit. So
    /// the caller must hold none of those, and no latch that comes after them in its latch order.
    ///
    /// # Errors
    ///
    /// [`StoreError::PagesClaimed`], if the store is not writable, or on an I/O error, which poisons it.
    pub fn truncate(&self, pages: u32) -> Result<()> {
        self.store.check_outside_callback()?;
        self.store.parts.file_ops.truncate(&self.state, pages)
    }

    /// Whether `page` was located in this file.
    #[inline]
    pub(super) fn has(&self, page: Located<'_>) -> bool {
        page.id().file() == self.id() && page.0.is_in(&self.store.storage.pool)
    }

    /// Puts a pool's failure to latch `page` in the store's terms.
    #[cold]
    pub(super) fn explain(&self, page: PageNo, error: pagecache::Error) -> StoreError {
        let Err(missing) = self.state.check_has(page) else {
            return self.store.storage.explain(error);
        };
        self.confirm(self.state.resized_at(), self.store.durability()).err().unwrap_or(missing)
    }
}

impl fmt::Debug for StoreFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreFile")
            .field("id", &self.id())
            .field("name", &self.name())
            .field("pages", &self.state.pages())
            .finish_non_exhaustive()
    }
}

//! The handle to one file of a store, and the calls that give one out.

use std::fmt;
use std::sync::Arc;

use pagecache::{FileId, PageNo};

use super::store::Store;
use crate::Durability;
use crate::store::commit::{LongId, Pass, Scope};
use crate::store::error::{Result, StoreError};
use crate::store::files::FileState;
use crate::store::format::Logging;
use crate::store::redo::FileKind;
use crate::store::snapshot::Pin;

/// A named array of pages in a [`Store`]. Like a clone of the store, it keeps the store open.
///
/// It has the durability of the handle that it came from, and answers only from commits that are
/// that durable. A call that meets a newer one waits for the log.
///
/// A [snapshot](StoreFile::snapshot) and a [`LongChange`](crate::LongChange) give out handles too, so
/// a structure that is written for one works in both.
#[derive(Clone)]
pub struct StoreFile {
    pub(super) store: Store,
    pub(super) state: Arc<FileState>,
    pub(super) name: Arc<str>,
    pub(super) view: View,
}

/// Which state of its file a handle shows.
#[derive(Clone)]
pub(super) enum View {
    /// All that has been committed.
    Present,
    /// Also the steps of this long change.
    Long(LongId),
    Past(Arc<Pin>),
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
        let (name, view) = (state.name(), View::Present);
        StoreFile { store: self.clone(), state: Arc::clone(state), name, view }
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
        if file.is_snapshot() {
            return Err(StoreError::ReadOnly);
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
        let _pass = file.pass_to_shrink()?;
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

    /// Like [`Pool::write_behind`](pagecache::Pool::write_behind).
    pub fn write_behind(&self, pages: impl IntoIterator<Item = PageNo>) {
        self.store.storage.pool.write_behind(self.id(), pages);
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
        if pages <= self.shown_pages() {
            return Ok(());
        }
        let _pass = self.pass()?;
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
        let _pass = self.pass()?;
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
        let _pass = self.pass_to_shrink()?;
        self.store.parts.file_ops.truncate(&self.state, pages)
    }

    /// Returns once no long change keeps this handle's writers waiting. It is for a structure that is
    /// about to take a lock of its own, whose holder may be such a writer.
    ///
    /// # Errors
    ///
    /// `WouldDeadlock` if the thread holds pages in a change, or has that long change open.
    pub fn wait_for_long_change(&self) -> Result<()> {
        if self.is_hidden() && self.store.is_writable() { self.pass().map(drop) } else { Ok(()) }
    }

    /// What a change through this handle may write.
    #[inline]
    pub(super) fn scope(&self) -> Scope {
        match self.view {
            View::Present => Scope::File(self.id()),
            View::Long(id) => Scope::Long(id),
            View::Past(_) => Scope::Past,
        }
    }

    pub(super) fn pass(&self) -> Result<Pass<'_>> {
        self.store.parts.admission.pass(self.scope())
    }

    /// A rollback could not count on getting the space back.
    pub(super) fn pass_to_shrink(&self) -> Result<Pass<'_>> {
        self.store.check_outside_callback()?;
        if let View::Long(_) = self.view {
            return Err(StoreError::InvalidChange { reason: "a long change cannot cut a file" });
        }
        self.pass()
    }

    pub(super) fn with_view(&self, view: View) -> Self {
        let (state, name) = (Arc::clone(&self.state), Arc::clone(&self.name));
        Self { store: self.store.clone(), state, name, view }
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

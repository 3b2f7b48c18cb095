//! The handle to one file of a store.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pagecache::{FileId, FrameId, Located, PageId, PageNo, ReadGuard};
use parking_lot::MutexGuard;

use super::catalog::FileState;
use super::error::{Result, StoreError};
use super::record::{Action, Reshape};
use super::{FileKind, QuickChange, Store};

/// How long growth waits behind a truncation that may itself be waiting for the grower's latch.
const TRUNCATION_PATIENCE: Duration = Duration::from_secs(10);
/// How often a truncation that waits for its turn looks whether another has made it needless.
const TRUNCATION_POLL: Duration = Duration::from_millis(10);

/// Whether a file's changes go through the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Logging {
    /// The file survives crashes, and reaches backups and standbys.
    #[default]
    Logged,
    /// The file's contents survive only a clean close. After a crash, in a backup and on a standby
    /// it has no pages, and its tallies are zero.
    Unlogged,
}

/// One of the four counters of a file. They change with commits and are recovered with them, yet
/// threads that add to one share no latch and no cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tally(u8);

impl Tally {
    /// The number of tallies that each file has.
    pub const COUNT: usize = 4;
    pub(super) const ALL: [Self; Self::COUNT] = [Self(0), Self(1), Self(2), Self(3)];

    /// The tally with this number.
    ///
    /// # Panics
    ///
    /// Unless `number` is below [`Tally::COUNT`].
    #[inline]
    pub const fn new(number: u8) -> Self {
        assert!((number as usize) < Self::COUNT, "a file has four tallies");
        Self(number)
    }

    #[inline]
    pub(super) const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// A named array of pages in a [`Store`]. Like a clone of the store, it keeps the store open.
#[derive(Clone)]
pub struct StoreFile {
    pub(super) store: Store,
    pub(super) state: Arc<FileState>,
}

impl StoreFile {
    /// The file's id in the store's pool and log. No other file of the store ever has it.
    #[inline]
    pub fn id(&self) -> FileId {
        self.state.id
    }

    /// The name that the file was created with.
    pub fn name(&self) -> &str {
        &self.state.name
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
        Arc::ptr_eq(&self.store.shared, &store.shared)
    }

    /// The number of pages; zero once the file has been removed.
    #[inline]
    pub fn page_count(&self) -> u32 {
        self.state.pages()
    }

    /// The sum of all that commits have added to `tally`. Exact while nobody commits to it.
    pub fn tally(&self, tally: Tally) -> i64 {
        self.state.sum(tally)
    }

    /// Latches a page for reading.
    ///
    /// # Errors
    ///
    /// If the page does not exist or cannot be read, or the store is closed or poisoned.
    #[inline]
    pub fn read(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        let read = self.store.shared.pool.read(PageId::new(self.id(), page));
        read.map_err(|error| self.explain(page, error))
    }

    /// Looks a page up without latching it, so that it can be prefetched first.
    #[inline]
    pub fn locate(&self, page: PageNo) -> Located<'_> {
        self.store.shared.pool.locate(PageId::new(self.id(), page))
    }

    /// Like [`Pool::locate_at`](pagecache::Pool::locate_at).
    #[inline]
    pub fn locate_at(&self, page: PageNo, frame: FrameId) -> Located<'_> {
        self.store.shared.pool.locate_at(PageId::new(self.id(), page), frame)
    }

    /// Begins a change that makes one edit to each of some pages of this file.
    #[inline(always)]
    pub fn quick_change(&self) -> QuickChange<'_> {
        QuickChange::new(self)
    }

    /// Grows the file to at least `pages` pages, and secures their disk space. New pages read as
    /// zeros. The growth is as durable as any later commit, and a [`Change`](super::Change) may
    /// hold latches meanwhile.
    ///
    /// # Errors
    ///
    /// If the disk is full, which changes nothing and leaves the store usable, or if the store is
    /// not writable.
    pub fn grow_to(&self, pages: u32) -> Result<()> {
        if pages <= self.page_count() {
            return Ok(());
        }
        let _resizing = self.lock_for_growth()?;
        if pages > self.page_count() { self.resize(Action::Grow { pages }) } else { Ok(()) }
    }

    /// Adds `count` pages that no other caller gets, and returns the first.
    ///
    /// # Errors
    ///
    /// As for [`StoreFile::grow_to`], or past 2<sup>32</sup> - 1 pages.
    pub fn allocate(&self, count: u32) -> Result<PageNo> {
        let _resizing = self.lock_for_growth()?;
        let first = self.page_count();
        let limit = StoreError::LimitReached { what: "pages in a file", limit: u32::MAX.into() };
        self.resize(Action::Grow { pages: first.checked_add(count).ok_or(limit)? })?;
        Ok(PageNo::new(first))
    }

    /// Cuts the file to at most `pages` pages, durably, and gives their disk space back.
    ///
    /// Waits for the latches on the pages that go, and a change that holds one fails to commit. So
    /// the caller must hold none of those, and no latch that comes after them in its latch order.
    ///
    /// # Errors
    ///
    /// If the store is not writable, or on an I/O error, which poisons it.
    pub fn truncate(&self, pages: u32) -> Result<()> {
        let _resizing = loop {
            if let Some(guard) = self.state.resizing.try_lock_for(TRUNCATION_POLL) {
                break guard;
            }
            // A deeper cut may be waiting for the caller's latch. It is durable by then, and does
            // this one's work too.
            if self.page_count() <= pages && self.state.cutting.load(Ordering::Relaxed) {
                return self.state.check_exists();
            }
        };
        self.state.check_exists()?;
        if pages < self.page_count() { self.resize(Action::Truncate { pages }) } else { Ok(()) }
    }

    fn lock_for_growth(&self) -> Result<MutexGuard<'_, ()>> {
        loop {
            if let Some(guard) = self.state.resizing.try_lock_for(TRUNCATION_PATIENCE) {
                return self.state.check_exists().map(|()| guard);
            }
            if self.state.cutting.load(Ordering::Relaxed) {
                return Err(StoreError::FileBusy { file: self.id() });
            }
        }
    }

    fn resize(&self, action: Action<'_>) -> Result<()> {
        let reshape = Reshape { file: self.id(), action };
        self.store.shared.commit_reshape(reshape, self.state.logging).map(drop)
    }

    /// Puts a pool's failure to latch `page` in the store's terms.
    #[cold]
    pub(super) fn explain(&self, page: PageNo, error: pagecache::Error) -> StoreError {
        let missing = self.state.check_has(page).err();
        missing.unwrap_or_else(|| self.store.shared.explain(error))
    }
}

impl fmt::Debug for StoreFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreFile")
            .field("id", &self.id())
            .field("name", &self.name())
            .field("pages", &self.page_count())
            .finish_non_exhaustive()
    }
}

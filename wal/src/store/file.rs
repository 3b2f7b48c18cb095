//! The handle to one file of a store.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pagecache::{FileId, FrameId, Lsn, PageId, PageNo, ReadGuard};
use parking_lot::MutexGuard;

use super::catalog::FileState;
use super::commit::admission::check_outside_callback;
use super::error::{Result, StoreError};
use super::record::{Action, Reshape};
use super::{FileKind, Located, QuickChange, Store};
use crate::Durability;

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
///
/// It has the durability of the handle that it came from, and answers only from commits that are
/// that durable. A call that meets a newer one waits for the log.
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

    /// Another handle to the file, whose reads wait for `durability`.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { store: self.store.with_durability(durability), state: Arc::clone(&self.state) }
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
        let last = &self.state.durable[durability as usize].pages;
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
        let last = &self.state.durable[durability as usize].tallies[tally.index()];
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
        check_outside_callback(&self.store.shared)?;
        let (guard, lsn) = self.read_latest(page)?;
        if self.is_confirmed(lsn, self.store.durability()) {
            return Ok(guard);
        }
        self.read_when_durable(guard, lsn)
    }

    /// Also gives a position that covers what the page shows.
    #[inline]
    fn read_latest(&self, page: PageNo) -> Result<(ReadGuard<'_>, Lsn)> {
        let read = self.store.shared.pool.read(PageId::new(self.id(), page));
        let guard = read.map_err(|error| self.explain(page, error))?;
        let lsn = self.state.position_of(guard.lsn());
        Ok((guard, lsn))
    }

    #[cold]
    fn read_when_durable<'a>(&'a self, guard: ReadGuard<'a>, lsn: Lsn) -> Result<ReadGuard<'a>> {
        let (page, durability) = (guard.id().page(), self.store.durability());
        if self.state.horizon.catch_up(&self.store.shared, lsn, durability) {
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
        self.state.horizon.covers(lsn, durability)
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
        self.state.horizon.wait(&self.store.shared, lsn, durability)
    }

    /// Looks a page up without latching it, so that it can be prefetched first. A latch taken
    /// through the result shows every commit at once: see [`StoreFile::confirm`].
    #[inline]
    pub fn locate(&self, page: PageNo) -> Located<'_> {
        Located(self.store.shared.pool.locate(PageId::new(self.id(), page)))
    }

    /// Like [`Pool::locate_at`](pagecache::Pool::locate_at).
    #[inline]
    pub fn locate_at(&self, page: PageNo, frame: FrameId) -> Located<'_> {
        Located(self.store.shared.pool.locate_at(PageId::new(self.id(), page), frame))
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
        if pages <= self.state.pages() {
            return Ok(());
        }
        let _resizing = self.lock_for_growth()?;
        if pages > self.state.pages() { self.resize(Action::Grow { pages }) } else { Ok(()) }
    }

    /// Adds `count` pages that no other caller gets, and returns the first.
    ///
    /// # Errors
    ///
    /// As for [`StoreFile::grow_to`], or past 2<sup>32</sup> - 1 pages.
    pub fn allocate(&self, count: u32) -> Result<PageNo> {
        let _resizing = self.lock_for_growth()?;
        let first = self.state.pages();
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
        check_outside_callback(&self.store.shared)?;
        let _resizing = loop {
            if let Some(guard) = self.state.resizing.try_lock_for(TRUNCATION_POLL) {
                break guard;
            }
            // A deeper cut may be waiting for the caller's latch. It is durable by then, and does
            // this one's work too.
            if self.state.pages() <= pages && self.state.cutting.load(Ordering::Relaxed) {
                return self.state.check_exists();
            }
        };
        self.state.check_exists()?;
        if pages < self.state.pages() { self.resize(Action::Truncate { pages }) } else { Ok(()) }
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
        let Err(missing) = self.state.check_has(page) else {
            return self.store.shared.explain(error);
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

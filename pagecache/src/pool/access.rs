//! Latching a page: the hit path, which is inlined into its callers.

use std::fmt;

use super::core::{Core, Event, Found, IfBusy, NOWHERE, Use};
use super::guard::{Contents, ReadGuard, WriteGuard};
use super::handle::Pool;
use crate::frame::Latch;
use crate::page::HEADER_BYTES;
use crate::{BODY_BYTES, FrameId, PageId, Result};

impl Pool {
    /// Latches a page for reading, loading it if need be.
    ///
    /// Latches are not re-entrant: a thread that asks for a page that it holds already, even for
    /// reading twice, may wait for ever. Debug builds panic after five seconds, if the guard was
    /// last used on the waiting thread. Threads that hold several pages must agree on an order.
    ///
    /// # Errors
    ///
    /// - [`UnknownFile`] or [`OutOfRange`] if there is no such page.
    /// - [`Io`] if it cannot be read, and [`Checksum`], [`Misplaced`] or [`Version`] if it fails
    ///   its checks.
    /// - [`PoolFull`] if no frame comes free, and those of [`Pool::flush`] if a dirty page must
    ///   make way.
    /// - [`Poisoned`].
    ///
    /// [`UnknownFile`]: crate::Error::UnknownFile
    /// [`OutOfRange`]: crate::Error::OutOfRange
    /// [`Io`]: crate::Error::Io
    /// [`Checksum`]: crate::Error::Checksum
    /// [`Misplaced`]: crate::Error::Misplaced
    /// [`Version`]: crate::Error::Version
    /// [`PoolFull`]: crate::Error::PoolFull
    /// [`Poisoned`]: crate::Error::Poisoned
    #[inline]
    pub fn read(&self, page: PageId) -> Result<ReadGuard<'_>> {
        self.locate(page).read()
    }

    /// Latches a page exclusively, loading it if need be.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::read`], and [`Error::ReadOnly`](crate::Error::ReadOnly).
    #[inline]
    pub fn write(&self, page: PageId) -> Result<WriteGuard<'_>> {
        self.locate(page).write()
    }

    /// Like [`Pool::read`], but returns `None` rather than wait for a latch. It does wait for the
    /// disk, and may also give up because the pool itself has latched the page for a moment.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::read`].
    #[inline]
    pub fn try_read(&self, page: PageId) -> Result<Option<ReadGuard<'_>>> {
        self.locate(page).try_read()
    }

    /// Like [`Pool::write`], but gives up as [`Pool::try_read`] does.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::write`].
    #[inline]
    pub fn try_write(&self, page: PageId) -> Result<Option<WriteGuard<'_>>> {
        self.locate(page).try_write()
    }

    /// Like [`Pool::write`] for a page that is to be replaced, and may be torn on disk: it is never
    /// read. The guard shows the cached contents if there are any, and otherwise zeros. Dropping it
    /// unchanged leaves the page as it was.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::write`] that do not come from reading the page.
    pub fn overwrite(&self, page: PageId) -> Result<WriteGuard<'_>> {
        Ok(self.replace(page, IfBusy::Wait)?.expect("a request that waits is never busy"))
    }

    /// Like [`Pool::overwrite`], but gives up as [`Pool::try_read`] does.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::overwrite`].
    pub fn try_overwrite(&self, page: PageId) -> Result<Option<WriteGuard<'_>>> {
        self.replace(page, IfBusy::Skip)
    }

    /// Reads the page after all, if `guard` is one of this pool's that shows the zeros of
    /// [`Pool::overwrite`].
    ///
    /// # Errors
    ///
    /// Those of [`Pool::read`] that come from reading the page. The guard then still shows zeros.
    pub fn fill(&self, guard: &mut WriteGuard<'_>) -> Result<()> {
        if guard.contents == Contents::Blank {
            self.core.disk.fill(&mut guard.latch)?;
            guard.contents = Contents::Consistent;
        }
        Ok(())
    }

    fn replace(&self, page: PageId, if_busy: IfBusy) -> Result<Option<WriteGuard<'_>>> {
        let located = self.locate(page);
        let found = match located.hit() {
            Some(latch) => Found::Cached(latch),
            None => self.core.find(page, located.hint, Use::Normal, if_busy)?,
        };
        Ok(match found {
            Found::Cached(latch) => {
                Some(WriteGuard::new(&self.core.cache, latch, Contents::Consistent))
            }
            Found::Absent(load) => {
                Some(WriteGuard::new(&self.core.cache, load.blank(), Contents::Blank))
            }
            Found::Busy => None,
        })
    }

    /// Looks a page up without latching it, so that the cache misses of several pages can overlap.
    #[inline]
    pub fn locate(&self, page: PageId) -> Located<'_> {
        let core = &*self.core;
        Located { core, page, hint: core.cache.locate(page) }
    }

    /// Like [`Pool::locate`] with no lookup at all, for a caller who remembers where the page was.
    /// Any `frame` is safe: a wrong one only costs time.
    #[inline]
    pub fn locate_at(&self, page: PageId, frame: FrameId) -> Located<'_> {
        Located { core: &self.core, page, hint: frame }
    }
}

/// Where a page was when [`Pool::locate`] looked. It pins nothing, and stays safe to use however
/// stale it is.
///
/// ```
/// # use pagecache::{FileId, PageId, PageNo, PoolOptions, fs::Access};
/// # let (dir, file, pool) = (tempfile::tempdir()?, FileId::new(1), PoolOptions::new().build()?);
/// # pool.open_file(file, dir.path().join("orders"), Access::Create)?;
/// # pool.extend(file, 100)?;
/// let batch = [3, 14, 15].map(|page| pool.locate(PageId::new(file, PageNo::new(page))));
/// batch.iter().for_each(|page| page.prefetch(&[0]));
/// for page in batch {
///     assert_eq!(page.read()?[0], 0);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Located<'a> {
    core: &'a Core,
    page: PageId,
    hint: FrameId,
}

impl<'a> Located<'a> {
    /// Which page this is.
    #[inline]
    pub fn id(self) -> PageId {
        self.page
    }

    /// Whether it was `pool`, or a clone of it, that looked.
    #[inline]
    pub fn is_in(self, pool: &Pool) -> bool {
        std::ptr::eq(self.core, &*pool.core)
    }

    /// The frame that the page was in, if any, for a later [`Pool::locate_at`].
    #[inline]
    pub fn frame(self) -> Option<FrameId> {
        (self.hint != NOWHERE).then_some(self.hint)
    }

    /// Starts to bring the page's latch, and the bytes of its body at `body_offsets`, into the
    /// processor's cache. It reads nothing from disk.
    #[inline]
    pub fn prefetch(self, body_offsets: &[usize]) {
        if self.hint != NOWHERE {
            // First, as the latch is taken before any byte is read.
            self.core.cache.frames.prefetch_descriptor(self.hint);
            for offset in body_offsets {
                self.core.cache.frames.prefetch_byte(self.hint, offset.wrapping_add(HEADER_BYTES));
            }
        }
    }

    /// Latches the page for reading if it is still there and nothing is in the way. It never looks
    /// the page up, waits or fails, and now and then gives `None` just for the pool's bookkeeping.
    #[inline]
    pub fn read_now(self) -> Option<ReadGuard<'a>> {
        self.hit().map(ReadGuard::new)
    }

    /// Like [`Located::read_now`], for the exclusive latch.
    #[inline]
    pub fn write_now(self) -> Option<WriteGuard<'a>> {
        self.hit().map(|latch| WriteGuard::new(&self.core.cache, latch, Contents::Consistent))
    }

    /// Copies bytes of the body straight from the file, if the page was not in the pool. That costs
    /// far less than loading it, but **nothing checks them**: they may be damaged, outdated or half
    /// written, so the caller needs a checksum of its own.
    ///
    /// `false` if the page has to be latched instead: it was in the pool, the pool uses direct I/O,
    /// or the read failed.
    ///
    /// # Panics
    ///
    /// If the bytes reach past the body.
    pub fn read_unverified(self, body_offset: usize, into: &mut [u8]) -> bool {
        assert!(into.len() <= BODY_BYTES.saturating_sub(body_offset), "the bytes lie in the body");
        let Core { cache, disk, .. } = self.core;
        let is_read = self.hint == NOWHERE
            && !cache.poison.is_set()
            && disk.files.read_piece(self.page, HEADER_BYTES + body_offset, into);
        cache.counters.add(Event::Miss, is_read.into());
        is_read
    }

    /// Loads the page for a caller who could [do without](Located::read_unverified), and says whether
    /// it did. It does while the pool has room, and else if the page was asked for a short while ago.
    pub fn load_if_worthwhile(self) -> bool {
        let Core { cache, replacement, .. } = self.core;
        replacement.is_wanted(cache, self.page) && self.read_once().is_ok()
    }

    /// [`Pool::read`] without a second lookup.
    #[inline]
    pub fn read(self) -> Result<ReadGuard<'a>> {
        self.latch().map(ReadGuard::new)
    }

    /// [`Pool::write`] without a second lookup.
    #[inline]
    pub fn write(self) -> Result<WriteGuard<'a>> {
        self.latch().map(|latch| WriteGuard::new(&self.core.cache, latch, Contents::Consistent))
    }

    /// [`Pool::try_read`] without a second lookup.
    #[inline]
    pub fn try_read(self) -> Result<Option<ReadGuard<'a>>> {
        Ok(self.try_latch()?.map(ReadGuard::new))
    }

    /// [`Pool::try_write`] without a second lookup.
    #[inline]
    pub fn try_write(self) -> Result<Option<WriteGuard<'a>>> {
        Ok(self
            .try_latch()?
            .map(|latch| WriteGuard::new(&self.core.cache, latch, Contents::Consistent)))
    }

    pub(super) fn read_once(self) -> Result<ReadGuard<'a>> {
        self.core.fetch(self.page, self.hint, Use::Once).map(ReadGuard::new).map_err(|error| *error)
    }

    #[inline]
    fn latch<const X: bool>(self) -> Result<Latch<'a, X>> {
        match self.hit() {
            Some(latch) => Ok(latch),
            None => self.core.fetch(self.page, self.hint, Use::Normal).map_err(|error| *error),
        }
    }

    #[inline]
    fn try_latch<const X: bool>(self) -> Result<Option<Latch<'a, X>>> {
        match self.hit() {
            Some(latch) => Ok(Some(latch)),
            None => self.core.try_fetch(self.page, self.hint).map_err(|error| *error),
        }
    }

    #[inline]
    fn hit<const X: bool>(self) -> Option<Latch<'a, X>> {
        self.core.cache.hit(self.hint, self.page)
    }
}

impl fmt::Debug for Located<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Located").field(&self.page).finish()
    }
}

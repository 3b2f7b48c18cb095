//! A bucket under a shared latch, or in a snapshot: walking its chain, and reading what it points to.
//!
//! A snapshot's links may lead to pages that now belong elsewhere, and so anywhere in the latch
//! order. Its reader therefore never waits for a page while it holds another.

use std::cell::Cell;

use pagecache::{Body, Lsn, PageCopy, PageNo, ReadGuard};
use wal::{Durability, Located};

use super::cycle_guard::CycleGuard;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{ChainPage, Entry, Found, HashRange, KeyHash, Malformed, Pointer, Tag};
use crate::values::{Pages, Peek};

pub(crate) struct BucketView<'a> {
    pub file: &'a IndexFile,
    pub primary: ReadGuard<'a>,
    pub range: HashRange,
    /// The newest position among the pages read. The primary's alone would not do: a commit stamps
    /// only the pages that it changes.
    newest: Cell<Lsn>,
    /// Stands in for `file` while a long change hides that.
    past: Option<Box<IndexFile>>,
}

impl<'a> BucketView<'a> {
    #[inline]
    pub fn new(file: &'a IndexFile, primary: ReadGuard<'a>, range: HashRange) -> Self {
        Self { file, newest: primary.lsn().into(), primary, range, past: None }
    }

    pub fn in_snapshot(
        file: &'a IndexFile,
        past: Box<IndexFile>,
        primary: PageCopy,
        range: HashRange,
    ) -> Self {
        Self { past: Some(past), ..Self::new(file, primary.into(), range) }
    }

    /// Where its pages come from.
    #[inline]
    fn pages(&self) -> &IndexFile {
        self.past.as_deref().unwrap_or(self.file)
    }

    /// Whether a page that cannot be had at once fails with [`Error::Interrupted`].
    #[inline]
    pub fn may_not_wait(&self) -> bool {
        self.file.is_snapshot() && self.primary.is_latched()
    }

    /// The same bucket of a snapshot, free to wait.
    #[cold]
    pub fn unlatch(self) -> Self {
        Self { primary: self.primary.into_copy().into(), ..self }
    }

    /// Releases the bucket, and waits until the pages that were read have `durability`. Returns a
    /// position since which they have not changed.
    #[inline]
    pub fn confirm(self, durability: Durability) -> Result<Lsn> {
        drop(self.primary);
        self.file.confirm(self.newest.get(), durability)?;
        Ok(if self.past.is_some() { Lsn::new(u64::MAX) } else { self.newest.get() })
    }

    pub fn primary_page(&self) -> PageNo {
        self.primary.id().page()
    }

    /// Shows `visit` the pages of the chain until it finds something.
    #[inline]
    pub fn search<T>(
        &self,
        mut visit: impl FnMut(PageNo, &ChainPage) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (mut at, mut overflow) = (self.primary_page(), None::<ReadGuard>);
        let mut guard = CycleGuard::new(at, at);
        loop {
            let page = match &overflow {
                None => ChainPage::of(&self.primary),
                Some(body) => ChainPage::overflow(body).map_err(self.file.blame(at))?,
            };
            if let Some(found) = visit(at, page)? {
                return Ok(Some(found));
            }
            let Some(next) = page.next() else { return Ok(None) };
            drop(overflow);
            at = guard.follow(self.pages(), next)?;
            let body = self.read(at)?;
            overflow = Some(if self.primary.is_latched() { body } else { body.into_copy().into() });
        }
    }

    /// Shows `visit` the entries that [`ChainPage::find`] gives, with their pages, until it finds something.
    #[inline]
    pub fn search_key<T>(
        &self,
        hash: KeyHash,
        key: &[u8],
        mut visit: impl FnMut(PageNo, Entry<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.search(|at, page| {
            if let Some(next) = page.next() {
                prefetch_arena(prefetch_slots(self.file.locate(next), hash), hash);
            }
            for found in page.find(hash, key) {
                if let Some(it) = visit(at, found.map_err(self.file.blame(at))?.entry)? {
                    return Ok(Some(it));
                }
            }
            Ok(None)
        })
    }

    pub fn for_each_entry(&self, mut visit: impl FnMut(PageNo, Found) -> Result<()>) -> Result<()> {
        let walk = self.search(|at, page| {
            for found in page.entries() {
                visit(at, found.map_err(self.file.blame(at))?)?;
            }
            Ok(None::<()>)
        });
        walk.map(drop)
    }

    /// Loads the value pages that `pointers` lead to. It is a hint.
    pub fn read_records_ahead(&self, pointers: impl Iterator<Item = Pointer>) {
        self.file.read_ahead(pointers.flat_map(|it| it.extents()).map(|extent| extent.page));
    }

    /// Shows `take` the value of a narrow record of `key`, if that is better read without its page.
    #[inline]
    pub fn peek<T>(
        &self,
        (page, pointer): (Located<'_>, Pointer),
        key: &[u8],
        take: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        // The disk has only the present.
        (page.frame().is_none() && !self.pages().is_snapshot()).then_some(())?;
        Peek::new().value_of(&self.file.settings, (page, pointer), key).map(take)
    }

    fn read(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        self.read_at(self.file.locate(page))
    }

    /// Latches a page that the bucket leads to.
    #[inline]
    pub fn read_at<'s>(&'s self, page: Located<'s>) -> Result<ReadGuard<'s>> {
        let (file, number, primary) = (self.pages(), page.id().page(), self.primary_page());
        file.ensure(number != primary, primary, "it links to itself")?;
        let body = match file.read_now(page) {
            Some(body) => body,
            None if self.may_not_wait() => return Err(Error::Interrupted),
            None => file.check_link(primary, number).and_then(|()| Ok(file.read(number)?))?,
        };
        self.newest.set(self.newest.get().max(body.lsn()));
        Ok(body)
    }
}

impl Pages for &BucketView<'_> {
    fn page_count(&self) -> u32 {
        self.pages().page_count()
    }

    fn corrupt(&self, page: PageNo, problem: &'static str) -> Error {
        self.file.corrupt(page, problem)
    }

    fn read_ahead(&self, pages: impl Iterator<Item = PageNo>) {
        self.file.read_ahead(pages);
    }

    #[inline]
    fn look<T>(
        &mut self,
        page: PageNo,
        visit: impl FnOnce(&Body) -> Result<T, Malformed>,
    ) -> Result<T> {
        visit(&*self.read(page)?).map_err(self.file.blame(page))
    }
}

/// Starts fetching what a search for `tag` is sure to read of a chain page. That is all that many
/// searches at once should fetch, as they compete for bandwidth.
#[inline]
pub(crate) fn prefetch_slots(page: Located<'_>, tag: impl Into<Tag>) -> Located<'_> {
    page.prefetch(&[ChainPage::group_offset(tag.into()), 0]);
    page
}

/// Starts fetching the entry's likely lines too, so that a lone search waits for memory only once.
#[inline]
pub(crate) fn prefetch_arena(page: Located<'_>, tag: impl Into<Tag>) -> Located<'_> {
    page.prefetch(&ChainPage::arena_offsets(tag.into()));
    page
}

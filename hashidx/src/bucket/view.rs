//! A bucket under a shared latch: walking its chain, and reading what it points to.

use std::cell::Cell;

use pagecache::{Body, Lsn, PageNo, ReadGuard};
use wal::{Durability, Located};

use super::cycle_guard::CycleGuard;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{ChainPage, Entry, Found, HashRange, KeyHash, Malformed, Pointer, Tag};
use crate::values::Pages;

pub(crate) struct BucketView<'a> {
    pub file: &'a IndexFile,
    pub primary: ReadGuard<'a>,
    pub range: HashRange,
    /// The newest position among the pages read. The primary's alone would not do: a commit stamps
    /// only the pages that it changes.
    newest: Cell<Lsn>,
}

impl<'a> BucketView<'a> {
    #[inline]
    pub fn new(file: &'a IndexFile, primary: ReadGuard<'a>, range: HashRange) -> Self {
        Self { file, newest: primary.lsn().into(), primary, range }
    }

    /// Releases the bucket, and waits until the pages that were read have `durability`.
    #[inline]
    pub fn confirm(self, durability: Durability) -> Result<()> {
        drop(self.primary);
        Ok(self.file.confirm(self.newest.get(), durability)?)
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
            at = guard.follow(self.file, next)?;
            overflow = Some(self.read(at)?);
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

    fn read(&self, page: PageNo) -> Result<ReadGuard<'a>> {
        self.read_at(self.file.locate(page))
    }

    /// Latches a page that the bucket leads to.
    #[inline]
    pub fn read_at(&self, page: Located<'a>) -> Result<ReadGuard<'a>> {
        let (number, primary) = (page.id().page(), self.primary_page());
        self.file.ensure(number != primary, primary, "it links to itself")?;
        self.file.check_link(primary, number)?;
        let body = page.read_now().map_or_else(|| self.file.read(number), Ok)?;
        self.newest.set(self.newest.get().max(body.lsn()));
        Ok(body)
    }
}

impl Pages for &BucketView<'_> {
    fn page_count(&self) -> u32 {
        self.file.page_count()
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

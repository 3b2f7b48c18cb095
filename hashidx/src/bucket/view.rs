//! A bucket under a shared latch: walking its chain and its lists.

use std::cell::Cell;

use pagecache::{Lsn, PageNo, ReadGuard};
use wal::{Durability, Located};

use super::cycle_guard::CycleGuard;
use crate::error::Result;
use crate::file::IndexFile;
use crate::format::{ChainPage, Found, HashRange, KeyHash, ListPage, Payload, Stub, Tag};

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

    /// Shows `visit` the values and the stub of `key`, with their pages, until it finds something.
    #[inline]
    pub fn search_key<T>(
        &self,
        hash: KeyHash,
        key: &[u8],
        mut visit: impl FnMut(PageNo, Payload<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.search(|at, page| {
            if let Some(next) = page.next() {
                prefetch_arena(prefetch_slots(self.file.locate(next), hash), hash);
            }
            for found in page.find(Tag::of(hash), key) {
                if let Some(it) = visit(at, found.map_err(self.file.blame(at))?.entry.payload)? {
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

    /// Shows `visit` the pages of the list of `stub`, which is in `stub_page`, from `first` on and
    /// until it finds something.
    pub fn search_list<T>(
        &self,
        (stub_page, stub): (PageNo, &Stub),
        first: PageNo,
        mut visit: impl FnMut(PageNo, &ListPage) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (mut guard, mut next) = (CycleGuard::new(self.primary_page(), stub_page), Some(first));
        while let Some(at) = next {
            let body = self.read(guard.follow(self.file, at)?)?;
            let page = ListPage::of(&body, stub.id.get()).map_err(self.file.blame(at))?;
            if let Some(found) = visit(at, page)? {
                return Ok(Some(found));
            }
            next = page.next();
        }
        Ok(None)
    }

    fn read(&self, page: PageNo) -> Result<ReadGuard<'a>> {
        let body = self.file.read(page)?;
        self.newest.set(self.newest.get().max(body.lsn()));
        Ok(body)
    }
}

/// Starts fetching what a search for `hash` is sure to read of a chain page. That is all that many
/// searches at once should fetch, as they compete for bandwidth.
#[inline]
pub(crate) fn prefetch_slots(page: Located<'_>, hash: KeyHash) -> Located<'_> {
    page.prefetch(&[ChainPage::group_offset(Tag::of(hash)), 0]);
    page
}

/// Starts fetching the entry's likely lines too, so that a lone search waits for memory only once.
#[inline]
pub(crate) fn prefetch_arena(page: Located<'_>, hash: KeyHash) -> Located<'_> {
    page.prefetch(&ChainPage::arena_offsets(Tag::of(hash)));
    page
}

//! A bucket under a shared latch: walking its chain and its lists.

use std::cell::Cell;

use pagecache::{Lsn, PageNo, ReadGuard};
use wal::Durability;

use crate::core::Core;
use crate::error::Result;
use crate::format::chain::ChainPage;
use crate::format::entry::Stub;
use crate::format::list::ListPage;
use crate::hash::{KeyHash, Range};
use crate::trail::Trail;

pub(crate) struct BucketView<'a> {
    pub core: &'a Core,
    pub primary: ReadGuard<'a>,
    pub range: Range,
    pub seen: Seen,
}

/// The newest position among the pages that an answer rests on. The primary's alone would not do:
/// a commit stamps only the pages that it changes.
#[derive(Default)]
pub(crate) struct Seen(Cell<Lsn>);

impl Seen {
    #[inline]
    pub fn get(&self) -> Lsn {
        self.0.get()
    }

    #[inline]
    fn note<'a>(&self, page: ReadGuard<'a>) -> ReadGuard<'a> {
        self.0.set(self.get().max(page.lsn()));
        page
    }
}

impl Core {
    pub fn view(&self, hash: KeyHash) -> Result<BucketView<'_>> {
        let (primary, range) = self.read_primary(hash, self.guess(hash))?;
        Ok(BucketView::new(self, primary, range))
    }

    /// Shows `visit` the pages of list `id` from `first` on, until it finds something. The caller
    /// has latched the list's bucket.
    pub fn search_list<T>(
        &self,
        mut trail: Trail,
        seen: &Seen,
        id: u64,
        first: PageNo,
        mut visit: impl FnMut(PageNo, &ListPage) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut next = Some(first);
        while let Some(at) = next {
            let body = seen.note(self.read(trail.follow(self, at)?)?);
            let page = ListPage::of(&body, id).map_err(self.corrupt(at))?;
            if let Some(found) = visit(at, page)? {
                return Ok(Some(found));
            }
            next = page.next();
        }
        Ok(None)
    }
}

impl<'a> BucketView<'a> {
    #[inline]
    pub fn new(core: &'a Core, primary: ReadGuard<'a>, range: Range) -> Self {
        Self { core, seen: Seen(primary.lsn().into()), primary, range }
    }

    /// Releases the bucket, and waits until the pages that were read have `durability`.
    #[inline]
    pub fn confirm(self, durability: Durability) -> Result<()> {
        drop(self.primary);
        Ok(self.core.file.confirm(self.seen.get(), durability)?)
    }

    #[inline]
    pub fn trail(&self) -> Trail {
        Trail::new(self.primary.id().page())
    }

    /// Shows `visit` the pages of the chain until it finds something.
    #[inline]
    pub fn search<T>(
        &self,
        mut visit: impl FnMut(PageNo, &ChainPage) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (core, mut trail) = (self.core, self.trail());
        let (mut at, mut overflow) = (self.primary.id().page(), None::<ReadGuard>);
        loop {
            let page = match &overflow {
                None => ChainPage::of(&self.primary),
                Some(body) => ChainPage::overflow(body).map_err(core.corrupt(at))?,
            };
            if let Some(found) = visit(at, page)? {
                return Ok(Some(found));
            }
            let Some(next) = page.next() else { return Ok(None) };
            drop(overflow);
            at = trail.follow(core, next)?;
            overflow = Some(self.seen.note(core.read(at)?));
        }
    }

    pub fn for_each_page(
        &self,
        mut visit: impl FnMut(PageNo, &ChainPage) -> Result<()>,
    ) -> Result<()> {
        self.search(|at, page| visit(at, page).map(|()| None::<()>)).map(drop)
    }

    /// The first and last page of the list of a stub that was found in page `at`.
    pub fn ends(&self, at: PageNo, stub: &Stub) -> Result<(PageNo, PageNo)> {
        stub.ends().map_err(self.core.corrupt(at))
    }
}

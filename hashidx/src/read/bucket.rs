//! A bucket under a shared latch: walking its chain and its lists.

use pagecache::{PageNo, ReadGuard};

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
}

impl Core {
    pub fn view(&self, hash: KeyHash) -> Result<BucketView<'_>> {
        let (primary, range) = self.read_primary(hash, self.guess(hash))?;
        Ok(BucketView { core: self, primary, range })
    }

    /// Shows `visit` the pages of list `id` from `first` on, until it finds something. The caller
    /// has latched the list's bucket.
    pub fn search_list<T>(
        &self,
        mut trail: Trail,
        id: u64,
        first: PageNo,
        mut visit: impl FnMut(PageNo, &ListPage) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut next = Some(first);
        while let Some(at) = next {
            let body = self.read(trail.follow(self, at)?)?;
            let page = ListPage::of(&body, id).map_err(self.corrupt(at))?;
            if let Some(found) = visit(at, page)? {
                return Ok(Some(found));
            }
            next = page.next();
        }
        Ok(None)
    }
}

impl BucketView<'_> {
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
            overflow = Some(core.read(at)?);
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

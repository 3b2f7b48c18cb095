//! One log record of a structural change, and the index-wide pages that it latches.

use std::ops::Range as Span;

use pagecache::PageNo;
use smallvec::SmallVec;
use wal::{Change, Held};
use zerocopy::IntoBytes;

use super::space::Role;
use crate::core::{Core, Latched};
use crate::error::{Error, Result, unless_cut_off};
use crate::format::maps::{self, Bitmap, DirectoryPage, META_PAGE, PAGES_MAX};
use crate::format::meta::Meta;
use crate::format::ops::Stage;
use crate::format::{Link, Malformed};
use crate::hash::Bucket;
use crate::instrument::Purpose;

/// The file grows by an eighth, up to this many pages at once.
const GROWTH_PAGES_MAX: u32 = 64;

/// Holds the metapage, bitmap and directory pages only until it commits; the change keeps the
/// bucket's pages. After an error the change must be dropped, which discards what was staged.
pub(crate) struct Step<'c, 'a> {
    pub core: &'a Core,
    pub change: &'c mut Change<'a>,
    shared_pages: SmallVec<[Held; 4]>,
}

impl<'c, 'a> Step<'c, 'a> {
    pub fn new(core: &'a Core, change: &'c mut Change<'a>) -> Self {
        Self { core, change, shared_pages: SmallVec::new() }
    }

    pub fn commit(self) -> Result<()> {
        self.commit_then(|| ())
    }

    /// Runs `publish` while the latches still keep others from seeing the new state.
    pub fn commit_then<T>(self, publish: impl FnOnce() -> T) -> Result<T> {
        self.change.commit_step()?;
        let published = publish();
        self.shared_pages.into_iter().for_each(|held| self.change.release(held));
        Ok(published)
    }

    pub fn latch_shared_page(&mut self, page: PageNo, purpose: Purpose) -> Result<Held> {
        let core = self.core;
        let held = core.instruments.latching(page, purpose, || core.latch(self.change, page))?.held;
        if !self.shared_pages.contains(&held) {
            self.shared_pages.push(held);
        }
        Ok(held)
    }

    pub fn release(&mut self, held: Held) {
        self.shared_pages.retain(|other| *other != held);
        self.change.release(held);
    }

    pub fn latch_meta(&mut self, purpose: Purpose) -> Result<(Held, Meta)> {
        let held = self.latch_shared_page(META_PAGE, purpose)?;
        Ok((held, *Meta::of(self.change.page(held)).map_err(self.core.corrupt(META_PAGE))?))
    }

    /// Lists `primary` as the first page of `bucket`.
    pub fn set_primary(&mut self, bucket: Bucket, primary: Option<PageNo>) -> Result<()> {
        let listing = self.latch_shared_page(DirectoryPage::listing(bucket), Purpose::Reshape)?;
        self.change.write(listing, DirectoryPage::offset(bucket), Link::to(primary).as_bytes());
        Ok(())
    }

    /// A page that will be all zero before this step's ops apply to it.
    pub fn allocate(&mut self, role: Role) -> Result<Latched> {
        let page = self.core.space.allocate(self, role)?;
        self.blank(page)
    }

    /// Prepares a page that was claimed or added, and so is held already, to be overwritten.
    pub fn blank(&mut self, page: PageNo) -> Result<Latched> {
        let latched = self.core.latch(self.change, page)?;
        self.core.expect_free(page, self.change.page(latched.held))?;
        self.change.latch_blank(&self.core.file, page)?;
        Ok(latched)
    }

    /// Frees a page that this step unlinks, and releases it with the step.
    pub fn free(&mut self, latched: Latched) -> Result<()> {
        self.change.retire(latched.held);
        self.shared_pages.push(latched.held);
        self.core.space.free(self, latched.page)
    }

    pub fn mark_free(&mut self, page: PageNo) -> Result<()> {
        let bitmap = self.latch_shared_page(Bitmap::covering(page), Purpose::Free)?;
        self.change.mark(bitmap, page.get()..page.get() + 1, true);
        Ok(())
    }

    /// Claims and latches the first free page from `first` on, holding one bitmap at a time.
    pub fn claim(&mut self, first: u32) -> Result<Option<PageNo>> {
        self.claim_within(first..u32::MAX)
    }

    pub fn claim_within(&mut self, pages: Span<u32>) -> Result<Option<PageNo>> {
        for bitmap in Bitmap::all_covering(pages.start..pages.end.min(self.core.file.page_count()))
        {
            let held = self.latch_shared_page(bitmap, Purpose::Allocate);
            let Some(held) = unless_cut_off(held)? else { break };
            let covered = bitmap.get().max(pages.start)..Bitmap::end(bitmap).min(pages.end);
            if let Some(page) = self.latch_free(held, covered)? {
                self.change.mark(held, page.get()..page.get() + 1, false);
                return Ok(Some(page));
            }
            self.release(held);
        }
        Ok(None)
    }

    /// Latches the first of `pages` that `bitmap` marks as free and that nobody holds. If the mark
    /// is corrupt, the holder may be waiting for the bitmap, so waiting for it would deadlock.
    fn latch_free(&mut self, bitmap: Held, mut pages: Span<u32>) -> Result<Option<PageNo>> {
        while !pages.is_empty() {
            let bits = Bitmap::of(self.change.page(bitmap));
            let free = bits.free_from(PageNo::new(pages.start)).next();
            let Some(page) = free.filter(|page| page.get() < pages.end) else { break };
            if page.get() >= self.core.file.page_count() {
                let problem = Malformed("it marks a page past the end of the file as free");
                return Err(self.core.corrupt(Bitmap::covering(page))(problem));
            }
            if self.change.try_latch(&self.core.file, page)?.is_some() {
                return Ok(Some(page));
            }
            pages.start = page.get() + 1;
        }
        Ok(None)
    }

    /// Adds pages to the index, about `pages` of them. Latches and returns one, and marks the others
    /// free.
    pub fn extend(&mut self, (held, meta): (Held, Meta), pages: u32) -> Result<PageNo> {
        let mut end = meta.pages.get();
        loop {
            let first = (end..PAGES_MAX - pages).map(PageNo::new).find(|&it| !maps::is_fixed(it));
            let first = first.ok_or(Error::Full)?;
            end = Bitmap::end(first).min(first.get() + pages);
            // The disk space is secured before anything points to it.
            if end > self.core.file.page_count() {
                self.core.file.grow_to(end.max(first.get() + Self::growth(&meta)))?;
            }
            let is_ours = self.latch_added(first)?;
            let spare = first.get() + u32::from(is_ours)..end;
            if !spare.is_empty() {
                let bitmap = self.latch_shared_page(Bitmap::covering(first), Purpose::Allocate)?;
                self.change.mark(bitmap, spare, true);
            }
            if is_ours {
                self.change.write(held, Meta::PAGES_OFFSET, &end.to_le_bytes());
                return Ok(first);
            }
        }
    }

    /// A stale guess may hold a page that was just added, for as long as its thread stalls. If the
    /// metapage is corrupt, the holder may even be waiting for us. So a busy page is passed over.
    fn latch_added(&mut self, page: PageNo) -> Result<bool> {
        if self.core.space.latches_bitmap_first() {
            // Marking the page as free would take a bitmap out of order.
            return self.core.latch(self.change, page).map(|_| true);
        }
        Ok(self.change.try_latch(&self.core.file, page)?.is_some())
    }

    pub fn growth(meta: &Meta) -> u32 {
        (meta.pages.get() / 8).clamp(1, GROWTH_PAGES_MAX)
    }
}

//! The free pages, which the bitmaps record, the end of the file, and the allocator that ships.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagecache::PageNo;
use wal::Held;

use super::step::{Role, Space, Step, expect_free};
use crate::error::{Error, Result, unless_cut_off};
use crate::file::IndexFile;
use crate::format::{Bitmap, Meta, PAGES_MAX, is_fixed, ops};

/// The file grows by an eighth, up to this many pages at once.
const GROWTH_PAGES_MAX: u32 = 64;

/// Any free page serves any role, so the overflow page that one split frees becomes the bucket of
/// the next. Only a change of the file's size needs the metapage, which comes before the bitmaps.
#[derive(Debug, Default)]
pub(crate) struct Pooled {
    /// Where a search starts. Relaxed, for it is only a hint: all is searched before growing.
    first_free: AtomicU32,
}

impl Space for Pooled {
    fn allocate(&self, step: &mut Step, _: Role) -> Result<PageNo> {
        let page = match claim(step, self.first_free.load(Relaxed)..u32::MAX)? {
            Some(page) => page,
            None => {
                let meta = step.latch_meta()?;
                claim(step, 0..u32::MAX)?.map_or_else(|| extend(step, meta, growth(&meta.1)), Ok)?
            }
        };
        self.first_free.store(page.get(), Relaxed);
        Ok(page)
    }

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        mark_free(step, page)?;
        self.first_free.fetch_min(page.get(), Relaxed);
        Ok(())
    }

    fn shrink(&self, step: Step, pages: u32) -> Result<bool> {
        cut_end(step, pages)
    }
}

/// How many of the first `pages` pages are marked free.
pub(crate) fn count(file: &IndexFile, pages: u32) -> Result<u32> {
    Bitmap::all_covering(0..pages).try_fold(0, |free, bitmap| {
        let Some(body) = unless_cut_off(file.read(bitmap))? else { return Ok(free) };
        let marked = Bitmap::of(&body).free_from(bitmap).take_while(|page| page.get() < pages);
        Ok(free + marked.count() as u32)
    })
}

pub(crate) fn mark_free(step: &mut Step, page: PageNo) -> Result<()> {
    let bitmap = step.latch_fixed(Bitmap::covering(page))?;
    ops::mark(step.change, bitmap, page.get()..page.get() + 1, true);
    Ok(())
}

/// Claims and latches the first free one of `pages`, holding one bitmap at a time. It passes over
/// a page that is latched: if the mark is corrupt, the holder may be waiting for the bitmap.
pub(crate) fn claim(step: &mut Step, pages: Range<u32>) -> Result<Option<PageNo>> {
    let file = step.file;
    for bitmap in Bitmap::all_covering(pages.start..pages.end.min(file.page_count())) {
        let Some(held) = unless_cut_off(step.latch_fixed(bitmap))? else { break };
        let mut rest = bitmap.get().max(pages.start)..Bitmap::end(bitmap).min(pages.end);
        while !rest.is_empty() {
            let free = Bitmap::of(step.change.page(held)).free_from(PageNo::new(rest.start)).next();
            let Some(page) = free.filter(|page| page.get() < rest.end) else { break };
            let problem = "it marks a page past the end of the file as free";
            file.ensure(page.get() < file.page_count(), bitmap, problem)?;
            if step.change.try_latch(file, page)?.is_some() {
                ops::mark(step.change, held, page.get()..page.get() + 1, false);
                return Ok(Some(page));
            }
            rest.start = page.get() + 1;
        }
        step.release(held);
    }
    Ok(None)
}

/// Adds about `count` pages to the index. Latches and returns one, and marks the others free.
///
/// It passes over a page that is latched. A stale guess may hold one for as long as its thread
/// stalls, and if the metapage is corrupt, the holder may even be waiting for us.
pub(crate) fn extend(step: &mut Step, meta: (Held, Meta), count: u32) -> Result<PageNo> {
    let mut end = meta.1.pages.get();
    loop {
        let mut added = secure(step.file, &meta.1, end, count)?;
        let first = PageNo::new(added.start);
        let is_ours = step.change.try_latch(step.file, first)?.is_some();
        (added.start, end) = (added.start + u32::from(is_ours), added.end);
        if !added.is_empty() {
            let bitmap = step.latch_fixed(Bitmap::covering(first))?;
            ops::mark(step.change, bitmap, added, true);
        }
        if is_ours {
            step.change.write(meta.0, Meta::PAGES_OFFSET, &end.to_le_bytes());
            return Ok(first);
        }
    }
}

/// Up to `count` new pages from `start` on, under one bitmap. Their disk space is secured before
/// anything points to them.
pub(crate) fn secure(file: &IndexFile, meta: &Meta, start: u32, count: u32) -> Result<Range<u32>> {
    let first = (start..PAGES_MAX - count).map(PageNo::new).find(|&page| !is_fixed(page));
    let first = first.ok_or(Error::Full)?;
    let end = Bitmap::end(first).min(first.get() + count);
    if end > file.page_count() {
        file.grow_to(end.max(first.get() + growth(meta)))?;
    }
    Ok(first.get()..end)
}

/// By how many pages the file grows next.
fn growth(meta: &Meta) -> u32 {
    (meta.pages.get() / 8).clamp(1, GROWTH_PAGES_MAX)
}

/// Cuts off the free pages at the end that the last bitmap covers, if the index still has `pages`
/// pages. Returns whether those were all that the bitmap covers.
pub(crate) fn cut_end(mut step: Step, pages: u32) -> Result<bool> {
    let (file, bitmap) = (step.file, Bitmap::covering(PageNo::new(pages - 1)));
    let (metapage, meta) = step.latch_meta()?;
    if meta.pages != pages {
        return Ok(false);
    }
    let held = step.latch_fixed(bitmap)?;
    let bits = Bitmap::of(step.change.page(held));
    let is_used = |&page: &PageNo| !is_fixed(page) && !bits.is_free(page);
    let last_used = (bitmap.get()..pages).map(PageNo::new).rfind(is_used);
    let end = last_used.map_or(bitmap.get(), |page| page.get() + 1);
    for page in (end..pages).map(PageNo::new).filter(|&page| !is_fixed(page)) {
        // A page that is latched may be in use, and its holder waiting for this bitmap.
        let body = file.locate(page).try_read()?;
        body.map_or(Ok(()), |body| expect_free(file, page, &body))?;
    }
    ops::mark(step.change, held, end..pages, false);
    step.change.write(metapage, Meta::PAGES_OFFSET, &end.to_le_bytes());
    step.change.commit_step()?;
    step.release(held);
    // The metapage stays latched, so that nobody extends the index into what is being cut.
    file.truncate(end)?;
    Ok(last_used.is_none())
}

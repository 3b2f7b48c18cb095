//! Allocating pages as PostgreSQL does, and as the proposed patch does.
//!
//! In both, a new bucket never reuses a freed page: PostgreSQL keeps ranges of the file for them. The
//! store has the bits that PostgreSQL keeps in its bitmap pages, and these arms read and change them
//! only under those pages' latches. Their hints are relaxed atomics, as a wrong one costs only time
//! or a little space.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagecache::PageNo;
use wal::Held;

use super::instruments::{Instruments, Purpose};
use crate::error::{Result, unless_cut_off};
use crate::file::Latched;
use crate::format::{BITMAP_SPAN, Meta, bitmap_covering};
use crate::space::{Role, Space, Step};

const BATCH_PAGES: u32 = 64;

/// The baseline: the metapage's latch guards the hint, so allocating and freeing both take it.
/// A thread that needs a bitmap as well latches that first.
#[derive(Debug, Default)]
pub(super) struct UnderMetapage {
    first_free: AtomicU32,
}

impl Space for UnderMetapage {
    fn allocate(&self, step: &mut Step, role: Role) -> Result<Latched> {
        let mut meta = step.latch_meta()?;
        if role == Role::Primary {
            return extend(step, meta, 1);
        }
        let hint = self.first_free.load(Relaxed);
        step.release(meta.0);
        let reused = reuse(step, hint..meta.1.pages.get())?;
        meta = step.latch_meta()?;
        let fresh = reused.map_or_else(|| extend(step, meta, 1), Ok)?;
        // A hint that a free has lowered meanwhile stays.
        let _ = self.first_free.compare_exchange(hint, fresh.page.get(), Relaxed, Relaxed);
        Ok(fresh)
    }

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        mark_free(step, page)?;
        step.latch_meta()?;
        self.first_free.fetch_min(page.get(), Relaxed);
        Ok(())
    }
}

/// The patch: the hint only says in which bitmap a search starts.
#[derive(Debug)]
pub(super) struct BatchedBitmap {
    pub first_bitmap: AtomicU32,
    /// The metapage's count of pages, as last seen.
    pub end: AtomicU32,
    pub instruments: Arc<Instruments>,
}

impl BatchedBitmap {
    /// Searches under a shared latch, and takes the exclusive one only to claim what it found.
    fn search(&self, step: &mut Step) -> Result<Option<Latched>> {
        let (file, end) = (step.file, self.end.load(Relaxed));
        for (bitmap, pages) in
            by_bitmap(self.first_bitmap.load(Relaxed)..end.min(file.page_count()))
        {
            let body = self.instruments.latching(bitmap, Purpose::Allocate, || file.read(bitmap));
            let Some(body) = unless_cut_off(body)? else { break };
            let Some(free) = file.claim().add_within(pages) else { continue };
            drop(body);
            return reuse(step, free.get()..end);
        }
        Ok(None)
    }
}

impl Space for BatchedBitmap {
    fn allocate(&self, step: &mut Step, role: Role) -> Result<Latched> {
        if role == Role::Other
            && let Some(fresh) = self.search(step)?
        {
            return Ok(fresh);
        }
        let meta = step.latch_meta()?;
        let end = meta.1.pages.get();
        self.end.store(end, Relaxed);
        if role == Role::Primary {
            return extend(step, meta, 1);
        }
        let fresh = reuse(step, 0..end)?.map_or_else(|| extend(step, meta, BATCH_PAGES), Ok)?;
        self.end.store(
            if fresh.page.get() < end { end } else { fresh.page.get() + BATCH_PAGES },
            Relaxed,
        );
        self.first_bitmap.store(bitmap_covering(fresh.page).get(), Relaxed);
        Ok(fresh)
    }

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        mark_free(step, page)
    }
}

fn mark_free(step: &mut Step, page: PageNo) -> Result<()> {
    step.latch_fixed(bitmap_covering(page))?;
    step.file.free(step.change, page)
}

/// Takes the first free one of `pages`, holding one bitmap at a time.
fn reuse(step: &mut Step, pages: Range<u32>) -> Result<Option<Latched>> {
    for (bitmap, pages) in by_bitmap(pages.start..pages.end.min(step.file.page_count())) {
        let Some(latch) = unless_cut_off(step.latch_fixed(bitmap))? else { break };
        match step.change.allocate_within(step.file, pages)? {
            Some((page, held)) => return Ok(Some(Latched { page, held })),
            None => step.release(latch),
        }
    }
    Ok(None)
}

/// Adds `count` pages to those that the metapage counts, and takes the first.
fn extend(step: &mut Step, (metapage, meta): (Held, Meta), count: u32) -> Result<Latched> {
    let file = step.file;
    let mut end = PageNo::new(meta.pages.get());
    loop {
        // The file may have shrunk.
        end = end.min(PageNo::new(file.page_count()));
        if let Some((page, held)) = step.change.allocate_within(file, end..PageNo::new(u32::MAX))? {
            let pages = page.get().saturating_add(count);
            while file.page_count() < pages {
                file.grow_free()?;
            }
            step.change.write(metapage, Meta::PAGES_OFFSET, &pages.to_le_bytes());
            return Ok(Latched { page, held });
        }
        file.grow_free()?;
    }
}

/// Divides `pages` among the bitmaps that cover them.
fn by_bitmap(pages: Range<u32>) -> impl Iterator<Item = (PageNo, Range<PageNo>)> {
    let first = bitmap_covering(PageNo::new(pages.start.max(1))).get();
    (first..pages.end).step_by(BITMAP_SPAN as usize).map(move |bitmap| {
        let (start, end) =
            (bitmap.max(pages.start), bitmap.saturating_add(BITMAP_SPAN).min(pages.end));
        (PageNo::new(bitmap), PageNo::new(start)..PageNo::new(end))
    })
}

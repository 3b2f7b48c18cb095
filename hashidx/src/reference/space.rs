//! Allocating pages as PostgreSQL does, and as the proposed patch does.
//!
//! In both, a new bucket never reuses a freed page: PostgreSQL keeps ranges of the file for them.
//! Their hints are relaxed atomics, as a wrong one costs only time or a little space.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagecache::PageNo;
use wal::Held;

use super::instruments::{Instruments, Purpose};
use crate::error::{Result, unless_cut_off};
use crate::format::{Bitmap, META_PAGE, Meta};
use crate::space::free_map::{claim, cut_end, extend, mark_free, secure};
use crate::space::{Role, Space, Step};

const BATCH_PAGES: u32 = 64;

/// The baseline: the metapage's latch guards the hint, so allocating and freeing both take it.
/// A thread that needs a bitmap as well latches that first.
#[derive(Debug, Default)]
pub(super) struct UnderMetapage {
    first_free: AtomicU32,
}

impl Space for UnderMetapage {
    fn allocate(&self, step: &mut Step, role: Role) -> Result<PageNo> {
        let mut meta = step.latch_meta()?;
        if role == Role::Primary {
            return add_page(step, meta);
        }
        let hint = self.first_free.load(Relaxed);
        step.release(meta.0);
        let claimed = claim(step, hint..u32::MAX)?;
        meta = step.latch_meta()?;
        let page = claimed.map_or_else(|| add_page(step, meta), Ok)?;
        // A hint that a free has lowered meanwhile stays.
        let _ = self.first_free.compare_exchange(hint, page.get(), Relaxed, Relaxed);
        Ok(page)
    }

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        mark_free(step, page)?;
        step.latch_meta()?;
        self.first_free.fetch_min(page.get(), Relaxed);
        Ok(())
    }

    fn shrink(&self, mut step: Step, pages: u32) -> Result<bool> {
        if unless_cut_off(step.latch_fixed(Bitmap::covering(PageNo::new(pages - 1))))?.is_none() {
            return Ok(false);
        }
        // The holder of the metapage may be another cut, waiting to cut this bitmap off.
        if step.change.try_latch(step.file, META_PAGE)?.is_none() {
            return Ok(true);
        }
        cut_end(step, pages)
    }
}

/// Waits for the new page. To pass over it would mean to mark it free, in a bitmap out of order.
fn add_page(step: &mut Step, (held, meta): (Held, Meta)) -> Result<PageNo> {
    let added = secure(step.file, &meta, meta.pages.get(), 1)?;
    let page = step.file.latch(step.change, PageNo::new(added.start))?.page;
    step.change.write(held, Meta::PAGES_OFFSET, &added.end.to_le_bytes());
    Ok(page)
}

/// The patch: the hint only says in which bitmap a search starts.
#[derive(Debug)]
pub(super) struct BatchedBitmap {
    pub first_bitmap: AtomicU32,
    pub instruments: Arc<Instruments>,
}

impl BatchedBitmap {
    /// Searches under a shared latch, and takes the exclusive one only to claim what it found.
    fn search(&self, step: &mut Step) -> Result<Option<PageNo>> {
        let file = step.file;
        for bitmap in Bitmap::all_covering(self.first_bitmap.load(Relaxed)..file.page_count()) {
            let body = self.instruments.latching(bitmap, Purpose::Allocate, || file.read(bitmap));
            let Some(body) = unless_cut_off(body)? else { break };
            let Some(free) = Bitmap::of(&body).free_from(bitmap).next() else { continue };
            drop(body);
            return claim(step, free.get()..u32::MAX);
        }
        Ok(None)
    }
}

impl Space for BatchedBitmap {
    fn allocate(&self, step: &mut Step, role: Role) -> Result<PageNo> {
        if role == Role::Other
            && let Some(page) = self.search(step)?
        {
            return Ok(page);
        }
        let meta = step.latch_meta()?;
        if role == Role::Primary {
            return extend(step, meta, 1);
        }
        let page = claim(step, 0..u32::MAX)?.map_or_else(|| extend(step, meta, BATCH_PAGES), Ok)?;
        self.first_bitmap.store(Bitmap::covering(page).get(), Relaxed);
        Ok(page)
    }

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        mark_free(step, page)
    }

    fn shrink(&self, step: Step, pages: u32) -> Result<bool> {
        cut_end(step, pages)
    }
}

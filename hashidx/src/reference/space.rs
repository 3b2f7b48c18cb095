//! Allocating pages as PostgreSQL does, and as the proposed patch does.
//!
//! In both, a new bucket never reuses a freed page: PostgreSQL keeps ranges of the file for them.
//! Their hints are relaxed atomics, as a wrong one costs only time or a little space.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagecache::PageNo;

use crate::error::{Result, unless_cut_off};
use crate::format::maps::Bitmap;
use crate::instrument::Purpose;
use crate::upkeep::space::{Role, Space};
use crate::upkeep::step::Step;

const BATCH_PAGES: u32 = 64;

/// The baseline: the metapage's latch guards the hint, so both calls take it.
#[derive(Debug, Default)]
pub(super) struct UnderMetapage {
    first_free: AtomicU32,
}

impl Space for UnderMetapage {
    fn allocate(&self, step: &mut Step<'_, '_>, role: Role) -> Result<PageNo> {
        let mut meta = step.latch_meta(Purpose::Allocate)?;
        if role == Role::Primary {
            return step.extend(meta, 1);
        }
        let hint = self.first_free.load(Relaxed);
        step.release(meta.0);
        let claimed = step.claim(hint)?;
        meta = step.latch_meta(Purpose::Allocate)?;
        let page = claimed.map_or_else(|| step.extend(meta, 1), Ok)?;
        // A hint that a free has lowered meanwhile stays.
        let _ = self.first_free.compare_exchange(hint, page.get(), Relaxed, Relaxed);
        Ok(page)
    }

    fn free(&self, step: &mut Step<'_, '_>, page: PageNo) -> Result<()> {
        step.mark_free(page)?;
        step.latch_meta(Purpose::Free)?;
        self.first_free.fetch_min(page.get(), Relaxed);
        Ok(())
    }

    fn latches_bitmap_first(&self) -> bool {
        true
    }
}

/// The patch: the hint only says in which bitmap a search starts.
#[derive(Debug, Default)]
pub(super) struct BatchedBitmap {
    first_bitmap: AtomicU32,
}

impl BatchedBitmap {
    /// Searches under a shared latch, and takes the exclusive one only to claim what it found.
    fn search(&self, step: &mut Step<'_, '_>) -> Result<Option<PageNo>> {
        let core = step.core;
        for bitmap in Bitmap::all_covering(self.first_bitmap.load(Relaxed)..core.file.page_count())
        {
            let body = core.instruments.latching(bitmap, Purpose::Allocate, || core.read(bitmap));
            let Some(body) = unless_cut_off(body)? else { break };
            let Some(free) = Bitmap::of(&body).free_from(bitmap).next() else { continue };
            drop(body);
            return step.claim(free.get());
        }
        Ok(None)
    }
}

impl Space for BatchedBitmap {
    fn allocate(&self, step: &mut Step<'_, '_>, role: Role) -> Result<PageNo> {
        if role == Role::Other
            && let Some(page) = self.search(step)?
        {
            return Ok(page);
        }
        let meta = step.latch_meta(Purpose::Allocate)?;
        if role == Role::Primary {
            return step.extend(meta, 1);
        }
        let page = step.claim(0)?.map_or_else(|| step.extend(meta, BATCH_PAGES), Ok)?;
        self.first_bitmap.store(Bitmap::covering(page).get(), Relaxed);
        Ok(page)
    }

    fn free(&self, step: &mut Step<'_, '_>, page: PageNo) -> Result<()> {
        step.mark_free(page)
    }
}

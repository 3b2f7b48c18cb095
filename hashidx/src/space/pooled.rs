//! The allocator that ships.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagecache::PageNo;

use super::free_map::{claim, cut_end, extend, growth, mark_free};
use super::step::{Role, Space, Step};
use crate::error::Result;

/// Any free page serves any role, so the overflow page that one split frees becomes the bucket of
/// the next. Only a change of the file's size needs the metapage, which comes before the bitmaps.
#[derive(Debug, Default)]
pub(crate) struct Pooled {
    /// Where a search starts. Relaxed, for it is only a hint: all is searched before growing.
    first_free: AtomicU32,
}

impl Space for Pooled {
    fn allocate(&self, step: &mut Step<'_, '_>, _: Role) -> Result<PageNo> {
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

    fn free(&self, step: &mut Step<'_, '_>, page: PageNo) -> Result<()> {
        mark_free(step, page)?;
        self.first_free.fetch_min(page.get(), Relaxed);
        Ok(())
    }

    fn shrink(&self, step: Step<'_, '_>, pages: u32) -> Result<bool> {
        cut_end(step, pages)
    }
}

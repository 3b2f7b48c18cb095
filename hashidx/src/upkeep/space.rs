//! Allocating and freeing pages: the second seam between the arms.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagecache::PageNo;

use super::step::Step;
use crate::error::Result;
use crate::instrument::Purpose;

/// What a new page is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Primary,
    /// An overflow page or a page of a list.
    Other,
}

/// An index's way to keep track of its pages. Both calls stage their ops in the step.
pub(crate) trait Space: Debug + Send + Sync {
    fn allocate(&self, step: &mut Step<'_, '_>, role: Role) -> Result<PageNo>;

    fn free(&self, step: &mut Step<'_, '_>, page: PageNo) -> Result<()>;

    /// Whether a thread that needs both latches a bitmap before the metapage, or after it.
    fn latches_bitmap_first(&self) -> bool {
        false
    }
}

/// The tuned arm: any free page serves any role, so the overflow page that one split frees becomes
/// the bucket of the next. Only growing the file needs the metapage.
#[derive(Debug, Default)]
pub(crate) struct Pooled {
    /// Where a search starts. Relaxed, for it is only a hint: all is searched before growing.
    first_free: AtomicU32,
}

impl Space for Pooled {
    fn allocate(&self, step: &mut Step<'_, '_>, _: Role) -> Result<PageNo> {
        let page = match step.claim(self.first_free.load(Relaxed))? {
            Some(page) => page,
            None => {
                let meta = step.latch_meta(Purpose::Allocate)?;
                step.claim(0)?.map_or_else(|| step.extend(meta, Step::growth(&meta.1)), Ok)?
            }
        };
        self.first_free.store(page.get(), Relaxed);
        Ok(page)
    }

    fn free(&self, step: &mut Step<'_, '_>, page: PageNo) -> Result<()> {
        step.mark_free(page)?;
        self.first_free.fetch_min(page.get(), Relaxed);
        Ok(())
    }
}

//! A table as the page table of a `pagecache` pool.

use std::io;

use pagecache::{FrameId, PageId, PageTable, TableSize};

use crate::{BufTable, KeyHasher, TableOptions};

/// Builds the table for a `pagecache` pool.
///
/// ```
/// let pool = pagecache::PoolOptions::new().page_table(buftable::page_table).build()?;
/// # Ok::<(), pagecache::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`TableOptions::build`].
pub fn page_table(size: TableSize) -> io::Result<Box<dyn PageTable>> {
    Ok(Box::new(TableOptions::from(size).build::<PageId>()?))
}

/// Through this trait, `insert` panics where [`BufTable::insert`] fails, which a pool never makes
/// it do.
impl<H: KeyHasher<PageId>> PageTable for BufTable<PageId, H> {
    #[inline]
    fn lookup(&self, page: PageId) -> Option<FrameId> {
        self.lookup(&page)
    }

    fn insert(&self, page: PageId, frame: FrameId) -> Option<FrameId> {
        self.insert(&page, frame).expect("a pool offers only frames of its own that hold no page")
    }

    fn remove(&self, page: PageId, frame: FrameId) -> bool {
        self.remove(&page, frame)
    }

    fn resize(&self, frames: usize) -> io::Result<()> {
        Ok(self.resize(frames)?)
    }
}

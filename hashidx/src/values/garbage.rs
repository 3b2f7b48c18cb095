//! Giving up records. Their parts are freed at once, and their heads left to the cleaner.

use pagecache::{BODY_BYTES, PageNo};
use smallvec::SmallVec;
use wal::Change;

use super::record::{Pages, Record};
use super::usage::Usage;
use crate::error::Result;
use crate::file::IndexFile;
use crate::format::{DEAD_BYTES, Extent, Pointer};

/// The records and pages that one commit gives up.
#[derive(Default)]
pub(crate) struct Garbage {
    extents: SmallVec<[Extent; 2]>,
    pages: Vec<PageNo>,
}

impl Garbage {
    /// Reads the record only if it has parts.
    pub fn add(&mut self, pages: &mut impl Pages, pointer: Pointer) -> Result<()> {
        if pointer.parts > 0 {
            Record::load(pages, pointer)?.for_each_link(pages, |_, link| {
                self.pages.push(link.to);
                Ok(())
            })?;
        }
        self.add_head(pointer);
        Ok(())
    }

    /// For a record whose parts go on under a new head.
    pub fn add_head(&mut self, pointer: Pointer) {
        self.extents.extend(pointer.extents());
    }

    pub fn add_page(&mut self, page: PageNo) {
        self.pages.push(page);
    }

    pub fn bytes(&self) -> i64 {
        self.head_bytes() + (self.pages.len() * BODY_BYTES) as i64
    }

    fn head_bytes(&self) -> i64 {
        self.extents.iter().map(|extent| i64::from(extent.bytes)).sum()
    }

    #[inline]
    pub fn stage<'a>(
        &self,
        file: &'a IndexFile,
        usage: &Usage,
        change: &mut Change<'a>,
    ) -> Result<()> {
        if self.extents.is_empty() && self.pages.is_empty() {
            return Ok(());
        }
        for &Extent { page, bytes, .. } in &self.extents {
            file.check_link(page, page)?;
            usage.add_dead(page, bytes.into());
        }
        change.tally(file, DEAD_BYTES, self.head_bytes());
        self.pages.iter().try_for_each(|&page| file.free(change, page))
    }
}

//! All that knows format version 1, which differs only in having no page versions.
//!
//! Its control file ends before their digest, and so reads like that of a store whose versions a
//! salvage has given up. The first open for writing reads them off the pages, and a crash before
//! they are saved only makes the next open do that again. No page is rewritten.

use pagecache::{PAGE_BYTES, PageId, PageNo, PageVersion, PageVersions};

use super::control::FileEntry;
use super::error::Result;
use super::files::CHUNK_PAGES;
use super::shared::Shared;

/// Whether a control file of this format version goes on after the kept positions.
pub(super) fn has_page_versions(format_version: u32) -> bool {
    format_version > 1
}

impl Shared {
    /// Takes the pages of `files` for the ones that were last written, and saves their versions.
    pub(super) fn adopt_page_versions(&self, files: &[FileEntry]) -> Result<()> {
        let mut buffer = vec![[0; PAGE_BYTES]; CHUNK_PAGES as usize];
        for file in files {
            let page = |number| PageId::new(file.id, PageNo::new(number));
            for first in (0..file.pages).step_by(buffer.len()) {
                let read = self.pool.read_stored(page(first), &mut buffer)?;
                for (bytes, number) in buffer[..read].iter().zip(first..file.pages) {
                    self.versions.table.set(page(number), PageVersion::of(bytes));
                }
            }
        }
        self.save_with_versions(&mut self.ledger.lock(), |_| {})
    }
}

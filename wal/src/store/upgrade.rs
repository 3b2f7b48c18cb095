//! All that knows format version 1, which differs only in having no page versions.
//!
//! Its control file ends before their digest, and so reads like that of a store whose versions a
//! salvage has given up. The first open for writing reads them off the pages, and a crash before
//! they are saved only makes the next open do that again. No page is rewritten.

use pagecache::{PAGE_BYTES, PageId, PageNo, PageVersion, PageVersions};

use super::control::FileEntry;
use super::error::Result;
use super::files::{CHUNK_PAGES, Versions};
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
            for first in (0..file.pages).step_by(buffer.len()) {
                let chunk = &mut buffer[..CHUNK_PAGES.min(file.pages - first) as usize];
                self.adopt_pages(PageId::new(file.id, PageNo::new(first)), chunk)?;
            }
        }
        self.save_with_versions(&mut self.ledger.lock(), |_| {})
    }

    fn adopt_pages(&self, first: PageId, buffer: &mut [[u8; PAGE_BYTES]]) -> Result<()> {
        let ids =
            (first.page().get()..).map(|number| PageId::new(first.file(), PageNo::new(number)));
        let table = &self.versions.table;
        match self.pool.read_stored(first, buffer) {
            Ok(read) => {
                buffer[..read]
                    .iter()
                    .zip(ids)
                    .for_each(|(it, id)| table.set(id, PageVersion::of(it)));
            }
            // A bad sector costs only the calls that need its page.
            Err(pagecache::Error::Io { .. }) if buffer.len() == 1 => {
                table.set(first, Versions::ANY)
            }
            Err(pagecache::Error::Io { .. }) => {
                buffer
                    .chunks_mut(1)
                    .zip(ids)
                    .try_for_each(|(one, id)| self.adopt_pages(id, one))?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

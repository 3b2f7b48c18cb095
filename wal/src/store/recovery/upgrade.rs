//! Upgrades format version 1, which differs only in having no page versions.
//!
//! Its control file ends before their digest, and so reads like that of a store whose versions a
//! salvage has given up. The first open for writing reads them off the pages, and a crash before
//! they are saved only makes the next open do that again. No page is rewritten.

use pagecache::{PAGE_BYTES, PageId, PageNo, PageVersion, PageVersions, Pool};

use crate::store::error::Result;
use crate::store::files::{CHUNK_PAGES, Versions};
use crate::store::format::FileEntry;

/// Takes the pages of `file` for the ones that were last written.
pub fn adopt_page_versions(pool: &Pool, table: &Versions, file: &FileEntry) -> Result<()> {
    let mut buffer = vec![[0; PAGE_BYTES]; CHUNK_PAGES.min(file.pages) as usize];
    (0..file.pages).step_by(CHUNK_PAGES as usize).try_for_each(|first| {
        let chunk = &mut buffer[..CHUNK_PAGES.min(file.pages - first) as usize];
        adopt(pool, table, PageId::new(file.id, PageNo::new(first)), chunk)
    })
}

fn adopt(
    pool: &Pool,
    table: &Versions,
    first: PageId,
    chunk: &mut [[u8; PAGE_BYTES]],
) -> Result<()> {
    let ids = (first.page().get()..).map(|number| PageId::new(first.file(), PageNo::new(number)));
    match pool.read_stored(first, chunk) {
        Ok(read) => {
            chunk[..read].iter().zip(ids).for_each(|(it, id)| table.set(id, PageVersion::of(it)))
        }
        // A bad sector costs only the calls that need its page.
        Err(pagecache::Error::Io { .. }) if chunk.len() == 1 => table.set(first, Versions::ANY),
        Err(pagecache::Error::Io { .. }) => {
            chunk.chunks_mut(1).zip(ids).try_for_each(|(one, id)| adopt(pool, table, id, one))?;
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

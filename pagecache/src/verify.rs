//! Checking a page that comes from the disk.

use crate::page::{Header, VERSION, body, checksum};
use crate::{Body, Error, FileId, Lsn, PAGE_BYTES, PageId, PageNo, Result};

/// Checks a page that was read from a file without a pool, and returns its body.
///
/// A page of nothing but zeros has never been written, and is valid anywhere.
///
/// # Errors
///
/// [`Error::Checksum`], [`Error::Version`] or [`Error::Misplaced`].
pub fn verify_page(bytes: &[u8; PAGE_BYTES], page: PageId) -> Result<&Body> {
    verify_page_lsn(bytes, page).map(|_| body(bytes))
}

/// Like [`verify_page`], but returns the log position of the page's last change.
///
/// # Errors
///
/// Those of [`verify_page`].
pub fn verify_page_lsn(bytes: &[u8; PAGE_BYTES], page: PageId) -> Result<Lsn> {
    let header = Header::of(bytes);
    if header.version == 0 && *bytes == [0; PAGE_BYTES] {
        return Ok(Lsn::default());
    }
    if header.checksum != checksum(bytes) {
        return Err(Error::Checksum { page });
    }
    if header.version != VERSION {
        return Err(Error::Version { page, version: header.version.get() });
    }
    let found = PageId::new(FileId::new(header.file.get()), PageNo::new(header.page.get()));
    if found != page {
        return Err(Error::Misplaced { page, found });
    }
    Ok(Lsn::new(header.lsn.get()))
}

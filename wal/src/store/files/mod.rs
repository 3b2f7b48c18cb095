//! The files of pages on the disk, and the memory of what each page should hold.

mod data;
mod overlay;
mod unlisted;
mod versions;
mod versions_file;

pub(super) use data::{CHUNK_PAGES, DataFiles, page_offset, pages_on_disk};
pub(super) use unlisted::{Unlisted, page_ahead};
pub(super) use versions::Versions;
pub(super) use versions_file::{VersionsDigest, VersionsFile};

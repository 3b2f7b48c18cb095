//! The newest readable version of each page of an index.

use std::sync::Arc;

use pagecache::fs::{Access, Directory};
use pagecache::{FileId, Lsn, PageId, PageNo, Pool, ReadGuard};
use wal::StoreFile;

use crate::error::{Error, Result};
use crate::format::maps::META_PAGE;
use crate::format::meta::{FORMAT_VERSION, Meta};
use crate::options::{Settings, pool_options};

const SUFFIX: &str = ".pages";
/// Pages are read in order, and seldom twice in a row.
const CACHE_BYTES: usize = 1 << 20;

/// The file whose pages have this name in a store's directory.
pub(super) fn file_named(name: &str) -> Option<FileId> {
    let id = FileId::new(name.strip_suffix(SUFFIX)?.parse().ok()?);
    (name == format!("{id}{SUFFIX}")).then_some(id)
}

/// Recovery rewinds, or cuts off, the pages that were written after the log's good part ends. They
/// may be the only place that old entries have moved to, so those come from the original file.
pub(super) struct Pages {
    id: FileId,
    original: Pool,
    original_count: u32,
    recovered: Option<StoreFile>,
    log_end: Lsn,
}

impl Pages {
    pub fn open(
        dir: &Arc<dyn Directory>,
        id: FileId,
        recovered: Option<StoreFile>,
        log_end: Lsn,
    ) -> Result<Self> {
        let options = pool_options(CACHE_BYTES).file_system(dir.clone());
        let (original, name) = (options.background_writer(false).build()?, format!("{id}{SUFFIX}"));
        let mut original_count = 0;
        if super::names_in(&**dir, "")?.contains(&name) {
            original.open_file(id, name, Access::Read)?;
            original_count = original.page_count(id)?;
        }
        Ok(Self { id, original, original_count, recovered, log_end })
    }

    pub fn count(&self) -> u32 {
        self.original_count.max(self.recovered.as_ref().map_or(0, StoreFile::page_count))
    }

    /// Whether a page at `lsn` shows commits that were not replayed.
    pub fn is_ahead(&self, lsn: Lsn) -> bool {
        lsn > self.log_end
    }

    /// `Ok(None)` for a page that the index has given up, and an error for one that is damaged.
    pub fn read(&self, page: PageNo) -> Result<Option<ReadGuard<'_>>> {
        let original = self.original.read(PageId::new(self.id, page));
        match (&self.recovered, original) {
            (_, Ok(body)) if self.is_ahead(body.lsn()) => Ok(Some(body)),
            (Some(file), _) if page.get() < file.page_count() => Ok(Some(file.read(page)?)),
            (Some(_), _) => Ok(None),
            (None, original) => Ok(Some(original?)),
        }
    }

    /// What the metapage says, if it can be read.
    pub fn settings(&self) -> Result<Option<Settings>> {
        let Ok(Some(body)) = self.read(META_PAGE) else { return Ok(None) };
        if let Some(version) = Meta::version(&body).ok().filter(|&it| it > FORMAT_VERSION) {
            let name = self.recovered.as_ref().map_or("", StoreFile::name).to_owned();
            return Err(Error::NewerFormat { name, version, version_max: FORMAT_VERSION });
        }
        Ok(Meta::of(&body).ok().map(Meta::settings))
    }
}

//! The newest readable version of each page of an index.

use pagecache::{Lsn, PageNo, ReadGuard};
use wal::{RawFile, StoreFile};

use crate::error::{Error, Result};
use crate::format::maps::META_PAGE;
use crate::format::meta::{FORMAT_VERSION, Meta};
use crate::options::Settings;

/// Recovery rewinds, or cuts off, the pages that were written after the log's good part ends. They
/// may be the only place that old entries have moved to, so those come from the original file.
pub(super) struct Pages {
    pub original: RawFile,
    pub recovered: Option<StoreFile>,
    pub log_end: Lsn,
}

impl Pages {
    pub fn count(&self) -> u32 {
        self.original.page_count().max(self.recovered.as_ref().map_or(0, StoreFile::page_count))
    }

    /// Whether a page at `lsn` shows commits that were not replayed.
    pub fn is_ahead(&self, lsn: Lsn) -> bool {
        lsn > self.log_end
    }

    /// `Ok(None)` for a page that the index has given up, and an error for one that is damaged.
    pub fn read(&self, page: PageNo) -> Result<Option<ReadGuard<'_>>> {
        match (&self.recovered, self.original.read(page)) {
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

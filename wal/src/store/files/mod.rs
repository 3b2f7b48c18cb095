//! The files of pages: their list, their bytes on the disk, and what each page should hold.
//!
//! Nothing here logs. Callers see to it that the log explains each change.

mod catalog;
mod data;
mod durable;
mod file;
mod free_map;
mod overlay;
mod past;
mod versions;
mod versions_file;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use data::{CHUNK_PAGES, DataFiles, page_offset, pages_on_disk};
pub use file::FileState;
use pagecache::FileId;
use pagecache::fs::Access;
use pagecache::sync::native::RwLock;
pub use versions::Versions;
pub use versions_file::VersionsFile;

use self::catalog::Catalog;
use super::error::{Result, StoreError};
use super::format::{Checkpoint, FileEntry};
use super::storage::{Mode, Storage};

/// Each takes a file descriptor, and a place in the control file.
const FILES_MAX: usize = 16_384;

/// Keeps the catalog, the pool's files and the page versions in step.
pub struct Files {
    storage: Arc<Storage>,
    pub catalog: RwLock<Catalog>,
    pub data: DataFiles,
    pub versions: VersionsFile,
}

impl Files {
    pub fn new(storage: Arc<Storage>, data: DataFiles, versions: VersionsFile) -> Self {
        Self { storage, catalog: RwLock::default(), data, versions }
    }

    pub fn get(&self, file: FileId) -> Result<Arc<FileState>> {
        self.catalog.read().get(file).cloned().ok_or(StoreError::FileRemoved { file })
    }

    pub fn id_for_new_file(&self, name: &str) -> Result<FileId> {
        let catalog = self.catalog.read();
        if catalog.named(name).is_some() {
            return Err(StoreError::FileExists { name: name.to_owned() });
        }
        if catalog.files().len() >= FILES_MAX {
            return Err(StoreError::LimitReached { what: "files", limit: FILES_MAX as u64 });
        }
        let last = catalog.last_file().get();
        drop(catalog);
        // A file that has the name already is somebody else's.
        for id in (last..u32::MAX).map(|before| FileId::new(before + 1)) {
            if !self.storage.dir.has_data_file(id)? {
                return Ok(id);
            }
        }
        Err(StoreError::LimitReached { what: "files ever created", limit: u32::MAX.into() })
    }

    /// Opens a file in the pool, and does not list it yet. `access` says whether it may exist.
    pub fn attach(&self, entry: &FileEntry, access: Access) -> Result<FileState> {
        self.data.attach(&self.storage.pool, entry, access)?;
        self.versions.grow(entry.id, entry.pages)?;
        Ok(FileState::new(entry, &self.storage.settings.handlers))
    }

    /// Opens and lists the files as `checkpoint` saw them.
    pub fn attach_all(&self, checkpoint: &Checkpoint) -> Result<()> {
        // The versions were saved a little later than the files were listed.
        self.versions.table.retain(|file| checkpoint.lists(file));
        for file in &checkpoint.files {
            self.versions.table.cut(file.id, file.pages);
        }
        let mut catalog = Catalog::new(checkpoint);
        for file in &checkpoint.files {
            catalog.insert(self.attach(file, Access::Create)?);
        }
        *self.catalog.write() = catalog;
        Ok(())
    }

    /// Secures the space for `file` to grow to `pages` pages, and leaves the log its reserve.
    pub fn extend(&self, file: FileId, pages: u32) -> Result<()> {
        let storage = &*self.storage;
        let extend = || storage.pool.extend(file, pages).map_err(|error| storage.explain(error));
        let grow = || self.versions.grow_with(file, pages, extend);
        storage.with_log_space(|| match storage.is(Mode::ReadOnly) {
            // Recovery only takes back what the files had.
            true => grow(),
            false => {
                storage.log.with_reserve_held(grow).map_err(|error| storage.log_failed(error))?
            }
        })
    }

    /// Gives up the space of a file's pages past those that are `kept`, or of the whole file. Waits
    /// for their latches.
    pub fn cut(&self, file: &FileState, kept: Option<u32>) -> Result<()> {
        let synced = self.storage.log.synced();
        assert!(synced >= file.resized_at(), "the log explains each short or missing file");
        self.cut_to(file, kept)
    }

    /// Like [`Files::cut`], also for an extension that was never logged.
    pub fn cut_to(&self, file: &FileState, kept: Option<u32>) -> Result<()> {
        let pool = &self.storage.pool;
        file.cutting.store(true, Ordering::Relaxed);
        let cut = match kept {
            Some(pages) => pool.truncate(file.id, pages),
            None => pool.drop_file(file.id).map(|()| self.delete(file.id)),
        };
        file.cutting.store(false, Ordering::Relaxed);
        cut.map_err(|error| self.storage.poison(self.storage.explain(error)))?;
        self.versions.table.cut(file.id, kept.unwrap_or(0));
        Ok(())
    }

    /// Deletes a file that has been removed. If that fails, the next open does it.
    fn delete(&self, file: FileId) {
        match self.data.remove(file) {
            Ok(()) => self.catalog.write().note_deleted(file),
            Err(error) => tracing::warn!(%error, "a removed file stays on the disk"),
        }
    }
}

//! Opening, growing, cutting and dropping the files of a pool.

use std::io;
use std::path::Path;

use super::core::Core;
use super::handle::Pool;
#[cfg(doc)]
use crate::Error;
use crate::fs::{Access, Caching, File};
use crate::{FileId, PAGE_BYTES, PageId, Result};

impl Pool {
    /// Opens the file at `path` under the id `file`.
    ///
    /// Each page records the id, so a file must be opened under the same one every time. A file
    /// that is open for writing is locked against other writers. Bytes past the last whole page, as
    /// a crash in mid-extension may leave, are not counted as a page.
    ///
    /// With [`Access::Create`] or [`Access::CreateNew`], this also makes the file's name durable.
    ///
    /// # Errors
    ///
    /// [`Error::Locked`], [`Error::FileIdTaken`], [`Error::Poisoned`], or [`Error::Io`], as at the
    /// process's limit of open files: each file keeps a descriptor until [`Pool::drop_file`].
    pub fn open_file(&self, file: FileId, path: impl AsRef<Path>, access: Access) -> Result<()> {
        self.core.cache.poison.check()?;
        self.core.disk.files.open_path(file, path.as_ref(), access)
    }

    /// Like [`Pool::open_file`], for a file that `open` provides, such as one in an open
    /// [`Directory`](crate::fs::Directory). Here `path` only serves messages.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::open_file`].
    pub fn open_file_with(
        &self,
        file: FileId,
        path: &Path,
        access: Access,
        open: impl FnOnce(Caching) -> io::Result<Box<dyn File>>,
    ) -> Result<()> {
        self.core.cache.poison.check()?;
        self.core.disk.files.open_with(file, path, access, open)
    }

    /// Fills `into` with the pages that the file holds from `first` on, unchecked and whatever the
    /// pool has cached, and returns how many there were. A page that is being written may be torn.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownFile`], [`Error::Io`] or [`Error::Poisoned`].
    pub fn read_stored(&self, first: PageId, into: &mut [[u8; PAGE_BYTES]]) -> Result<usize> {
        self.core.cache.poison.check()?;
        self.core.disk.files.get(first.file())?.read_stored(first.page(), into)
    }

    /// The length of a file in pages.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownFile`].
    pub fn page_count(&self, file: FileId) -> Result<u32> {
        self.core.cache.poison.check_process()?;
        self.core.disk.files.page_count(file)
    }

    /// Grows a file to at least `pages` pages, and secures their disk space where the file system
    /// can. New pages read as zeros. The length is durable after the next [`Pool::flush`].
    ///
    /// The caller may hold latches, except on pages that a concurrent truncation cuts off.
    ///
    /// # Errors
    ///
    /// [`Error::Io`], as on a full disk, leaves the pool usable and the page count as it was.
    /// Otherwise [`Error::UnknownFile`], [`Error::ReadOnly`] or [`Error::Poisoned`].
    pub fn extend(&self, file: FileId, pages: u32) -> Result<()> {
        self.core.cache.poison.check()?;
        self.core.disk.files.get(file)?.extend(pages)
    }

    /// Cuts a file to at most `pages` pages, discarding changes to those cut off. The length is
    /// durable after the next [`Pool::flush`].
    ///
    /// It waits for the latches on the pages that go. The caller may hold others, provided
    /// that they come earlier in its latch order and that no concurrent truncation cuts them off.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] poisons the pool, because the changes are gone but the old pages are not.
    /// Otherwise [`Error::UnknownFile`], [`Error::ReadOnly`] or [`Error::Poisoned`].
    pub fn truncate(&self, file: FileId, pages: u32) -> Result<()> {
        let Core { cache, disk, .. } = &*self.core;
        cache.poison.check()?;
        let file = disk.files.get(file)?;
        let _resizing = file.lock_for_resize()?;
        if pages <= file.page_count() {
            disk.discard_from(cache, &file, pages);
            cache.poison.check()?;
            file.truncate().map_err(|error| cache.poison.fail(error))?;
        }
        Ok(())
    }

    /// Discards a file's pages, dirty ones too, closes it and frees its id. The file stays on
    /// disk: remove it afterwards, or flush beforehand to keep its changes.
    ///
    /// It waits for the latches on the file's pages, so the caller must hold none.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownFile`].
    pub fn drop_file(&self, file: FileId) -> Result<()> {
        let Core { cache, disk, .. } = &*self.core;
        cache.poison.check_process()?;
        let file = disk.files.get(file)?;
        file.mark_dropped()?;
        disk.discard_from(cache, &file, 0);
        disk.files.remove(&file);
        Ok(())
    }
}

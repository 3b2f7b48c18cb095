//! The files of a pool: opening, growing, cutting and dropping them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::{Mutex, MutexGuard, RwLock};
use zerocopy::{FromZeros, IntoBytes};

use super::{Core, Pool};
use crate::fs::{Access, Caching, File, FileSystem, Sharing};
use crate::page::{self, Buffer, PAGE_BYTES};
use crate::{Error, FileId, PageId, PageNo, Result};

pub(super) struct Files {
    file_system: Arc<dyn FileSystem>,
    caching: Caching,
    /// Never held across I/O.
    open: RwLock<BTreeMap<FileId, Arc<OpenFile>>>,
}

pub(super) struct OpenFile {
    id: FileId,
    path: Arc<Path>,
    /// Read-locked for each I/O, and `None` once the pool is closed.
    file: RwLock<Option<Box<dyn File>>>,
    writable: bool,
    /// Raised (Release) once the space exists; lowered only under the write lock of `Files::open`.
    page_count: AtomicU32,
    /// Held while the length changes. True once the file is dropped.
    resizing: Mutex<bool>,
    /// Set (Release) after each write, and cleared (Acquire) before the sync that covers it.
    unsynced: AtomicBool,
}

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
        let (path, file_system) = (path.as_ref(), &self.core.files.file_system);
        self.open_file_with(file, path, access, |caching| match (access, path.file_name()) {
            (Access::Create | Access::CreateNew, Some(name)) => {
                let dir = file_system.open_dir(path.parent().unwrap_or(path))?;
                let file = dir.open(name.as_ref(), access, caching)?;
                dir.sync_dir("".as_ref()).map(|()| file)
            }
            _ => file_system.open(path, access, caching),
        })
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
        self.core.check_poison()?;
        let (files, path) = (&self.core.files, Arc::from(path));
        if files.get(file).is_ok() {
            return Err(Error::FileIdTaken(file));
        }
        let opened = open(files.caching).map_err(failed("open", &path))?;
        let opened = Arc::new(OpenFile::new(file, path, opened, access != Access::Read)?);
        match files.open.write().entry(file) {
            Entry::Vacant(entry) => _ = entry.insert(opened.clone()),
            Entry::Occupied(_) => return Err(Error::FileIdTaken(file)),
        }
        Ok(())
    }

    /// Fills `into` with the pages that the file holds from `first` on, unchecked and whatever the
    /// pool has cached, and returns how many there were. A page that is being written may be torn.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownFile`], [`Error::Io`] or [`Error::Poisoned`].
    pub fn read_stored(&self, first: PageId, into: &mut [[u8; PAGE_BYTES]]) -> Result<usize> {
        self.core.check_poison()?;
        let (file, offset) = (self.core.files.get(first.file())?, page::offset(first.page().get()));
        let mut aligned = vec![Buffer::new_zeroed(); into.len()];
        let bytes = file.io("read", |file| file.read_full_at(aligned.as_mut_bytes(), offset))?;
        into.as_flattened_mut().copy_from_slice(aligned.as_bytes());
        Ok(bytes / PAGE_BYTES)
    }

    /// The length of a file in pages.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownFile`].
    pub fn page_count(&self, file: FileId) -> Result<u32> {
        self.core.check_process()?;
        let open = self.core.files.open.read();
        open.get(&file).map(|open| open.page_count()).ok_or(Error::UnknownFile(file))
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
        self.core.check_poison()?;
        let file = self.core.files.get(file)?;
        let _resizing = file.lock_for_resize()?;
        let before = file.page_count();
        if pages > before {
            let (offset, bytes) = (page::offset(before), page::offset(pages - before));
            // A failure may have taken the rest of the disk. If that cannot be given back, the
            // file only ends in zeros.
            let allocated = file.io("extend", |file| {
                file.allocate(offset, bytes).inspect_err(|_| _ = file.set_size(offset))
            });
            file.unsynced.store(true, Ordering::Release);
            allocated?;
            file.page_count.store(pages, Ordering::Release);
        }
        Ok(())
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
        self.core.check_poison()?;
        let file = self.core.files.get(file)?;
        let _resizing = file.lock_for_resize()?;
        if pages <= file.page_count() {
            self.core.discard_from(&file, pages);
            self.core.check_poison()?;
            let cut = file.io("truncate", |file| file.set_size(page::offset(pages)));
            cut.map_err(|error| self.core.fail(error))?;
            file.unsynced.store(true, Ordering::Release);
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
        self.core.check_process()?;
        let open = self.core.files.get(file)?;
        // Not held while discarding, which waits for latches: a holder may be about to resize.
        if std::mem::replace(&mut *open.resizing.lock(), true) {
            return Err(Error::UnknownFile(file));
        }
        self.core.discard_from(&open, 0);
        self.core.files.open.write().remove(&file);
        open.close();
        Ok(())
    }
}

impl Core {
    /// Syncs the files that were changed.
    pub(super) fn sync_files(&self) -> Result<()> {
        for file in self.files.all() {
            if file.unsynced.swap(false, Ordering::Acquire) {
                match file.io("sync", |file| file.sync()) {
                    // It has been dropped meanwhile.
                    Err(Error::UnknownFile(_)) => self.check_poison()?,
                    synced => synced.map_err(|error| self.fail(error))?,
                }
            }
        }
        Ok(())
    }

    /// Lowers a file's page count, and returns once no frame holds or writes a page past it.
    fn discard_from(&self, file: &OpenFile, pages: u32) {
        let no_loads = self.files.open.write();
        file.page_count.store(pages, Ordering::Relaxed);
        drop(no_loads);
        for (id, frame) in self.all_frames().filter(|(_, frame)| frame.state().is_labelled()) {
            let page = frame.page();
            if page.file() == file.id
                && page.page().get() >= pages
                && let Some(_latch) = self.frames.latch::<true>(id, page)
            {
                self.write_back.wait_for(frame);
                self.discard(frame);
            }
        }
    }
}

impl Files {
    pub(super) fn new(file_system: Arc<dyn FileSystem>, caching: Caching) -> Self {
        Self { file_system, caching, open: RwLock::default() }
    }

    pub(super) fn get(&self, file: FileId) -> Result<Arc<OpenFile>> {
        self.open.read().get(&file).cloned().ok_or(Error::UnknownFile(file))
    }

    /// Calls `then` while `page` exists and its file cannot shrink.
    pub(super) fn with_page<T>(
        &self,
        page: PageId,
        for_writing: bool,
        then: impl FnOnce(&Arc<OpenFile>) -> T,
    ) -> Result<T> {
        let open = self.open.read();
        let Some(file) = open.get(&page.file()) else {
            return Err(Error::UnknownFile(page.file()));
        };
        let page_count = file.page_count();
        if page.page().get() >= page_count {
            return Err(Error::OutOfRange { page, page_count });
        }
        if for_writing && !file.writable {
            return Err(Error::ReadOnly(file.id));
        }
        Ok(then(file))
    }

    fn all(&self) -> Vec<Arc<OpenFile>> {
        self.open.read().values().cloned().collect()
    }

    pub(super) fn close(&self) {
        self.all().iter().for_each(|file| file.close());
    }

    /// Returns once every change of length that was under way has ended.
    pub(super) fn wait_for_resizes(&self) {
        self.all().iter().for_each(|file| drop(file.resizing.lock()));
    }
}

impl OpenFile {
    fn new(id: FileId, path: Arc<Path>, file: Box<dyn File>, writable: bool) -> Result<Self> {
        if writable && !file.try_lock(Sharing::Exclusive).map_err(failed("lock", &path))? {
            return Err(Error::Locked { path });
        }
        let pages = file.size().and_then(|bytes| {
            u32::try_from(bytes / PAGE_BYTES as u64).map_err(|_| io::ErrorKind::FileTooLarge.into())
        });
        Ok(Self {
            id,
            page_count: AtomicU32::new(pages.map_err(failed("open", &path))?),
            path,
            file: RwLock::new(Some(file)),
            writable,
            resizing: Mutex::new(false),
            // A process that was killed may have left writes that only the system's cache holds.
            unsynced: AtomicBool::new(writable),
        })
    }

    fn io<T>(
        &self,
        action: &'static str,
        io: impl FnOnce(&dyn File) -> io::Result<T>,
    ) -> Result<T> {
        let file = self.file.read();
        io(file.as_deref().ok_or(Error::UnknownFile(self.id))?).map_err(failed(action, &self.path))
    }

    /// Releases the file's lock now, whoever still refers to it.
    fn close(&self) {
        *self.file.write() = None;
    }

    pub(super) fn is_writable(&self) -> bool {
        self.writable
    }

    pub(super) fn page_count(&self) -> u32 {
        self.page_count.load(Ordering::Acquire)
    }

    fn lock_for_resize(&self) -> Result<MutexGuard<'_, bool>> {
        if !self.writable {
            return Err(Error::ReadOnly(self.id));
        }
        let dropped = self.resizing.lock();
        if *dropped { Err(Error::UnknownFile(self.id)) } else { Ok(dropped) }
    }

    /// Reads whole pages. A file that somebody else has cut short is an error, not zeros.
    pub(super) fn read(&self, first: PageNo, into: &mut [u8]) -> Result<()> {
        self.io("read", |file| {
            let bytes = file.read_full_at(into, page::offset(first.get()))?;
            if bytes == into.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        })
    }

    pub(super) fn write(&self, first: PageNo, bytes: &[u8]) -> Result<()> {
        let written = self.io("write", |file| file.write_all_at(bytes, page::offset(first.get())));
        self.unsynced.store(true, Ordering::Release);
        written
    }
}

fn failed(action: &'static str, path: &Arc<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.clone(), source }
}

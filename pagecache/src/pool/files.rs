//! The files of a pool: opening, growing, cutting and dropping them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::{Mutex, MutexGuard, RwLock};
use rustix::io::Errno;

use super::{Core, Pool};
use crate::fs::{Access, Caching, File, FileSystem};
use crate::page::{self, PAGE_BYTES};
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
    file: Box<dyn File>,
    writable: bool,
    /// Raised (Release) once the space exists; lowered only under the write lock of `Files::open`.
    page_count: AtomicU32,
    /// Held while the length changes. True once the file is dropped.
    resizing: Mutex<bool>,
    /// Set (Release) after each write, and cleared (Acquire) before the sync that covers it.
    unsynced: AtomicBool,
    /// The file's directory, while its name may not be durable.
    unsynced_dir: Mutex<Option<PathBuf>>,
}

impl Pool {
    /// Opens the file at `path` under the id `file`.
    ///
    /// Each page records the id, so a file must be opened under the same one every time. The pool
    /// takes no lock: its owner must keep other writers away. Bytes past the last whole page, as a
    /// crash in mid-extension may leave, are not counted as a page.
    ///
    /// With [`Access::Create`] or [`Access::CreateNew`], the next [`Pool::flush`] also makes the
    /// file's name durable.
    ///
    /// # Errors
    ///
    /// [`Error::FileIdTaken`], [`Error::Poisoned`], or [`Error::Io`], as at the process's limit of
    /// open files: each file keeps a descriptor until [`Pool::drop_file`].
    pub fn open_file(&self, file: FileId, path: impl AsRef<Path>, access: Access) -> Result<()> {
        self.core.check_poison()?;
        let files = &self.core.files;
        if files.get(file).is_ok() {
            return Err(Error::FileIdTaken(file));
        }
        let opened = Arc::new(OpenFile::open(files, file, path.as_ref().into(), access)?);
        match files.open.write().entry(file) {
            Entry::Vacant(entry) => _ = entry.insert(opened.clone()),
            Entry::Occupied(_) => return Err(Error::FileIdTaken(file)),
        }
        Ok(())
    }

    /// The length of a file in pages.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownFile`].
    pub fn page_count(&self, file: FileId) -> Result<u32> {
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
            let give_back = |_: &io::Error| _ = file.file.set_size(offset);
            let allocated = file.file.allocate(offset, bytes).inspect_err(give_back);
            file.unsynced.store(true, Ordering::Release);
            allocated.map_err(failed("extend", &file.path))?;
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
            let cut = file.file.set_size(page::offset(pages));
            cut.map_err(failed("truncate", &file.path)).map_err(|error| self.core.fail(error))?;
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
        let open = self.core.files.get(file)?;
        // Not held while discarding, which waits for latches: a holder may be about to resize.
        if std::mem::replace(&mut *open.resizing.lock(), true) {
            return Err(Error::UnknownFile(file));
        }
        self.core.discard_from(&open, 0);
        self.core.files.open.write().remove(&file);
        Ok(())
    }
}

impl Core {
    /// Syncs the files that were changed, and the directories of those that may be new.
    pub(super) fn sync_files(&self) -> Result<()> {
        let files = self.files.all();
        for file in files.iter().filter(|file| file.unsynced.swap(false, Ordering::Acquire)) {
            file.file.sync().map_err(|error| self.fail(failed("sync", &file.path)(error)))?;
        }
        let mut synced = BTreeSet::new();
        for file in &files {
            let mut unsynced_dir = file.unsynced_dir.lock();
            if let Some(dir) = unsynced_dir.as_deref().filter(|&dir| !synced.contains(dir)) {
                self.sync_dir(dir)?;
            }
            synced.extend(unsynced_dir.take());
        }
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.files.file_system.sync_dir(dir).map_err(|source| {
            // Without a descriptor no sync was tried, so nothing can have been lost.
            let untried =
                matches!(Errno::from_io_error(&source), Some(Errno::MFILE | Errno::NFILE));
            let error = failed("sync", &dir.into())(source);
            if untried { error } else { self.fail(error) }
        })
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

    /// Returns once every change of length that was under way has ended.
    pub(super) fn wait_for_resizes(&self) {
        self.all().iter().for_each(|file| drop(file.resizing.lock()));
    }
}

impl OpenFile {
    fn open(files: &Files, id: FileId, path: Arc<Path>, access: Access) -> Result<Self> {
        let may_be_new = matches!(access, Access::Create | Access::CreateNew);
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let dir = may_be_new.then(|| files.file_system.absolute(dir)).transpose();
        let unsynced_dir = Mutex::new(dir.map_err(failed("open", &path))?);
        let file = files.file_system.open(&path, access, files.caching);
        let file = file.map_err(failed("open", &path))?;
        let pages = file.size().and_then(|bytes| {
            u32::try_from(bytes / PAGE_BYTES as u64).map_err(|_| io::ErrorKind::FileTooLarge.into())
        });
        let writable = access != Access::Read;
        Ok(Self {
            id,
            page_count: AtomicU32::new(pages.map_err(failed("open", &path))?),
            path,
            file,
            writable,
            resizing: Mutex::new(false),
            // A process that was killed may have left writes that only the system's cache holds.
            unsynced: AtomicBool::new(writable),
            unsynced_dir,
        })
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
        let whole = self.file.read_full_at(into, page::offset(first.get())).and_then(|bytes| {
            if bytes == into.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        });
        whole.map_err(failed("read", &self.path))
    }

    pub(super) fn write(&self, first: PageNo, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(bytes, page::offset(first.get()));
        self.unsynced.store(true, Ordering::Release);
        written.map_err(failed("write", &self.path))
    }
}

fn failed(action: &'static str, path: &Arc<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.clone(), source }
}

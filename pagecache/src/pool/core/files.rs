//! The open files of a pool, and their lengths.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use zerocopy::{FromZeros, IntoBytes};

use super::poison::Poison;
use crate::fs::{Access, Caching, File, FileSystem, ReadAt, Sharing};
use crate::page::{self, Buffer, PAGE_BYTES};
use crate::sync::native::{FairGuard, FairMutex, RwLock};
use crate::{Error, FileId, PageId, PageNo, Result};

/// So long a write goes on to the disk at once: left to pile up, such writes would make one sync
/// stall the log's. Scattered pages are left to the system, as they often change again.
const WRITEBACK_BYTES_MIN: usize = 16 * PAGE_BYTES;

pub(crate) struct Files {
    file_system: Arc<dyn FileSystem>,
    caching: Caching,
    /// Never held across I/O.
    open: RwLock<BTreeMap<FileId, Arc<OpenFile>>>,
}

pub(crate) struct OpenFile {
    id: FileId,
    path: Arc<Path>,
    /// Read-locked for each I/O, and `None` once the pool is closed.
    file: RwLock<Option<Box<dyn File>>>,
    writable: bool,
    /// Raised (Release) once the space exists; lowered only under the write lock of `Files::open`.
    page_count: AtomicU32,
    /// Held while the length changes. True once the file is dropped.
    resizing: FairMutex<bool>,
    /// Set (Release) after each write, and cleared (Acquire) before the sync that covers it.
    unsynced: AtomicBool,
}

impl Files {
    pub(crate) fn new(file_system: Arc<dyn FileSystem>, caching: Caching) -> Self {
        Self { file_system, caching, open: RwLock::default() }
    }

    /// Opens the file at `path`, and if it may be new, makes its name durable.
    pub(crate) fn open_path(&self, id: FileId, path: &Path, access: Access) -> Result<()> {
        self.open_with(id, path, access, |caching| match (access, path.file_name()) {
            (Access::Create | Access::CreateNew, Some(name)) => {
                let dir = self.file_system.open_dir(path.parent().unwrap_or(path))?;
                let file = dir.open(name.as_ref(), access, caching)?;
                dir.sync_dir("".as_ref()).map(|()| file)
            }
            _ => self.file_system.open(path, access, caching),
        })
    }

    pub(crate) fn open_with(
        &self,
        id: FileId,
        path: &Path,
        access: Access,
        open: impl FnOnce(Caching) -> io::Result<Box<dyn File>>,
    ) -> Result<()> {
        if self.get(id).is_ok() {
            return Err(Error::FileIdTaken(id));
        }
        let path = Arc::from(path);
        let opened = open(self.caching).map_err(failed("open", &path))?;
        let opened = Arc::new(OpenFile::new(id, path, opened, access != Access::Read)?);
        match self.open.write().entry(id) {
            // A clone, so that a refused file is closed outside the lock.
            Entry::Vacant(entry) => _ = entry.insert(opened.clone()),
            Entry::Occupied(_) => return Err(Error::FileIdTaken(id)),
        }
        Ok(())
    }

    /// Closes a file and frees its id.
    pub(crate) fn remove(&self, file: &OpenFile) {
        self.open.write().remove(&file.id);
        file.close();
    }

    pub(crate) fn page_count(&self, file: FileId) -> Result<u32> {
        self.open.read().get(&file).map(|open| open.page_count()).ok_or(Error::UnknownFile(file))
    }

    /// Lowers a file's page count. No load of a page past it begins afterwards.
    pub(crate) fn lower_page_count(&self, file: &OpenFile, pages: u32) {
        assert!(pages <= file.page_count(), "the file has no space for the new count");
        let _no_loads = self.open.write();
        // Relaxed: the lock orders it.
        file.page_count.store(pages, Ordering::Relaxed);
    }

    /// Syncs the files that were changed.
    pub(crate) fn sync(&self, poison: &Poison) -> Result<()> {
        for file in self.all() {
            if file.unsynced.swap(false, Ordering::Acquire) {
                match file.io("sync", |file| file.sync()) {
                    // It has been dropped meanwhile.
                    Err(Error::UnknownFile(_)) => poison.check()?,
                    synced => synced.map_err(|error| poison.fail(error))?,
                }
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, file: FileId) -> Result<Arc<OpenFile>> {
        self.open.read().get(&file).cloned().ok_or(Error::UnknownFile(file))
    }

    /// Calls `then` while `page` exists and its file cannot shrink.
    pub(crate) fn with_page<T>(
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

    /// Reads some bytes of `page`, unless that fails or must be aligned.
    pub(crate) fn read_piece(&self, page: PageId, offset: usize, into: &mut [u8]) -> bool {
        let read = &mut ReadAt::new(into, page::offset(page.page().get()) + offset as u64);
        self.caching == Caching::Cached
            && self
                .get(page.file())
                .and_then(|it| it.io("read", |file| read.complete(file)))
                .is_ok()
    }

    fn all(&self) -> Vec<Arc<OpenFile>> {
        self.open.read().values().cloned().collect()
    }

    pub(crate) fn close(&self) {
        self.all().iter().for_each(|file| file.close());
    }

    /// Returns once every change of length that was under way has ended.
    pub(crate) fn wait_for_resizes(&self) {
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
            resizing: FairMutex::new(false),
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

    pub(crate) fn id(&self) -> FileId {
        self.id
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.writable
    }

    pub(crate) fn page_count(&self) -> u32 {
        self.page_count.load(Ordering::Acquire)
    }

    pub(crate) fn lock_for_resize(&self) -> Result<FairGuard<'_, bool>> {
        if !self.writable {
            return Err(Error::ReadOnly(self.id));
        }
        let dropped = self.resizing.lock();
        if *dropped { Err(Error::UnknownFile(self.id)) } else { Ok(dropped) }
    }

    /// Refuses every later change of length. The lock is not kept, because the caller goes on to
    /// wait for latches, whose holders may be about to resize.
    pub(crate) fn mark_dropped(&self) -> Result<()> {
        let was_dropped = std::mem::replace(&mut *self.resizing.lock(), true);
        if was_dropped { Err(Error::UnknownFile(self.id)) } else { Ok(()) }
    }

    pub(crate) fn extend(&self, pages: u32) -> Result<()> {
        let _resizing = self.lock_for_resize()?;
        let before = self.page_count();
        if pages > before {
            let (offset, bytes) = (page::offset(before), page::offset(pages - before));
            // A failure may have taken the rest of the disk. If that cannot be given back, the
            // file only ends in zeros.
            let allocated = self.io("extend", |file| {
                file.allocate(offset, bytes).inspect_err(|_| _ = file.set_size(offset))
            });
            self.unsynced.store(true, Ordering::Release);
            allocated?;
            self.page_count.store(pages, Ordering::Release);
        }
        Ok(())
    }

    /// Cuts the file to its page count. The caller has locked it for a resize.
    pub(crate) fn truncate(&self) -> Result<()> {
        self.io("truncate", |file| file.set_size(page::offset(self.page_count())))?;
        self.unsynced.store(true, Ordering::Release);
        Ok(())
    }

    /// Reads pages up to the end of the file, and returns how many there were.
    pub(crate) fn read_stored(&self, first: PageNo, into: &mut [page::Page]) -> Result<usize> {
        let (mut aligned, offset) =
            (vec![Buffer::new_zeroed(); into.len()], page::offset(first.get()));
        let bytes = self.io("read", |file| file.read_full_at(aligned.as_mut_bytes(), offset))?;
        into.as_flattened_mut().copy_from_slice(aligned.as_bytes());
        Ok(bytes / PAGE_BYTES)
    }

    /// Reads whole pages. A file that somebody else has cut short is an error, not zeros.
    pub(crate) fn read(&self, first: PageNo, into: &mut [u8]) -> Result<()> {
        self.io("read", |file| ReadAt::new(into, page::offset(first.get())).complete(file))
    }

    pub(crate) fn read_many(&self, reads: &mut [ReadAt<'_>]) -> Result<()> {
        self.io("read", |file| file.read_many(reads))
    }

    pub(crate) fn write(&self, first: PageNo, bytes: &[u8]) -> Result<()> {
        let offset = page::offset(first.get());
        let written = self.io("write", |file| {
            file.write_all_at(bytes, offset)?;
            if bytes.len() >= WRITEBACK_BYTES_MIN {
                file.start_writeback(offset, bytes.len() as u64);
            }
            Ok(())
        });
        self.unsynced.store(true, Ordering::Release);
        written
    }
}

fn failed(action: &'static str, path: &Arc<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.clone(), source }
}

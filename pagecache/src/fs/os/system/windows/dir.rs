//! A directory, reached through a path that cannot change.
//!
//! Win32 opens nothing relative to a handle. So the path is rid of its links, and a handle that
//! shares no deletion keeps the directory and its ancestors from being renamed or removed.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Result};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{self, Component, Path, PathBuf};
use std::ptr;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_NOT_SUPPORTED,
};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_ADD_FILE, FILE_ADD_SUBDIRECTORY, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_DELETE_ON_CLOSE, FILE_FLAG_NO_BUFFERING, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_FLAG_OVERLAPPED, FILE_LIST_DIRECTORY, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, GetDiskFreeSpaceExW,
};

use super::dir_lock::DirLock;
use super::patience::{patiently, patiently_on};
use super::win32::{check, code, wide};
use super::{file, security};
use crate::fs::{Access, Caching, Sharing};
use crate::sync::native::Mutex;

/// By default the process's current directory.
#[derive(Debug, Default)]
pub struct Dir {
    /// Canonical, which also lifts the limit on a path's length.
    path: PathBuf,
    handle: Option<File>,
    lock: Mutex<Option<DirLock>>,
}

impl Dir {
    pub fn open_dir(&self, path: &Path) -> Result<Self> {
        let path = fs::canonicalize(self.resolve(path))?;
        let handle = Some(pin(&path)?);
        Ok(Self { path, handle, lock: Mutex::default() })
    }

    pub fn open(&self, path: &Path, access: Access, caching: Caching) -> Result<File> {
        let flags = match caching {
            Caching::Cached => FILE_FLAG_OVERLAPPED,
            Caching::Direct => FILE_FLAG_OVERLAPPED | FILE_FLAG_NO_BUFFERING,
        };
        let path = self.resolve(path);
        // Of a directory, the system only says that access is denied.
        match patiently(|| options_for(access).custom_flags(flags).open(&path)) {
            Err(_) if path.is_dir() && access == Access::CreateNew => {
                Err(ErrorKind::AlreadyExists.into())
            }
            Err(_) if path.is_dir() => Err(ErrorKind::IsADirectory.into()),
            opened => opened,
        }
    }

    pub fn try_create_unnamed(&self, _: &Path) -> Option<File> {
        None
    }

    /// Nobody else can read it, and it goes with the process even while it has its name.
    pub fn create_scratch(&self, path: &Path) -> Result<File> {
        options_for(Access::CreateNew)
            .share_mode(FILE_SHARE_DELETE)
            .custom_flags(FILE_FLAG_OVERLAPPED | FILE_FLAG_DELETE_ON_CLOSE)
            .open(self.resolve(path))
    }

    pub fn create_dir(&self, path: &Path) -> Result<()> {
        let path = path::absolute(self.resolve(path))?;
        match path.parent().zip(path.file_name()) {
            Some((parent, name)) => {
                security::create_private_dir(&fs::canonicalize(parent)?.join(name))
            }
            // The root of a drive is there, or cannot be made.
            None => fs::metadata(path).and(Err(ErrorKind::AlreadyExists.into())),
        }
    }

    pub fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        fs::read_dir(self.resolve(dir))?.map(|entry| Ok(entry?.file_name())).collect()
    }

    /// The standard library replaces a file that is open by asking for POSIX semantics.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        patiently_on(ERROR_ACCESS_DENIED, || fs::rename(self.resolve(from), self.resolve(to)))
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        let (path, mut options) = (self.resolve(path), OpenOptions::new());
        options.access_mode(DELETE).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
        // Access is denied while another program has the file mapped.
        let removed = patiently_on(ERROR_ACCESS_DENIED, || file::unlink(options.open(&path)?));
        match removed.as_ref().err().and_then(code) {
            // A file system without POSIX semantics, such as FAT.
            Some(ERROR_INVALID_PARAMETER | ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED) => {
                fs::remove_file(path)
            }
            _ => removed,
        }
    }

    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        match &self.handle {
            // On NTFS a flush covers the ancestors too. One of their own would need the right to
            // write there, and at the root would flush every open file of the volume.
            Some(handle) if dir.components().all(|it| it == Component::ParentDir) => {
                handle.sync_all()
            }
            _ => pin(&self.resolve(dir))?.sync_all(),
        }
    }

    pub fn try_lock(&self, sharing: Sharing) -> Result<bool> {
        let mut lock = self.lock.lock();
        *lock = DirLock::take(&self.path, sharing)?;
        Ok(lock.is_some())
    }

    pub fn unlock(&self) {
        *self.lock.lock() = None;
    }

    /// Within the user's quota.
    #[allow(unsafe_code)]
    pub fn free_bytes(&self) -> Result<u64> {
        // The path of a network share must end in a separator.
        let (path, mut free, unwanted) = (wide(self.path.join(""))?, 0, ptr::null_mut());
        // SAFETY: the path ends in a zero, and each count may be left out.
        check(unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut free, unwanted, unwanted) })?;
        Ok(free)
    }

    pub fn make_private(&self) -> Result<()> {
        security::make_private(&self.path)
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        // The parent of a bare name is the empty path, which the operating system refuses.
        self.path.join(if path.as_os_str().is_empty() { Path::new(".") } else { path })
    }
}

/// They share reading, writing and deletion, as on Unix.
fn options_for(access: Access) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(access != Access::Read);
    options.create(access == Access::Create).create_new(access == Access::CreateNew);
    options
}

/// Opens a directory, and keeps it in its place. A flush needs a right to add to it, which a reader
/// may lack.
fn pin(path: &Path) -> Result<File> {
    if !fs::metadata(path)?.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    let open = |right| {
        let mut options = OpenOptions::new();
        options.access_mode(FILE_LIST_DIRECTORY | right).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
        patiently(|| options.share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE).open(path))
    };
    [FILE_ADD_SUBDIRECTORY, 0].into_iter().fold(open(FILE_ADD_FILE), |opened, right| {
        match opened.as_ref().map_err(|error| error.kind()) {
            Err(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => open(right),
            _ => opened,
        }
    })
}

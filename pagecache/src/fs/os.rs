//! The operating system's files.

use std::ffi::OsString;
use std::fs::{self, OpenOptions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, process};

use parking_lot::Mutex;

use super::{Access, Caching, File, FileSystem, Sharing, locked_already};

/// The real file system, and the default of every dbparts crate.
///
/// - [`Caching::Direct`] bypasses the cache on Linux and macOS, and has no effect elsewhere.
/// - [`File::allocate`] secures space only on Linux, where the file system has `fallocate`.
/// - A sync reaches the drive itself, on macOS through `F_FULLFSYNC`. Where the file system refuses
///   that, or the sync of a directory, the call fails: nothing weaker takes its place.
/// - A lock belongs to the process that took it. A child that drops its copy of the file does not
///   release it, and no file stays open across `exec`.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .create_new(access == Access::CreateNew);
        let file = match caching {
            Caching::Cached => options.open(path)?,
            Caching::Direct => platform::open_direct(options, path)?,
        };
        Ok(OsFile::boxed(file))
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        let dir = or_current(dir);
        platform::open_unnamed(dir).or_else(|_| create_and_unlink(dir)).map(OsFile::boxed)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(or_current(dir))?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(or_current(dir))?.sync_all()
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        path::absolute(or_current(path))
    }
}

/// The parent of a bare name is the empty path, which the operating system refuses.
fn or_current(dir: &Path) -> &Path {
    if dir.as_os_str().is_empty() { Path::new(".") } else { dir }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

fn create_and_unlink(dir: &Path) -> io::Result<fs::File> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    loop {
        // Relaxed: the numbers only have to differ.
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let path = dir.join(format!(".dbparts-scratch-{}-{serial}", process::id()));
        match private_file().create_new(true).open(&path) {
            Ok(file) => return fs::remove_file(&path).map(|()| file),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
}

#[derive(Debug)]
struct OsFile {
    file: fs::File,
    /// Keeps an extension that read an old length from cutting the file.
    resizing: Mutex<()>,
    /// The id of the process that took the file's lock.
    locker: Mutex<Option<u32>>,
}

impl OsFile {
    fn boxed(file: fs::File) -> Box<dyn File> {
        Box::new(Self { file, resizing: Mutex::new(()), locker: Mutex::new(None) })
    }
}

impl File for OsFile {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(into, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.file.write_at(bytes, offset)
    }

    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    fn write_vectored_at(&self, parts: &[io::IoSlice<'_>], offset: u64) -> io::Result<usize> {
        Ok(rustix::io::pwritev(&self.file, parts, offset)?)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let _resizing = self.resizing.lock();
        self.file.set_len(bytes)
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let end = offset.checked_add(bytes).ok_or(io::ErrorKind::FileTooLarge)?;
        if bytes > 0 && platform::try_allocate(&self.file, offset, bytes)? {
            return Ok(());
        }
        let _resizing = self.resizing.lock();
        if self.size()? < end { self.file.set_len(end) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        // This is `fdatasync`, which covers the length, or on macOS `F_FULLFSYNC`.
        self.file.sync_data()
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        let mut locker = self.locker.lock();
        if locker.is_some() {
            return Err(locked_already());
        }
        let outcome = match sharing {
            Sharing::Shared => self.file.try_lock_shared(),
            Sharing::Exclusive => self.file.try_lock(),
        };
        match outcome {
            Ok(()) => *locker = Some(process::id()),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(locker.is_some())
    }
}

impl Drop for OsFile {
    fn drop(&mut self) {
        // A forked child shares the lock. It would keep it alive if the parent only closed the
        // file, and would take it from the parent if it unlocked its own copy.
        if self.locker.get_mut().is_some_and(|locker| locker == process::id()) {
            let _ = self.file.unlock();
        }
    }
}

#[cfg(all(target_os = "linux", not(dbparts_portable)))]
mod platform {
    use rustix::fs::{FallocateFlags, OFlags, fallocate};
    use rustix::io::{Errno, retry_on_intr};

    use super::{OpenOptions, OpenOptionsExt, Path, fs, io, private_file};

    pub fn open_direct(mut options: OpenOptions, path: &Path) -> io::Result<fs::File> {
        options.custom_flags(OFlags::DIRECT.bits().cast_signed()).open(path)
    }

    pub fn open_unnamed(dir: &Path) -> io::Result<fs::File> {
        private_file().custom_flags(OFlags::TMPFILE.bits().cast_signed()).open(dir)
    }

    /// Returns `false` if the file system cannot secure space.
    pub fn try_allocate(file: &fs::File, offset: u64, bytes: u64) -> io::Result<bool> {
        match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), offset, bytes)) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
mod platform {
    use super::{OpenOptions, Path, fs, io};

    pub fn open_direct(options: OpenOptions, path: &Path) -> io::Result<fs::File> {
        let file = options.open(path)?;
        #[cfg(target_vendor = "apple")]
        rustix::fs::fcntl_nocache(&file, true)?;
        Ok(file)
    }

    pub fn open_unnamed(_: &Path) -> io::Result<fs::File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn try_allocate(_: &fs::File, _: u64, _: u64) -> io::Result<bool> {
        Ok(false)
    }
}

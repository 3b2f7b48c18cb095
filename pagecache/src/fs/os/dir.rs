//! A directory of the operating system, reached through its descriptor.
//!
//! `cap-std` does the same, but refuses links that lead out of the directory, and users link a
//! store's log to another disk.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io, process};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::retry_on_intr;

use super::file::OsFile;
use super::platform;
use crate::fs::{Access, Caching, Directory, File, FileSystem, Sharing};

/// Less the umask. It is the directory that keeps other users out.
const FILE_MODE: Mode = Mode::from_raw_mode(0o666);
const SCRATCH_MODE: Mode = Mode::from_raw_mode(0o600);

#[derive(Debug)]
pub(super) struct OsDir {
    /// `None` for the process's current directory, which is never handed out as a [`Directory`].
    handle: Option<OsFile>,
    path: PathBuf,
}

impl OsDir {
    #[allow(clippy::declare_interior_mutable_const, reason = "it has no handle to change")]
    pub(super) const CURRENT: Self = Self { handle: None, path: PathBuf::new() };

    fn fd(&self) -> BorrowedFd<'_> {
        self.handle.as_ref().map_or(CWD, |handle| handle.file.as_fd())
    }

    fn handle(&self) -> &OsFile {
        self.handle.as_ref().expect("an opened directory has a handle")
    }

    fn open_at(&self, path: &Path, flags: OFlags, mode: Mode) -> io::Result<fs::File> {
        // The parent of a bare name is the empty path, which the operating system refuses.
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let open = || rustix::fs::openat(self.fd(), path, flags | OFlags::CLOEXEC, mode);
        Ok(retry_on_intr(open)?.into())
    }

    fn open_dir_at(&self, path: &Path) -> io::Result<fs::File> {
        self.open_at(path, OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())
    }

    fn create_and_unlink(&self, dir: &Path) -> io::Result<fs::File> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        loop {
            // Relaxed: the numbers only have to differ.
            let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
            let path = dir.join(format!(".dbparts-scratch-{}-{serial}", process::id()));
            match self.open_at(&path, flags_for(Access::CreateNew), SCRATCH_MODE) {
                Ok(file) => return self.remove(&path).map(|()| file),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
    }
}

fn flags_for(access: Access) -> OFlags {
    match access {
        Access::Read => OFlags::RDONLY,
        Access::Write => OFlags::RDWR,
        Access::Create => OFlags::RDWR | OFlags::CREATE,
        Access::CreateNew => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
    }
}

impl FileSystem for OsDir {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        let open = |more| self.open_at(path, flags_for(access) | more, FILE_MODE);
        let file = match caching {
            Caching::Cached => open(OFlags::empty())?,
            Caching::Direct => platform::open_direct(open)?,
        };
        Ok(Box::new(OsFile::new(file, caching)))
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        let unnamed =
            platform::open_unnamed(|more| self.open_at(dir, OFlags::RDWR | more, SCRATCH_MODE));
        Ok(Box::new(OsFile::new(
            unnamed.or_else(|_| self.create_and_unlink(dir))?,
            Caching::Cached,
        )))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(self.fd(), path, Mode::RWXU)?)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::new(self.open_dir_at(dir)?)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Ok(rustix::fs::renameat(self.fd(), from, self.fd(), to)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self.fd(), path, AtFlags::empty())?)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        match &self.handle {
            Some(handle) if dir.as_os_str().is_empty() => handle.file.sync_all(),
            _ => self.open_dir_at(dir)?.sync_all(),
        }
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        let handle = Some(OsFile::new(self.open_dir_at(path)?, Caching::Cached));
        Ok(Arc::new(Self { handle, path: self.path.join(path) }))
    }
}

impl Directory for OsDir {
    fn path(&self) -> &Path {
        &self.path
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        self.handle().try_lock(sharing)
    }

    fn unlock(&self) {
        self.handle().unlock();
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(self.fd())?;
        // Root may use more, but ext4 counts up to this many blocks as free that nobody gets.
        const WITHHELD_BLOCKS: u64 = 4096;
        let free = match rustix::process::geteuid().is_root() {
            true => disk.f_bavail.max(disk.f_bfree.saturating_sub(WITHHELD_BLOCKS)),
            false => disk.f_bavail,
        };
        // A file system without a fixed size reports no blocks at all.
        Ok(if disk.f_blocks == 0 { u64::MAX } else { free.saturating_mul(disk.f_frsize) })
    }

    fn make_private(&self) -> io::Result<()> {
        let mode = Mode::from_raw_mode(rustix::fs::fstat(self.fd())?.st_mode);
        let others = Mode::RWXG | Mode::RWXO;
        if mode.intersects(others) {
            rustix::fs::fchmod(self.fd(), mode - others)?;
        }
        Ok(())
    }
}

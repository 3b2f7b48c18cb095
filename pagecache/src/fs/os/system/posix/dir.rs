//! A directory, reached through its descriptor.
//!
//! `cap-std` does the same, but refuses links that lead out of the directory, and users link a
//! store's log to another disk.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Result;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::retry_on_intr;

use super::file;
#[cfg(target_vendor = "apple")]
use crate::fs::os::system::apple::{free_bytes, open_direct};
#[cfg(all(target_os = "linux", not(dbparts_portable)))]
use crate::fs::os::system::linux::*;
#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
use crate::fs::os::system::portable::*;
use crate::fs::{Access, Caching, Sharing};

/// Less the umask. It is the directory that keeps other users out.
const FILE_MODE: Mode = Mode::from_raw_mode(0o666);
const SCRATCH_MODE: Mode = Mode::from_raw_mode(0o600);

/// Without a descriptor, it is the process's current directory.
#[derive(Debug, Default)]
pub struct Dir(Option<File>);

impl Dir {
    pub fn open_dir(&self, path: &Path) -> Result<Self> {
        Ok(Self(Some(self.open_dir_at(path)?)))
    }

    pub fn open(&self, path: &Path, access: Access, caching: Caching) -> Result<File> {
        let open = |more| self.open_at(path, flags_for(access) | more, FILE_MODE);
        match caching {
            Caching::Cached => open(OFlags::empty()),
            Caching::Direct => open_direct(open),
        }
    }

    pub fn try_create_unnamed(&self, dir: &Path) -> Option<File> {
        try_open_unnamed(|more| self.open_at(dir, OFlags::RDWR | more, SCRATCH_MODE))
    }

    pub fn create_scratch(&self, path: &Path) -> Result<File> {
        self.open_at(path, flags_for(Access::CreateNew), SCRATCH_MODE)
    }

    pub fn create_dir(&self, path: &Path) -> Result<()> {
        Ok(rustix::fs::mkdirat(self.fd(), path, Mode::RWXU)?)
    }

    pub fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::new(self.open_dir_at(dir)?)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        Ok(rustix::fs::renameat(self.fd(), from, self.fd(), to)?)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        Ok(rustix::fs::unlinkat(self.fd(), path, AtFlags::empty())?)
    }

    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        let synced = match &self.0 {
            Some(handle) if dir.as_os_str().is_empty() => handle.sync_all(),
            _ => self.open_dir_at(dir)?.sync_all(),
        };
        synced.map_err(file::name_refusal)
    }

    pub fn try_lock(&self, sharing: Sharing) -> Result<bool> {
        file::try_lock(self.handle(), sharing)
    }

    pub fn unlock(&self) {
        file::unlock(self.handle());
    }

    pub fn free_bytes(&self) -> Result<u64> {
        free_bytes(self.fd())
    }

    pub fn make_private(&self) -> Result<()> {
        let mode = Mode::from_raw_mode(rustix::fs::fstat(self.fd())?.st_mode);
        let others = Mode::RWXG | Mode::RWXO;
        if mode.intersects(others) {
            rustix::fs::fchmod(self.fd(), mode - others)?;
        }
        Ok(())
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(CWD, File::as_fd)
    }

    fn handle(&self) -> &File {
        self.0.as_ref().expect("an opened directory has a descriptor")
    }

    fn open_at(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<File> {
        // The parent of a bare name is the empty path, which the operating system refuses.
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let open = || rustix::fs::openat(self.fd(), path, flags | OFlags::CLOEXEC, mode);
        Ok(retry_on_intr(open)?.into())
    }

    fn open_dir_at(&self, path: &Path) -> Result<File> {
        self.open_at(path, OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())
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

#[cfg(not(target_vendor = "apple"))]
fn free_bytes(dir: BorrowedFd<'_>) -> Result<u64> {
    let disk = rustix::fs::fstatvfs(dir)?;
    // Root may use more, but ext4 counts up to this many blocks as free that nobody gets.
    const WITHHELD_BLOCKS: u64 = 4096;
    let free = match rustix::process::geteuid().is_root() {
        true => disk.f_bavail.max(disk.f_bfree.saturating_sub(WITHHELD_BLOCKS)),
        false => disk.f_bavail,
    };
    // A file system without a fixed size reports no blocks at all.
    Ok(if disk.f_blocks == 0 { u64::MAX } else { free.saturating_mul(disk.f_frsize) })
}

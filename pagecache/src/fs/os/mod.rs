//! The operating system's files.

mod dir;
mod file;
mod holder;
mod overlap;
mod system;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use self::dir::OsDir;
use super::{Access, Caching, Directory, File, FileSystem};

/// The real file system, and the default of every dbparts crate.
///
/// - [`Caching::Direct`] bypasses the cache on Linux, macOS and Windows, and has no effect elsewhere.
/// - [`File::allocate`] uses `fallocate` where there is one, and otherwise writes zeros. Neither
///   secures space on a file system that copies on write.
/// - [`File::read_many`] uses io_uring where the kernel allows it, and otherwise short-lived threads.
///   It reads one by one for as long as the system's cache answers.
/// - [`File::map`] works on Linux with ext2 to ext4, XFS and tmpfs.
/// - A sync reaches the drive itself, on macOS through `F_FULLFSYNC`. Where the file system refuses
///   that, or the sync of a directory, the call fails: nothing weaker takes its place.
/// - A lock belongs to the process that took it. A child that drops its copy of the file does not
///   release it, and no file stays open across `exec`.
/// - On Windows, nobody can rename or remove a directory while it is open as a [`Directory`], and a
///   sync needs the right to write there.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        OsDir::current().open(path, access, caching)
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        OsDir::current().scratch(dir)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        OsDir::current().create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        OsDir::current().list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsDir::current().rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        OsDir::current().remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        OsDir::current().sync_dir(dir)
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        OsDir::current().open_dir(path)
    }
}

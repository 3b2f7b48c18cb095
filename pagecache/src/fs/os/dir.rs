//! A directory of the operating system.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io, process};

use super::file::OsFile;
use super::holder::Holder;
use super::system;
use crate::fs::{Access, Caching, Directory, File, FileSystem, Sharing};

#[derive(Debug)]
pub(super) struct OsDir {
    dir: system::Dir,
    path: PathBuf,
    holder: Holder,
}

impl OsDir {
    /// The process's current directory, which is never handed out as a [`Directory`].
    pub(super) fn current() -> Self {
        Self::new(system::Dir::default(), PathBuf::new())
    }

    fn new(dir: system::Dir, path: PathBuf) -> Self {
        Self { dir, path, holder: Holder::default() }
    }

    fn create_and_unlink(&self, dir: &Path) -> io::Result<fs::File> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        loop {
            // Relaxed: the numbers only have to differ.
            let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
            let path = dir.join(format!(".dbparts-scratch-{}-{serial}", process::id()));
            match self.dir.create_scratch(&path) {
                Ok(file) => return self.remove(&path).map(|()| file),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl FileSystem for OsDir {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        Ok(Box::new(OsFile::new(self.dir.open(path, access, caching)?, access, caching)))
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        let file = self.dir.try_create_unnamed(dir).map_or_else(|| self.create_and_unlink(dir), Ok);
        Ok(Box::new(OsFile::new(file?, Access::CreateNew, Caching::Cached)))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.dir.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.dir.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.dir.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.dir.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.dir.sync_dir(dir)
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        Ok(Arc::new(Self::new(self.dir.open_dir(path)?, self.path.join(path))))
    }
}

impl Directory for OsDir {
    fn path(&self) -> &Path {
        &self.path
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        self.holder.take(|| self.dir.try_lock(sharing))
    }

    fn unlock(&self) {
        self.holder.give_up(|| self.dir.unlock());
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.dir.free_bytes()
    }

    fn make_private(&self) -> io::Result<()> {
        self.dir.make_private()
    }
}

impl Drop for OsDir {
    fn drop(&mut self) {
        self.unlock();
    }
}

//! An open directory of a simulated disk.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::calls::crashed;
use super::machine::{Handle, Target};
use super::tree::absolute;
use super::{IoKind, SimDisk};
use crate::fs::{Access, Caching, Directory, File, FileSystem, Sharing};

#[derive(Debug)]
pub(super) struct SimDir {
    disk: SimDisk,
    handle: Handle,
    opened_as: PathBuf,
}

impl SimDir {
    pub(super) fn open(disk: &SimDisk, path: Arc<Path>, opened_as: PathBuf) -> io::Result<Self> {
        let mut machine = disk.begin_at(IoKind::Open, &path)?.proceed()?;
        machine.check_descriptors()?;
        machine.tree.check_dir(&path)?;
        Ok(Self { disk: disk.clone(), handle: machine.open(Target::Dir(path)), opened_as })
    }

    /// `path` from where the directory is now.
    fn resolve(&self, path: impl AsRef<Path>) -> io::Result<Arc<Path>> {
        let machine = self.disk.machine.lock();
        Ok(absolute(&machine.dir_path(self.handle).ok_or_else(crashed)?.join(path)))
    }
}

impl FileSystem for SimDir {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        self.disk.open(&self.resolve(path)?, access, caching)
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        self.disk.scratch(&self.resolve(dir)?)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.disk.create_dir(&self.resolve(path)?)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.disk.list(&self.resolve(dir)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(&self.resolve(from)?, &self.resolve(to)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(&self.resolve(path)?)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(&self.resolve(dir)?)
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        Ok(Arc::new(Self::open(&self.disk, self.resolve(path)?, self.opened_as.join(path))?))
    }
}

impl Directory for SimDir {
    fn path(&self) -> &Path {
        &self.opened_as
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        let call = self.disk.begin_at(IoKind::Lock, &self.resolve("")?)?;
        call.proceed()?.try_lock(self.handle, sharing)
    }

    fn unlock(&self) {
        self.disk.machine.lock().set_lock(self.handle, None);
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let free = self.disk.begin_at(IoKind::Size, &self.resolve("")?)?.proceed()?.free_blocks();
        Ok(free.map_or(u64::MAX, |blocks| blocks * SimDisk::BLOCK_BYTES as u64))
    }

    /// The disk has one user.
    fn make_private(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for SimDir {
    fn drop(&mut self) {
        self.disk.machine.lock().close(self.handle);
    }
}

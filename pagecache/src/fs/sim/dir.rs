//! The calls that take a path: from the root of a simulated disk, or from an open directory.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::call::crashed;
use super::file::SimFile;
use super::machine::{Handle, Machine, Target};
use super::paths::absolute;
use super::{Io, IoKind, SimDisk};
use crate::fs::{Access, Caching, Directory, File, FileSystem, Sharing};

impl FileSystem for SimDisk {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        let path = absolute(path);
        let creates = |machine: &Machine| {
            access == Access::CreateNew || access == Access::Create && !machine.tree.has(&path)
        };
        let call = self.begin(|machine| {
            let kind = if creates(machine) { IoKind::Create } else { IoKind::Open };
            Io { kind, path: Arc::clone(&path), bytes: 0..0 }
        });
        let mut machine = call?.proceed()?;
        machine.check_descriptors()?;
        let inode = if creates(&machine) {
            machine.tree.create_file(&path)?
        } else {
            machine.tree.find_file(&path)?
        };
        Ok(Box::new(SimFile::open(self, &mut machine, inode, access, caching)))
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        let label = absolute(&dir.join("(scratch)"));
        let mut machine = self.begin_at(IoKind::Create, &label)?.proceed()?;
        machine.check_descriptors()?;
        machine.tree.check_dir(&absolute(dir))?;
        let inode = machine.tree.create_unnamed(&label);
        Ok(Box::new(SimFile::open(self, &mut machine, inode, Access::CreateNew, Caching::Cached)))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let path = absolute(path);
        self.begin_at(IoKind::CreateDir, &path)?.proceed()?.tree.create_dir(&path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let dir = absolute(dir);
        let machine = self.begin_at(IoKind::List, &dir)?.proceed()?;
        machine.check_descriptors()?;
        let mut names = machine.tree.list(&dir)?;
        // Callers must not count on an order. A copy of the generator, so that a listing does not
        // change later random choices.
        machine.rng.clone().shuffle(&mut names);
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = absolute(to);
        self.begin_at(IoKind::Rename, &to)?.proceed()?.tree.rename(from, &to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let path = absolute(path);
        self.begin_at(IoKind::Remove, &path)?.proceed()?.tree.remove(&path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let dir = absolute(dir);
        let call = self.begin_at(IoKind::SyncDir, &dir)?;
        if !call.skips_sync() {
            let mut machine = call.proceed()?;
            machine.tree.sync_dir(&dir)?;
            machine.collect_garbage();
        }
        Ok(())
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        Ok(Arc::new(SimDir::open(self, absolute(path), path.to_owned())?))
    }
}

#[derive(Debug)]
struct SimDir {
    disk: SimDisk,
    handle: Handle,
    opened_as: PathBuf,
}

impl SimDir {
    fn open(disk: &SimDisk, path: Arc<Path>, opened_as: PathBuf) -> io::Result<Self> {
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

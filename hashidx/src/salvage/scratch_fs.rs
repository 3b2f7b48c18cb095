//! A file system of scratch files, which leaves nothing behind even if the process is killed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::{Access, Caching, Directory, File, FileSystem, Sharing};
use pagecache::sync::native::Mutex;

/// One directory. Files are known by their whole paths, so every directory exists.
#[derive(Clone, Debug)]
pub(super) struct ScratchFs {
    prefix: PathBuf,
    /// What messages call it.
    path: PathBuf,
    scratch_dir: Arc<dyn Directory>,
    files: Arc<Mutex<BTreeMap<PathBuf, Scratch>>>,
}

impl ScratchFs {
    /// An empty one on the disk of `scratch_dir`, and its directory `dir`. That goes by the name of
    /// `scratch_dir`, which is where a write to it finds the disk full.
    pub fn with_dir(
        scratch_dir: Arc<dyn Directory>,
        dir: &Path,
    ) -> (Arc<Self>, Arc<dyn Directory>) {
        let path = scratch_dir.path().into();
        let inner = Self { prefix: dir.into(), path, scratch_dir, files: Arc::default() };
        (Arc::new(Self { prefix: PathBuf::new(), ..inner.clone() }), Arc::new(inner))
    }
}

impl FileSystem for ScratchFs {
    fn open(&self, path: &Path, access: Access, _: Caching) -> io::Result<Box<dyn File>> {
        let (mut files, path) = (self.files.lock(), &self.prefix.join(path));
        match (files.get(path), access) {
            (Some(_), Access::CreateNew) => Err(ErrorKind::AlreadyExists.into()),
            (Some(file), _) => Ok(Box::new(file.clone())),
            (None, Access::Create | Access::CreateNew) => {
                let file = Scratch(self.scratch(path)?.into());
                files.insert(path.to_owned(), file.clone());
                Ok(Box::new(file))
            }
            (None, _) => Err(ErrorKind::NotFound.into()),
        }
    }

    fn scratch(&self, _: &Path) -> io::Result<Box<dyn File>> {
        self.scratch_dir.scratch("".as_ref())
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let (files, dir) = (self.files.lock(), &self.prefix.join(dir));
        let names = files.keys().filter_map(|path| path.strip_prefix(dir).ok()?.iter().next());
        let mut names: Vec<_> = names.map(OsString::from).collect();
        names.dedup();
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut files = self.files.lock();
        let file = files.remove(&self.prefix.join(from)).ok_or(ErrorKind::NotFound)?;
        files.insert(self.prefix.join(to), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.files
            .lock()
            .remove(&self.prefix.join(path))
            .map(drop)
            .ok_or(ErrorKind::NotFound.into())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        let path = self.prefix.join(path);
        Ok(Arc::new(Self { prefix: path.clone(), path, ..self.clone() }))
    }
}

/// Nobody else can reach it.
impl Directory for ScratchFs {
    fn path(&self) -> &Path {
        &self.path
    }

    fn try_lock(&self, _: Sharing) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self) {}

    fn free_bytes(&self) -> io::Result<u64> {
        self.scratch_dir.free_bytes()
    }

    fn make_private(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Nobody else can open it and it does not outlive the process, so it needs no lock and no sync.
#[derive(Clone, Debug)]
struct Scratch(Arc<dyn File>);

impl File for Scratch {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(into, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.0.write_at(bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.0.set_size(bytes)
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        self.0.allocate(offset, bytes)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self, _: Sharing) -> io::Result<bool> {
        Ok(true)
    }
}

//! A log's directory and files, with errors that name them.

use std::io::{self, ErrorKind, IoSlice};
use std::path::PathBuf;
use std::sync::Arc;

use pagecache::fs::{Access, Caching, File, FileSystem, Sharing};

use super::error::{LogError, Result};

const LOCK_NAME: &str = "lock";
const SEGMENT_SUFFIX: &str = ".seg";

#[derive(Clone, Debug)]
pub(super) struct Dir {
    pub(super) fs: Arc<dyn FileSystem>,
    pub(super) path: PathBuf,
}

impl Dir {
    pub(super) fn create(&self) -> Result<()> {
        crate::dirs::create(&*self.fs, &self.path, |action, path, error| {
            LogError::io(action, path, error)
        })
    }

    /// The names in the directory; none if it does not exist.
    pub(super) fn names(&self) -> Result<Vec<String>> {
        match self.fs.list(&self.path) {
            Ok(names) => Ok(names.into_iter().filter_map(|name| name.into_string().ok()).collect()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(LogError::io("list", &self.path, error)),
        }
    }

    /// The first position of each segment file, in order.
    pub(super) fn segment_starts(&self) -> Result<Vec<u64>> {
        let mut starts: Vec<u64> = self.names()?.iter().filter_map(|n| segment_start(n)).collect();
        starts.sort_unstable();
        Ok(starts)
    }

    pub(super) fn open(&self, name: &str, access: Access) -> Result<NamedFile> {
        let path = self.path.join(name);
        match self.fs.open(&path, access, Caching::Cached) {
            Ok(file) => Ok(NamedFile { file, path }),
            Err(error) => Err(LogError::io("open", path, error)),
        }
    }

    pub(super) fn open_if_present(&self, name: &str, access: Access) -> Result<Option<NamedFile>> {
        match self.open(name, access) {
            Err(LogError::Io { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Locks the directory for as long as the returned file lives. A reader creates nothing, so it
    /// goes without if the lock file is missing.
    pub(super) fn lock(&self, sharing: Sharing) -> Result<Option<NamedFile>> {
        let lock = match sharing {
            Sharing::Exclusive => Some(self.open(LOCK_NAME, Access::Create)?),
            Sharing::Shared => self.open_if_present(LOCK_NAME, Access::Read)?,
        };
        match &lock {
            Some(lock) if !lock.named("lock", lock.file.try_lock(sharing))? => {
                Err(LogError::Locked { dir: self.path.clone() })
            }
            _ => Ok(lock),
        }
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.fs.sync_dir(&self.path).map_err(|error| LogError::io("sync", &self.path, error))
    }
}

pub(super) fn segment_name(start: u64) -> String {
    format!("{start:016x}{SEGMENT_SUFFIX}")
}

/// The first position of the segment that has this file name, if it is one.
pub(super) fn segment_start(name: &str) -> Option<u64> {
    let start = u64::from_str_radix(name.strip_suffix(SEGMENT_SUFFIX)?, 16).ok()?;
    (segment_name(start) == name).then_some(start)
}

#[derive(Debug)]
pub(super) struct NamedFile {
    file: Box<dyn File>,
    pub(super) path: PathBuf,
}

impl NamedFile {
    /// Fills `into`, or as much of it as the file holds, and returns the number of bytes read.
    pub(super) fn read(&self, into: &mut [u8], offset: u64) -> Result<usize> {
        self.named("read", self.file.read_full_at(into, offset))
    }

    pub(super) fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.write_parts(&mut [IoSlice::new(bytes)], offset)
    }

    pub(super) fn write_parts(&self, parts: &mut [IoSlice<'_>], offset: u64) -> Result<()> {
        self.named("write", self.file.write_all_vectored_at(parts, offset))
    }

    pub(super) fn size(&self) -> Result<u64> {
        self.named("measure", self.file.size())
    }

    pub(super) fn allocate(&self, bytes: u64) -> Result<()> {
        self.named("allocate", self.file.allocate(0, bytes))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.named("sync", self.file.sync())
    }

    pub(super) fn damaged(&self, offset: u64) -> LogError {
        LogError::Damaged { path: self.path.clone(), offset }
    }

    fn named<T>(&self, action: &'static str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| LogError::io(action, &self.path, error))
    }
}

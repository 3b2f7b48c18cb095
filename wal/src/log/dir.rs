//! A log's directory and files, with errors that name them.

use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::{Access, Caching, Directory, File, Mapping, Sharing};

use super::error::{LogError, Result};
use crate::dirs::{self, DirLock, if_found};

pub(super) const LOCK_NAME: &str = "lock";
const SEGMENT_SUFFIX: &str = ".seg";

#[derive(Clone, Debug)]
pub(super) struct Dir(pub(super) Arc<dyn Directory>);

/// Keeps others out of a log's directory.
#[derive(Debug)]
pub(super) struct Lock {
    _dir: DirLock,
    /// Programs of the first release lock only this file.
    pub(super) file: Option<NamedFile>,
}

impl Dir {
    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn names(&self) -> Result<Vec<String>> {
        let names = self.named("list", "", self.0.list("".as_ref()))?;
        Ok(names.into_iter().filter_map(|name| name.into_string().ok()).collect())
    }

    /// The first position of each segment file, in order.
    pub(super) fn segment_starts(&self) -> Result<Vec<u64>> {
        let mut starts: Vec<u64> = self.names()?.iter().filter_map(|n| segment_start(n)).collect();
        starts.sort_unstable();
        Ok(starts)
    }

    pub(super) fn open(&self, name: &str, access: Access) -> Result<NamedFile> {
        let file = self.named("open", name, self.0.open(name.as_ref(), access, Caching::Cached))?;
        Ok(NamedFile { file, path: self.path().join(name) })
    }

    pub(super) fn open_if_present(&self, name: &str, access: Access) -> Result<Option<NamedFile>> {
        let opened = if_found(self.0.open(name.as_ref(), access, Caching::Cached));
        let file = self.named("open", name, opened)?;
        Ok(file.map(|file| NamedFile { file, path: self.path().join(name) }))
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        self.named("remove", name, if_found(self.0.remove(name.as_ref()))).map(drop)
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.named("rename", from, self.0.rename(from.as_ref(), to.as_ref()))
    }

    pub(super) fn set_aside(&self, name: &str) -> Result<()> {
        self.named("rename", name, dirs::set_aside(&*self.0, name))
    }

    /// Locks the directory, and its lock file if there is one.
    pub(super) fn lock(&self, sharing: Sharing) -> Result<Lock> {
        let dir = self.named("lock", "", DirLock::take(&self.0, sharing))?;
        let _dir = dir.ok_or_else(|| LogError::Locked { dir: self.path().into() })?;
        let access = if sharing == Sharing::Shared { Access::Read } else { Access::Write };
        let file = self.open_if_present(LOCK_NAME, access)?;
        Ok(Lock { _dir, file: file.map(|file| self.lock_file(file, sharing)).transpose()? })
    }

    pub(super) fn lock_file(&self, file: NamedFile, sharing: Sharing) -> Result<NamedFile> {
        let is_ours = file.named("lock", file.file.try_lock(sharing))?;
        if is_ours { Ok(file) } else { Err(LogError::Locked { dir: self.path().into() }) }
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.named("sync", "", self.0.sync_dir("".as_ref()))
    }

    pub(super) fn sync_ancestors(&self) -> Result<()> {
        dirs::sync_ancestors(&*self.0).map_err(|(path, error)| LogError::io("sync", path, error))
    }

    fn named<T>(&self, action: &'static str, name: &str, result: io::Result<T>) -> Result<T> {
        let path = || if name.is_empty() { self.path().into() } else { self.path().join(name) };
        result.map_err(|error| LogError::io(action, path(), error))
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

    pub(super) fn set_size(&self, bytes: u64) -> Result<()> {
        self.named("resize", self.file.set_size(bytes))
    }

    pub(super) fn allocate(&self, bytes: Range<u64>) -> Result<()> {
        self.named("find space for", self.file.allocate(bytes.start, bytes.end - bytes.start))
    }

    pub(super) fn deallocate(&self, bytes: Range<u64>) -> Result<()> {
        self.named("wipe a part of", self.file.deallocate(bytes.start, bytes.end - bytes.start))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.named("sync", self.file.sync())
    }

    pub(super) fn map(&self, len: usize) -> Result<Box<dyn Mapping>> {
        self.named("map", self.file.map(len))
    }

    pub(super) fn damaged(&self, offset: u64) -> LogError {
        LogError::Damaged { path: self.path.clone(), offset }
    }

    fn named<T>(&self, action: &'static str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| LogError::io(action, &self.path, error))
    }
}

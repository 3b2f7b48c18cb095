//! The directory that a join spills to.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pagecache::fs::{File, FileSystem};

use crate::{Error, JoinOptions};

#[derive(Debug)]
pub struct SpillDir {
    file_system: Arc<dyn FileSystem>,
    dir: PathBuf,
}

impl SpillDir {
    pub fn new(options: &JoinOptions) -> Self {
        let dir = options.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
        Self { file_system: Arc::clone(&options.file_system), dir }
    }

    /// A new file without a name.
    pub fn create(&self) -> io::Result<Box<dyn File>> {
        self.file_system.scratch(&self.dir)
    }

    pub fn damaged(&self, offset: u64) -> Error {
        Error::SpillDamaged { dir: self.dir.clone(), offset }
    }

    pub fn error(&self, source: io::Error) -> Error {
        let dir = self.dir.clone();
        match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull { dir },
            _ => Error::Io { dir, source },
        }
    }
}

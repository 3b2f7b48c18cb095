//! A store's directory, and the names in it.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::{Access, Caching, File, FileSystem};
use pagecache::{FileId, PAGE_BYTES};

use super::error::{At, Result, StoreError, if_found};

pub(super) const CONTROL_NAMES: [&str; 2] = ["control", "control.copy"];
const LOG_NAME: &str = "log";
const DATA_SUFFIX: &str = ".pages";

#[derive(Clone, Debug)]
pub(super) struct Dir {
    pub(super) fs: Arc<dyn FileSystem>,
    pub(super) path: PathBuf,
}

/// What a directory holds.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) control: bool,
    pub(super) log: bool,
    pub(super) data: Vec<FileId>,
    pub(super) foreign: bool,
}

impl Contents {
    pub(super) fn is_empty(&self) -> bool {
        !self.control && !self.log && self.data.is_empty() && !self.foreign
    }
}

impl Dir {
    pub(super) fn new(fs: &Arc<dyn FileSystem>, path: &Path) -> Self {
        Self { fs: Arc::clone(fs), path: path.to_owned() }
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.path.join(LOG_NAME)
    }

    pub(super) fn data_path(&self, file: FileId) -> PathBuf {
        self.path.join(format!("{file}{DATA_SUFFIX}"))
    }

    /// What the directory holds; nothing if it is missing.
    pub(super) fn contents(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        for name in if_found(self.fs.list(&self.path)).at("list", &self.path)?.unwrap_or_default() {
            if CONTROL_NAMES.iter().any(|control| name == *control) {
                contents.control = true;
            } else if name == LOG_NAME {
                contents.log = true;
            } else if let Some(file) = data_file_id(&name) {
                contents.data.push(file);
            } else if name != "lost+found" {
                contents.foreign = true;
            }
        }
        contents.data.sort_unstable();
        Ok(contents)
    }

    /// Creates the directory and its missing parents, durably.
    pub(super) fn create(&self) -> Result<()> {
        crate::dirs::create(&*self.fs, &self.path, |action, path, source| StoreError::Io {
            action,
            path: path.into(),
            source,
        })
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.fs.sync_dir(&self.path).at("sync", &self.path)
    }

    pub(super) fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        self.fs.open(path, access, Caching::Cached)
    }

    /// The whole pages in a data file, or `None` if it is missing.
    pub(super) fn pages_on_disk(&self, file: FileId) -> Result<Option<u32>> {
        let path = self.data_path(file);
        let bytes = if_found(self.open(&path, Access::Read).and_then(|file| file.size()));
        Ok(bytes
            .at("measure", &path)?
            .map(|bytes| (bytes / PAGE_BYTES as u64).try_into().unwrap_or(u32::MAX)))
    }

    /// Makes a data file exist and have `pages` pages. Those that it lacks take no disk space: the
    /// log may be about to give them up again, and their space may have been used since.
    pub(super) fn fit_data_file(&self, file: FileId, pages: u32) -> Result<()> {
        let path = self.data_path(file);
        let file = self.open(&path, Access::Create).at("open", &path)?;
        let (found, wanted) = (file.size().at("measure", &path)?, page_offset(pages));
        let kept = wanted.min(found - found % PAGE_BYTES as u64);
        if kept < found {
            file.set_size(kept).at("resize", &path)?;
        }
        if kept < wanted { file.set_size(wanted).at("resize", &path) } else { Ok(()) }
    }

    /// Removes a data file that the store no longer lists. If that fails, the next open does it.
    pub(super) fn discard_data_file(&self, file: FileId) {
        let path = self.data_path(file);
        if let Err(error) = if_found(self.fs.remove(&path)) {
            tracing::warn!(path = %path.display(), %error, "cannot remove an unused data file");
        }
    }
}

pub(super) fn page_offset(page: u32) -> u64 {
    u64::from(page) * PAGE_BYTES as u64
}

fn data_file_id(name: &OsStr) -> Option<FileId> {
    let digits = name.to_str()?.strip_suffix(DATA_SUFFIX)?;
    digits.parse().ok().map(FileId::new).filter(|file| file.to_string() == digits)
}

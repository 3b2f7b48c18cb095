//! A store's directory, and the names in it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::FileId;
use pagecache::fs::{Access, Caching, Directory, File, FileSystem};

use crate::LogId;
use crate::dirs::{self, if_found};
use crate::store::error::{At, Result, StoreError};

pub const CONTROL_NAMES: [&str; 2] = ["control", "control.copy"];
const LOG_NAME: &str = "log";
const VERSIONS_SUFFIX: &str = ".versions";
const DATA_SUFFIX: &str = ".pages";

#[derive(Clone, Debug)]
pub struct Dir {
    pub fs: Arc<dyn Directory>,
    /// Only for messages: the directory may have moved.
    pub path: PathBuf,
}

/// What a directory holds.
#[derive(Debug, Default)]
pub struct Contents {
    pub control: Vec<&'static str>,
    /// The names in the log's directory.
    pub log: Vec<String>,
    pub data: Vec<FileId>,
    pub versions: Vec<String>,
    pub foreign: bool,
}

impl Contents {
    /// The paths in the directory of all but the foreign files.
    pub fn paths(&self) -> Vec<PathBuf> {
        let control = self.control.iter().map(PathBuf::from);
        let data = self.data.iter().map(|&file| data_name(file).into());
        let log = self.log.iter().map(|name| Path::new(LOG_NAME).join(name));
        control.chain(self.versions.iter().map(PathBuf::from)).chain(data).chain(log).collect()
    }
}

impl Dir {
    /// `None` if the directory is missing.
    pub fn open(fs: &dyn FileSystem, path: &Path) -> Result<Option<Self>> {
        let dir = if_found(fs.open_dir(path)).at("open", path)?;
        Ok(dir.map(|fs| Self { fs, path: path.into() }))
    }

    pub fn open_or_create(fs: &dyn FileSystem, path: &Path) -> Result<Self> {
        Ok(Self { fs: dirs::open_or_create(fs, path).at("open", path)?, path: path.into() })
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join(LOG_NAME)
    }

    /// `None` if the log's directory is missing.
    pub fn log(&self) -> Result<Option<Arc<dyn Directory>>> {
        if_found(self.fs.open_dir(LOG_NAME.as_ref())).at("open", &self.log_path())
    }

    pub fn log_or_create(&self) -> Result<Arc<dyn Directory>> {
        dirs::open_or_create(&*self.fs, LOG_NAME.as_ref()).at("open", &self.log_path())
    }

    pub fn data_path(&self, file: FileId) -> PathBuf {
        self.path.join(data_name(file))
    }

    pub fn contents(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        for name in self.list("").at("list", &self.path)? {
            if let Some(name) = CONTROL_NAMES.into_iter().find(|&it| it == name) {
                contents.control.push(name);
            } else if let Some(file) = data_file_id(&name) {
                contents.data.push(file);
            } else if name.ends_with(VERSIONS_SUFFIX) {
                contents.versions.push(name);
            } else if name != LOG_NAME {
                contents.foreign = true;
            } else {
                match self.list(LOG_NAME) {
                    Err(error) if is_no_directory(&error) => contents.foreign = true,
                    names => contents.log = names.at("list", &self.log_path())?,
                }
            }
        }
        contents.data.sort_unstable();
        Ok(contents)
    }

    pub fn check_empty(&self) -> Result<()> {
        let contents = self.contents()?;
        if contents.foreign || !contents.paths().is_empty() {
            return Err(StoreError::NotEmpty { dir: self.path.clone() });
        }
        Ok(())
    }

    /// Opens the directory, and the log's if there is one, to their owner alone.
    pub fn make_private(&self) -> Result<()> {
        let mut dirs = self.log()?.into_iter().chain([self.fs.clone()]);
        dirs.try_for_each(|dir| dir.make_private().at("restrict access to", dir.path()))
    }

    /// Leaves out what operating systems put in a directory, or in the root of a volume.
    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        const OF_THE_SYSTEM: [&str; 7] = [
            "lost+found",
            "System Volume Information",
            "$RECYCLE.BIN",
            ".DS_Store",
            ".Spotlight-V100",
            ".Trashes",
            ".fseventsd",
        ];
        let names = self.fs.list(dir.as_ref())?.into_iter();
        let names = names.map(|name| name.to_string_lossy().into_owned());
        Ok(names.filter(|name| !OF_THE_SYSTEM.contains(&name.as_str())).collect())
    }

    pub fn set_aside(&self, file: FileId) -> Result<()> {
        dirs::set_aside(&*self.fs, &data_name(file)).at("rename", &self.data_path(file))
    }

    /// Whether anything has the name of this data file, even something that we may not read.
    pub fn has_data_file(&self, file: FileId) -> Result<bool> {
        match if_found(self.fs.open(data_name(file).as_ref(), Access::Read, Caching::Cached)) {
            Err(error) if dirs::is_unreadable(&error) => Ok(true),
            opened => Ok(opened.at("open", &self.data_path(file))?.is_some()),
        }
    }

    /// Makes the names in the directory durable.
    pub fn sync(&self) -> Result<()> {
        self.fs.sync_dir("".as_ref()).at("sync", &self.path)
    }

    /// Makes the directory's own name durable, and those of its parents.
    pub fn sync_ancestors(&self) -> Result<()> {
        dirs::sync_ancestors(&*self.fs).or_else(|(path, error)| Err(error).at("sync", &path))
    }

    pub fn open_file(&self, name: &str, access: Access) -> Result<Box<dyn File>> {
        self.fs.open(name.as_ref(), access, Caching::Cached).at("open", &self.path.join(name))
    }

    /// Opens a file for reading, unless it is missing.
    pub fn read_file(&self, name: &str) -> Result<Option<Box<dyn File>>> {
        let opened = self.fs.open(name.as_ref(), Access::Read, Caching::Cached);
        if_found(opened).at("open", &self.path.join(name))
    }
}

fn is_no_directory(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn data_name(file: FileId) -> String {
    format!("{file}{DATA_SUFFIX}")
}

/// The store's id in the name shows that the file is its own.
pub fn versions_name(id: LogId) -> String {
    format!("{id}{VERSIONS_SUFFIX}")
}

fn data_file_id(name: &str) -> Option<FileId> {
    let digits = name.strip_suffix(DATA_SUFFIX)?;
    digits.parse().ok().map(FileId::new).filter(|file| file.to_string() == digits)
}

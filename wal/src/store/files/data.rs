//! Opening and removing data files.

use std::io;
use std::sync::Arc;

use pagecache::fs::{Access, Caching, File, FileSystem};
use pagecache::{FileId, PAGE_BYTES, Pool};

use super::overlay::{Overlay, OverlayFile};
use crate::dirs::if_found;
use crate::store::error::{At, Result};
use crate::store::format::{Dir, FileEntry, data_name};

/// How many pages a pass over a file reads at once.
pub const CHUNK_PAGES: u32 = 128;

/// How a store uses its data files.
pub enum DataFiles {
    Writable(Dir),
    ReadOnly(Dir),
    /// Read-only, with the changes of a recovery kept elsewhere.
    Overlaid(Dir, Arc<Overlay>),
}

impl DataFiles {
    /// `fs` provides the scratch space.
    pub fn overlaid(dir: Dir, fs: &Arc<dyn FileSystem>) -> Self {
        Self::Overlaid(dir, Arc::new(Overlay::new(fs)))
    }

    /// Opens a file in `pool`, with exactly the pages that `entry` gives it. Any further pages on
    /// the disk are newer than the entry, and the log rebuilds them from zeros. `access` says
    /// whether the file may exist.
    pub fn attach(&self, pool: &Pool, entry: &FileEntry, access: Access) -> Result<()> {
        let (Self::Writable(dir) | Self::ReadOnly(dir) | Self::Overlaid(dir, _)) = self;
        let (name, path) = (data_name(entry.id), dir.data_path(entry.id));
        let open = |access, caching| dir.fs.open(name.as_ref(), access, caching);
        let fitted = |file: Box<dyn File>| fit(&*file, entry.pages).map(|()| file);
        Ok(match self {
            Self::Writable(_) => pool.open_file_with(entry.id, &path, access, |caching| {
                open(access, caching).and_then(fitted)
            }),
            Self::ReadOnly(_) => pool.open_file_with(entry.id, &path, Access::Read, |caching| {
                open(Access::Read, caching)
            }),
            Self::Overlaid(_, overlay) => pool.open_file_with(entry.id, &path, access, |_| {
                let base = if_found(open(Access::Read, Caching::Cached))?;
                fitted(Box::new(OverlayFile::new(overlay, base)?))
            }),
        }?)
    }

    pub fn remove(&self, file: FileId) -> Result<()> {
        let Self::Writable(dir) = self else { return Ok(()) };
        let removed = if_found(dir.fs.remove(data_name(file).as_ref()));
        removed.map(drop).at("remove", &dir.data_path(file))
    }

    /// Frees the name of a new file. A standby cannot choose another, as its primary does.
    pub fn make_way_for(&self, file: FileId) -> Result<()> {
        match self {
            Self::Writable(dir) if dir.has_data_file(file)? => {
                // Or a crash could leave it under a name that the log shows to be ours.
                dir.set_aside(file).and_then(|()| dir.sync())
            }
            _ => Ok(()),
        }
    }

    /// Secures the space of pages that take none, as in a copy that has turned zeros into holes.
    pub fn fill_holes(&self, file: FileId, pages: u32) -> Result<()> {
        let Self::Writable(dir) = self else { return Ok(()) };
        let opened = dir.open_file(&data_name(file), Access::Write)?;
        opened.allocate(0, page_offset(pages)).at("find space for", &dir.data_path(file))
    }
}

/// Gives a file `pages` pages. Those that it lacks take no disk space: the log may be about to give
/// them up again, and their space may have been used since.
fn fit(file: &dyn File, pages: u32) -> io::Result<()> {
    let (found, wanted) = (file.size()?, page_offset(pages));
    let kept = wanted.min(found - found % PAGE_BYTES as u64);
    if kept < found {
        file.set_size(kept)?;
    }
    if kept < wanted { file.set_size(wanted) } else { Ok(()) }
}

/// The whole pages in a data file, or `None` if it is missing.
pub fn pages_on_disk(dir: &Dir, file: FileId) -> Result<Option<u32>> {
    let bytes = dir.read_file(&data_name(file))?.map(|file| file.size()).transpose();
    let pages = |bytes: u64| (bytes / PAGE_BYTES as u64).try_into().unwrap_or(u32::MAX);
    Ok(bytes.at("measure", &dir.data_path(file))?.map(pages))
}

pub fn page_offset(page: u32) -> u64 {
    u64::from(page) * PAGE_BYTES as u64
}

//! Reads a store's directory as it lies, for a structure that rescues its own pages.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::{Access, Caching, Directory, File, FileSystem, Sharing};
use pagecache::{FileId, PageId, PageNo, Pool, PoolOptions, ReadGuard};

use crate::LogOptions;
use crate::store::error::{At, Result, StoreError};
use crate::store::format::{CONTROL_NAMES, ControlFile, Dir, data_name};

const CHUNK_BYTES: usize = 1 << 20;
const SECTOR_BYTES: usize = 4096;
/// Stands for unreadable bytes. Zeros would not do: a page of them passes as never written.
const UNREADABLE: u8 = 0xA5;
/// Raw pages are read in order, and seldom twice in a row.
const RAW_POOL_BYTES: usize = 1 << 20;

/// A store that need not be fit to open. It changes nothing, and keeps writers out while it lives.
///
/// Without a control file the log cannot be replayed, and the names, kinds and tallies of the files
/// are lost. Their pages then hold every commit only if the store [was closed](Self::was_closed).
#[derive(Debug)]
pub struct DamagedStore {
    dir: Dir,
    files: Vec<FileId>,
    /// The paths in `dir` of all that is the store's.
    paths: Vec<PathBuf>,
    _lock: ControlFile,
}

impl DamagedStore {
    pub(crate) fn lock(fs: &dyn FileSystem, dir: &Path) -> Result<Self> {
        let not_a_store = || StoreError::NotAStore { dir: dir.into() };
        let dir = Dir::open(fs, dir)?.ok_or_else(not_a_store)?;
        let mut lock = ControlFile::lock(&dir, Sharing::Shared)?;
        // A copy that fails to open is part of the damage.
        lock.open(&dir, Sharing::Shared, true)?;
        let contents = dir.contents()?;
        // Other people's directories have files with the first copy's name.
        if contents.data.is_empty() && !contents.control.contains(&CONTROL_NAMES[1]) {
            return Err(not_a_store());
        }
        Ok(Self { dir, paths: contents.paths(), files: contents.data, _lock: lock })
    }

    /// The files that have pages in the directory, whether or not the store still lists them.
    pub fn file_ids(&self) -> &[FileId] {
        &self.files
    }

    /// A file as it is on the disk, without what the log would add. A missing one has no pages.
    ///
    /// # Errors
    ///
    /// On an I/O error.
    pub fn raw_file(&self, id: FileId) -> Result<RawFile> {
        let options = PoolOptions::new().memory_bytes(RAW_POOL_BYTES).background_writer(false);
        let pool = options.file_system(self.dir.fs.clone()).build()?;
        if self.files.contains(&id) {
            pool.open_file(id, data_name(id), Access::Read)?;
        }
        Ok(RawFile { pool, id })
    }

    /// Whether the log was closed, which a store does only after it has written all its pages. If
    /// the disk cannot read the log, this is `false`, and a copy may still tell.
    pub fn was_closed(&self) -> bool {
        let Ok(Some(dir)) = self.dir.log() else { return false };
        let log = LogOptions::new().read_only(true).inspect(dir).and_then(|log| log.open());
        log.is_ok_and(|log| log.was_closed_cleanly())
    }

    /// Copies the store's files into the empty directory `dest`, for a
    /// [salvage](crate::StoreOptions::salvage). Bytes that the disk cannot read become damage.
    ///
    /// # Errors
    ///
    /// If a file cannot be opened, or its copy cannot be written.
    pub fn copy_to(&self, dest: &Arc<dyn Directory>) -> Result<()> {
        Dir { fs: Arc::clone(dest), path: dest.path().into() }.log_or_create()?;
        self.paths.iter().try_for_each(|name| {
            let path = self.dir.path.join(name);
            let from = self.dir.fs.open(name, Access::Read, Caching::Cached).at("open", &path)?;
            let bytes = from.size().at("measure", &path)?;
            let to = dest.open(name, Access::CreateNew, Caching::Cached);
            to.and_then(|to| copy_readable(&*from, &*to, bytes)).at("write a copy in", dest.path())
        })
    }
}

fn copy_readable(from: &dyn File, to: &dyn File, bytes: u64) -> std::io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    for start in (0..bytes).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(bytes - start).min(CHUNK_BYTES as u64) as usize];
        if from.read_full_at(chunk, start).is_err() {
            let offsets = (start..).step_by(SECTOR_BYTES);
            for (sector, offset) in chunk.chunks_mut(SECTOR_BYTES).zip(offsets) {
                if from.read_full_at(sector, offset).is_err() {
                    sector.fill(UNREADABLE);
                }
            }
        }
        to.write_all_at(chunk, start)?;
    }
    Ok(())
}

/// One file of a [`DamagedStore`].
#[derive(Debug)]
pub struct RawFile {
    pool: Pool,
    id: FileId,
}

impl RawFile {
    /// The number of pages on the disk.
    pub fn page_count(&self) -> u32 {
        self.pool.page_count(self.id).unwrap_or(0)
    }

    /// A page that passes its checksum. It may be older than the last one that was written, or zeros.
    ///
    /// # Errors
    ///
    /// If the page does not exist, is damaged or cannot be read.
    pub fn read(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        Ok(self.pool.read(PageId::new(self.id, page))?)
    }
}

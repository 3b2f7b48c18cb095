//! The page versions on disk.
//!
//! The file holds the table twice, and the control file names the right contents by their digest. A
//! checkpoint brings the first copy up to date, saves the control file, and then does the second.
//! So one copy always fits the control file, and at rest either may be damaged.

use std::path::PathBuf;
use std::sync::Arc;

use pagecache::FileId;
use pagecache::fs::{Access, File};
use pagecache::sync::native::{FairMutex, Mutex};
use zerocopy::little_endian::U32;
use zerocopy::{FromZeros, IntoBytes};

use super::versions::{StoredBlock, Versions};
use crate::LogId;
use crate::checksum::crc;
use crate::store::error::{At, Result, StoreError};
use crate::store::format::{Dir, VersionsDigest, versions_name};

const BLOCK_BYTES: u64 = size_of::<StoredBlock>() as u64;

/// The two copies of a block lie side by side.
#[derive(Clone, Copy)]
enum Twin {
    First = 0,
    Second = 1,
}

fn offset(place: usize, copy: Twin) -> u64 {
    (2 * place as u64 + copy as u64) * BLOCK_BYTES
}

fn checksum(block: &StoredBlock) -> U32 {
    crc(block.as_bytes()).into()
}

/// A table of versions, and the file that it is saved in.
pub struct VersionsFile {
    pub table: Arc<Versions>,
    path: PathBuf,
    /// `None` unless the store is open for writing. Held to change the file's length.
    file: FairMutex<Option<Writable>>,
    /// Those of the blocks as last saved.
    checksums: Mutex<Vec<U32>>,
}

struct Writable {
    file: Arc<dyn File>,
    /// It has the space for this many blocks.
    blocks: usize,
}

impl VersionsFile {
    /// A table that has never been saved.
    pub fn new(dir: &Dir, id: LogId, table: Versions) -> Self {
        let (path, table) = (dir.path.join(versions_name(id)), Arc::new(table));
        Self { table, path, file: FairMutex::default(), checksums: Mutex::default() }
    }

    /// Reads the copy that has `digest`, and says whether the other has it too.
    pub fn load(dir: &Dir, id: LogId, digest: VersionsDigest) -> Result<(Self, bool)> {
        let (file, path) = (dir.read_file(&versions_name(id))?, dir.path.join(versions_name(id)));
        let read = |copy| read_copy(file.as_deref(), copy, digest).at("read", &path);
        let (first, second) = (read(Twin::First)?, read(Twin::Second)?);
        let are_both_whole = first.is_some() && second.is_some();
        let whole = first.or(second).and_then(|it| Some((Versions::from_blocks(&it)?, it)));
        let (table, blocks) = whole.ok_or(StoreError::VersionsDamaged { path })?;
        let checksums = Mutex::new(blocks.iter().map(checksum).collect());
        Ok((Self { checksums, ..Self::new(dir, id, table) }, are_both_whole))
    }

    /// Opens the file for writing. Its name is durable once the directory has been synced.
    pub fn open(&self, dir: &Dir, id: LogId) -> Result<()> {
        let file = dir.open_file(&versions_name(id), Access::Create)?.into();
        *self.file.lock() = Some(Writable { file, blocks: 0 });
        Ok(())
    }

    /// Writes the table, which must be as it was loaded, over both copies. That mends a damaged one,
    /// and one that a failed sync has left only in the cache.
    pub fn rewrite(&self) -> Result<()> {
        let blocks = self.table.all_blocks();
        [Twin::First, Twin::Second].into_iter().try_for_each(|copy| self.write(&blocks, copy))
    }

    /// Gives `file` at least this many pages, and secures the space to save their versions.
    pub fn grow(&self, file: FileId, pages: u32) -> Result<()> {
        self.grow_with(file, pages, || Ok(()))
    }

    /// Like [`VersionsFile::grow`], if `extend` finds the space for the pages themselves. A failure
    /// keeps neither space nor memory.
    pub fn grow_with(
        &self,
        file: FileId,
        pages: u32,
        extend: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut open = self.file.lock();
        let blocks = self.table.block_count() + self.table.blocks_lacking(file, pages);
        match open.as_mut().filter(|open| open.blocks < blocks) {
            None => extend()?,
            Some(open) => {
                let size = open.file.size().at("measure", &self.path)?;
                let bytes = offset(open.blocks, Twin::First)..offset(blocks, Twin::First);
                let allocated = open.file.allocate(bytes.start, bytes.end - bytes.start);
                (allocated.at("find space for", &self.path).and_then(|()| extend()))
                    .inspect_err(|_| _ = open.file.set_size(size))?;
                open.blocks = blocks;
            }
        }
        self.table.grow(file, pages);
        Ok(())
    }

    /// Saves what has changed. `publish` must put the digest in the control file. After a failure
    /// nothing more may be saved.
    pub fn save(&self, publish: impl FnOnce(VersionsDigest) -> Result<()>) -> Result<()> {
        let mut checksums = self.checksums.lock();
        let (count, changed) = self.table.take_changes();
        // Until a first table is published, there is none to keep whole.
        let (before, after) = match checksums.is_empty() {
            true => (&[Twin::First, Twin::Second][..], None),
            false => (&[Twin::First][..], Some(Twin::Second)),
        };
        checksums.resize(count, U32::ZERO);
        changed.iter().for_each(|(place, block)| checksums[*place] = checksum(block));
        before.iter().try_for_each(|&copy| self.write(&changed, copy))?;
        publish(VersionsDigest::of(&checksums))?;
        after.map_or(Ok(()), |copy| self.write(&changed, copy))?;
        self.cut_to(count)
    }

    /// Whether [`VersionsFile::save`] would write anything.
    pub fn has_changes(&self) -> bool {
        self.table.has_changes()
    }

    pub fn close(&self) {
        *self.file.lock() = None;
    }

    fn write(&self, blocks: &[(usize, StoredBlock)], copy: Twin) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let file = self.file.lock().as_ref().ok_or(StoreError::ReadOnly)?.file.clone();
        for (place, block) in blocks {
            file.write_all_at(block.as_bytes(), offset(*place, copy)).at("write", &self.path)?;
        }
        file.sync().at("sync", &self.path)
    }

    /// Gives up the space of blocks that are neither among the `saved` nor in the table.
    fn cut_to(&self, saved: usize) -> Result<()> {
        let mut open = self.file.lock();
        let blocks = saved.max(self.table.block_count());
        if let Some(open) = open.as_mut().filter(|open| open.blocks > blocks) {
            open.blocks = blocks;
            open.file.set_size(offset(blocks, Twin::First)).at("resize", &self.path)?;
        }
        Ok(())
    }
}

/// The blocks of one copy, if they have `digest`.
fn read_copy(
    file: Option<&dyn File>,
    copy: Twin,
    digest: VersionsDigest,
) -> std::io::Result<Option<Vec<StoredBlock>>> {
    let mut blocks = Vec::new();
    for place in 0..digest.blocks.get() as usize {
        let mut block = StoredBlock::new_zeroed();
        let read = |file: &dyn File| file.read_full_at(block.as_mut_bytes(), offset(place, copy));
        if file.map_or(Ok(0), read)? < size_of::<StoredBlock>() {
            return Ok(None);
        }
        blocks.push(block);
    }
    let checksums = Vec::from_iter(blocks.iter().map(checksum));
    Ok((VersionsDigest::of(&checksums) == digest).then_some(blocks))
}

//! Scratch files of checksummed blocks.

use std::io;
use std::sync::{Arc, OnceLock};

use crc_fast::{CrcAlgorithm, Digest};
use pagecache::fs::File;
use parking_lot::Mutex;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::Result;
use crate::meter::Meter;
use crate::spill_dir::SpillDir;

const FORMAT_VERSION: u32 = 1;

/// Ends every block.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Trailer {
    version: U32,
    /// CRC-32C of the block's offset and contents.
    checksum: U32,
}

pub const TRAILER_BYTES: usize = size_of::<Trailer>();
static_assertions::const_assert_eq!(TRAILER_BYTES, 8);

impl Trailer {
    fn of(contents: &[u8], offset: u64) -> Self {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&offset.to_le_bytes());
        digest.update(contents);
        Self { version: FORMAT_VERSION.into(), checksum: (digest.finalize() as u32).into() }
    }
}

/// A file that is created by its first write, and gone when it is dropped or the process dies.
pub struct ScratchFile {
    spill_dir: Arc<SpillDir>,
    meter: Arc<Meter>,
    file: OnceLock<Box<dyn File>>,
    creating: Mutex<()>,
}

impl ScratchFile {
    pub fn new(spill_dir: &Arc<SpillDir>, meter: &Arc<Meter>) -> Self {
        let (file, creating) = Default::default();
        Self { spill_dir: Arc::clone(spill_dir), meter: Arc::clone(meter), file, creating }
    }

    fn file(&self) -> io::Result<&dyn File> {
        let _alone = self.creating.lock();
        if let Some(file) = self.file.get() {
            return Ok(&**file);
        }
        let file = self.spill_dir.create()?;
        Ok(&**self.file.get_or_init(|| file))
    }

    /// Appends the trailer to `block`, and writes it.
    pub fn write(&self, block: &mut Vec<u8>, offset: u64) -> Result<()> {
        let trailer = Trailer::of(block, offset);
        block.extend_from_slice(trailer.as_bytes());
        let written = self.file().and_then(|file| file.write_all_at(block, offset));
        written.map_err(|error| self.spill_dir.error(error))?;
        self.meter.spilled_bytes.add(block.len());
        Ok(())
    }

    /// Reads a block of `len` bytes before its trailer, and checks it.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut block = vec![0; len + TRAILER_BYTES];
        let read = self.file().and_then(|file| file.read_full_at(&mut block, offset));
        let is_whole = read.map_err(|error| self.spill_dir.error(error))? == block.len();
        if !is_whole || block[len..] != *Trailer::of(&block[..len], offset).as_bytes() {
            return Err(self.spill_dir.damaged(offset));
        }
        block.truncate(len);
        Ok(block)
    }
}

/// A bit for each probe row of a partition, written in one scan and read in the next. They are on
/// disk because the probe side may be of any size.
pub struct MatchFlags {
    file: ScratchFile,
    written: u64,
    read: u64,
}

impl MatchFlags {
    pub fn new(spill_dir: &Arc<SpillDir>, meter: &Arc<Meter>) -> Self {
        Self { file: ScratchFile::new(spill_dir, meter), written: 0, read: 0 }
    }

    pub fn write(&mut self, flags: &[bool]) -> Result<()> {
        let pack = |flags: &[bool]| flags.iter().rfold(0, |byte, &flag| byte << 1 | u8::from(flag));
        let mut block = flags.chunks(8).map(pack).collect();
        self.file.write(&mut block, self.written)?;
        self.written += block.len() as u64;
        Ok(())
    }

    pub fn read(&mut self, rows: usize) -> Result<Vec<bool>> {
        let block = self.file.read(self.read, rows.div_ceil(8))?;
        self.read += (block.len() + TRAILER_BYTES) as u64;
        Ok((0..rows).map(|row| block[row / 8] >> (row % 8) & 1 == 1).collect())
    }
}

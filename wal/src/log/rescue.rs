//! The records that a killed process had copied to the mirror, and had not written to the segments.

use std::ops::Range;

use super::dir::NamedFile;
use super::error::Result;
use super::format::MIRROR_BYTES_MAX;

/// The mirror's bytes in the order of the log, from where the segments end. They are not verified.
pub(super) struct Rescued {
    pub(super) start: u64,
    bytes: Vec<u8>,
}

impl Rescued {
    /// A power cut may have left the file with another length, and then nothing will verify.
    pub(super) fn read(mirror: &NamedFile, start: u64) -> Result<Self> {
        let mut bytes = vec![0; mirror.size()?.min(MIRROR_BYTES_MAX as u64) as usize];
        mirror.read(&mut bytes, 0)?;
        let first = start.checked_rem(bytes.len() as u64).unwrap_or(0);
        bytes.rotate_left(first as usize);
        Ok(Self { start, bytes })
    }

    /// The bytes at `positions`, which begin at or after its start, as far as it has them.
    pub(super) fn get(&self, positions: Range<u64>) -> &[u8] {
        let index = |position: u64| (position - self.start).min(self.bytes.len() as u64) as usize;
        &self.bytes[index(positions.start)..index(positions.end)]
    }
}

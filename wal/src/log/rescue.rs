//! The records that a killed process had copied to the mirror, and had not written to the segments.

use std::ops::Range;

use super::dir::NamedFile;
use super::error::Result;
use super::format::{LogId, MARK_BYTES, MIRROR_BYTES_MAX, Mark};

/// The mirror's bytes in the order of the log, from where the segments end. They are not verified.
pub(super) struct Rescued {
    pub(super) start: u64,
    bytes: Vec<u8>,
    mark: Vec<u8>,
}

impl Rescued {
    /// A power cut may have left the file with another length, and then nothing will verify.
    pub(super) fn read(mirror: &NamedFile, start: u64) -> Result<Self> {
        let mut bytes =
            vec![0; mirror.size()?.min((MIRROR_BYTES_MAX + MARK_BYTES) as u64) as usize];
        mirror.read(&mut bytes, 0)?;
        let mark = bytes.split_off(bytes.len().saturating_sub(MARK_BYTES));
        // Twice, so that no record that verifies is cut off, wherever the segments end.
        let mut rescued = Self { start, bytes: bytes.repeat(2), mark };
        let first = rescued.offset(start) as usize;
        rescued.bytes.rotate_left(first);
        Ok(rescued)
    }

    /// Where the file has `position`.
    pub(super) fn offset(&self, position: u64) -> u64 {
        position.checked_rem(self.bytes.len() as u64 / 2).unwrap_or(0)
    }

    /// The bytes at `positions`, which begin at or after its start, as far as it has them.
    pub(super) fn get(&self, positions: Range<u64>) -> &[u8] {
        let index = |position: u64| (position - self.start).min(self.bytes.len() as u64) as usize;
        &self.bytes[index(positions.start)..index(positions.end)]
    }

    /// The epoch of the last copy, and where that ended. Any bytes give some epoch.
    pub(super) fn mark(&self, id: LogId) -> Option<(u64, u64)> {
        Mark::candidates(id, &self.mark, u64::MAX).next().map(|(_, epoch, end)| (epoch, end))
    }
}

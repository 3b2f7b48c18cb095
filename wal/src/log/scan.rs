//! Reading records back from the segment files, verifying each before anything is made of it.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use pagecache::fs::Access;
use zerocopy::FromBytes;

use super::control::Epochs;
use super::dir::NamedFile;
use super::error::{LogError, Result};
use super::format::{FRAMING_BYTES, RecordHeader, Salt};
use super::segments::Segments;
use crate::checksum::{crc, digest};

/// How much is read at once: enough to amortise the call, and small enough to stay in the cache.
pub(super) const READ_BYTES: u64 = 128 << 10;

/// The most memory that is allocated for a length that has not been verified.
const UNVERIFIED_BYTES_MAX: usize = 1 << 20;

pub(super) struct Scanner {
    source: Source,
    epochs: Epochs,
    /// The salt of the epoch that holds `position`, and where that epoch ends.
    salt: Salt,
    epoch_end: u64,
    /// The start of the next record, and of the bytes in `unread`.
    position: u64,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl Scanner {
    pub(super) fn new(segments: Arc<Segments>, epochs: Epochs, position: u64) -> Self {
        let source = Source { segments, open: None };
        let buffer = Vec::new();
        Self { source, epochs, salt: Salt(0), epoch_end: 0, position, buffer, unread: 0..0 }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Whether the last record read was the last of its epoch.
    pub(super) fn ends_epoch(&self) -> bool {
        self.position == self.epoch_end
    }

    /// Verifies the next record and moves past it, reading nothing beyond `limit`. After an error
    /// the scanner stands where it stood.
    #[inline]
    pub(super) fn advance(&mut self, limit: u64) -> Result<RecordHeader> {
        if self.position >= self.epoch_end {
            self.enter_epoch();
        }
        if self.unread.len() < FRAMING_BYTES {
            self.fill(FRAMING_BYTES, limit)?;
        }
        let (header, _) = RecordHeader::read_from_prefix(&self.buffer[self.unread.clone()])
            .unwrap_or_else(|_| unreachable!("a header was read"));
        let Some(len) = header.claimed_len() else { return Err(self.damaged()) };
        let bytes = FRAMING_BYTES + len;
        if self.unread.len() < bytes {
            self.fill_record(header, bytes, limit)?;
        }
        let end = self.unread.start + bytes;
        if !header.matches(self.salt, self.position, crc(&self.buffer[end - len..end])) {
            return Err(self.damaged());
        }
        self.unread.start = end;
        self.position += bytes as u64;
        Ok(header)
    }

    /// The bytes of the record that [`Scanner::advance`] has just passed, which starts at `start`.
    #[inline]
    pub(super) fn record(&self, start: u64) -> &[u8] {
        let len = (self.position - start) as usize - FRAMING_BYTES;
        &self.buffer[self.unread.start - len..self.unread.start]
    }

    #[cold]
    fn enter_epoch(&mut self) {
        let (number, end) = self.epochs.at(self.position);
        (self.salt, self.epoch_end) = (Salt::new(self.source.segments.id, number), end);
    }

    #[cold]
    fn damaged(&mut self) -> LogError {
        self.unread = 0..0;
        let segments = &self.source.segments;
        let (path, offset) = (segments.path(self.position), segments.offset(self.position));
        LogError::Damaged { path, offset }
    }

    #[cold]
    fn fill_record(&mut self, header: RecordHeader, bytes: usize, limit: u64) -> Result<()> {
        let end = self.position + bytes as u64;
        if end > limit {
            return Err(self.damaged());
        }
        if bytes > self.buffer.len().max(UNVERIFIED_BYTES_MAX) {
            let crc = self.checksum_in_pieces(self.position + FRAMING_BYTES as u64..end)?;
            if !header.matches(self.salt, self.position, crc) {
                return Err(self.damaged());
            }
        }
        self.fill(bytes, limit)
    }

    fn checksum_in_pieces(&mut self, mut range: Range<u64>) -> Result<u32> {
        let mut digest = digest();
        let mut piece = vec![0; READ_BYTES as usize];
        while !range.is_empty() {
            let read = self.source.read(&mut piece, range.clone())?;
            digest.update(&piece[..read]);
            range.start += read as u64;
        }
        Ok(digest.finalize() as u32)
    }

    /// Reads until at least `bytes` bytes are unread.
    #[cold]
    fn fill(&mut self, bytes: usize, limit: u64) -> Result<()> {
        if self.position + bytes as u64 > limit {
            return Err(self.damaged());
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let worth_reading = (limit - self.position).min(self.source.segments.bytes);
        let len = bytes.max(worth_reading.min(READ_BYTES) as usize);
        if self.buffer.len() < len || self.buffer.len() > len.max(UNVERIFIED_BYTES_MAX) {
            self.buffer.resize(len, 0);
            self.buffer.shrink_to(len);
        }
        while self.unread.end < bytes {
            let from = self.position + self.unread.end as u64;
            self.unread.end +=
                self.source.read(&mut self.buffer[self.unread.end..], from..limit)?;
        }
        Ok(())
    }
}

/// The segment files, and any rescued bytes, as one stream of bytes.
struct Source {
    segments: Arc<Segments>,
    /// The segment read last, its first position, and the number of removals when it was opened.
    /// An empty log removes its segment, and makes it anew for the next record.
    open: Option<(NamedFile, u64, u64)>,
}

impl Source {
    /// Reads at least one byte from the start of `range`.
    fn read(&mut self, into: &mut [u8], mut range: Range<u64>) -> Result<usize> {
        let (segments, position) = (&self.segments, range.start);
        if let Some(rescued) = &*segments.rescued.lock() {
            if position >= rescued.start {
                let (path, offset) = (|| segments.mirror_path(), rescued.offset(position));
                let read = rescued.get(range).read(into).ok().filter(|&read| read > 0);
                return read.ok_or_else(|| LogError::Damaged { path: path(), offset });
            }
            range.end = range.end.min(rescued.start);
        }
        let (start, removals) = (segments.start(position), segments.removals());
        let (file, ..) = match &mut self.open {
            Some(open) if (open.1, open.2) == (start, removals) => open,
            open => open.insert((segments.open(position, Access::Read)?, start, removals)),
        };
        let len = into.len().min((range.end.min(segments.end(position)) - position) as usize);
        match file.read(&mut into[..len], segments.offset(position))? {
            0 => Err(file.damaged(segments.offset(position))),
            read => Ok(read),
        }
    }
}

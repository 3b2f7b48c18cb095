//! Reading one value a piece at a time.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use super::search::record_by_id;
use super::view::OwnedView;
use crate::error::{Error, Result};
use crate::format::{PART_BYTES, ValueHash};
use crate::values::{Record, Value};

/// A reader copies one page after a seek, and twice as many each time that it goes on, up to this.
const PIECE_BYTES_MAX: usize = 64 * PART_BYTES;

/// One value as a stream, from [`HashIndex::reader`](crate::HashIndex::reader).
///
/// It holds no latch between calls, and half a megabyte at most. If the value is removed, replaced
/// or merged with an equal one of its key meanwhile, a read may fail with [`Error::Interrupted`], but never gives bytes of another.
/// One of a [`Snapshot`](crate::Snapshot) always reaches its end. An
/// [`io::Error`] from it holds the [`Error`], which [`io::Error::downcast`] gives back.
///
/// ```
/// use std::io::{Read, Seek, SeekFrom};
///
/// # let dir = tempfile::tempdir()?;
/// # let index = hashidx::HashIndex::open(&dir)?;
/// index.put_from(b"film", std::io::repeat(7).take(3_000_000))?;
/// let mut film = index.reader(b"film")?.expect("it was just put");
/// film.seek(SeekFrom::End(-1000))?;
/// assert_eq!(std::io::copy(&mut film, &mut std::io::sink())?, 1000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ValueReader {
    index: OwnedView,
    key: Vec<u8>,
    /// What finds the record again. A short value is copied whole, and needs none.
    record: (ValueHash, u64),
    len: usize,
    position: u64,
    piece: Vec<u8>,
    piece_start: usize,
}

impl ValueReader {
    pub(crate) fn open(index: OwnedView, key: &[u8]) -> Result<Option<Self>> {
        let settings = &{ index.view().file.settings };
        let found = index.view().look_up(key, |pages, value| match value {
            Value::Stored(record) if record.shape().parts() > 0 && value.len() > PART_BYTES => {
                Ok(((record.value_hash(settings), record.shape().id()), value.len(), Vec::new()))
            }
            _ => Ok((Default::default(), value.len(), value.bytes(pages)?.into_owned())),
        })?;
        Ok(found.map(|(record, len, piece)| Self {
            index,
            key: settings.stored_key(key).bytes().to_vec(),
            record,
            len,
            position: 0,
            piece,
            piece_start: 0,
        }))
    }

    /// The bytes in the whole value.
    pub fn len(&self) -> u64 {
        self.len as u64
    }

    /// Whether the value has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn copy(&self, bytes: Range<usize>) -> Result<Vec<u8>> {
        let (piece, _) = self.index.view().with_key(&self.key, |bucket, key| {
            let record = record_by_id(bucket, key, self.record)?;
            let record = record.filter(|record| record.shape().value_bytes() == self.len);
            let copy = |it: Record| Ok(it.value(&mut { bucket }, bytes.clone())?.into_owned());
            record.map(copy).transpose()
        })?;
        piece.ok_or(Error::Interrupted)
    }
}

impl BufRead for ValueReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let Some(at) = usize::try_from(self.position).ok().filter(|&at| at < self.len) else {
            return Ok(&[]);
        };
        let piece_end = self.piece_start + self.piece.len();
        if !(self.piece_start..piece_end).contains(&at) {
            let wanted = if at == piece_end { 2 * self.piece.len() } else { 0 };
            let end = self.len.min(at + wanted.clamp(PART_BYTES, PIECE_BYTES_MAX));
            (self.piece, self.piece_start) = (self.copy(at..end).map_err(io::Error::other)?, at);
        }
        Ok(&self.piece[at - self.piece_start..])
    }

    fn consume(&mut self, bytes: usize) {
        self.position = self.position.saturating_add(bytes as u64);
    }
}

impl Read for ValueReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(into)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

impl Seek for ValueReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let invalid = || io::Error::new(io::ErrorKind::InvalidInput, "a seek before the start");
        self.position = position.ok_or_else(invalid)?;
        Ok(self.position)
    }
}

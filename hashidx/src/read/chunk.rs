//! Entries that a stream has copied.

use std::ops::Range;

use crate::error::Result;
use crate::values::{Pages, Record};

/// A stream copies about this much at once, or one larger value.
pub(super) const CHUNK_BYTES: usize = 1 << 20;

/// Where a key or a value is in a [`Chunk`].
pub(super) type Span = Range<usize>;

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    bytes: Vec<u8>,
    rows: Vec<Row>,
    /// The row to give out next.
    next: usize,
}

#[derive(Debug)]
struct Row {
    key: Span,
    value: Span,
    copies: u64,
}

impl Chunk {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(2 * CHUNK_BYTES);
        self.rows.clear();
        self.next = 0;
    }

    #[inline]
    pub(super) fn keep(&mut self, bytes: &[u8]) -> Span {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    /// Copies the key of `record` and its value.
    pub(super) fn keep_record(
        &mut self,
        pages: &mut impl Pages,
        record: &Record,
    ) -> Result<(Span, Span)> {
        let (start, shape) = (self.bytes.len(), record.shape());
        let size = shape.key_bytes() + shape.value_bytes();
        self.bytes.reserve(size);
        record.copy(pages, 0..size, &mut self.bytes)?;
        let key_end = start + shape.key_bytes();
        Ok((start..key_end, key_end..self.bytes.len()))
    }

    #[inline]
    pub(super) fn push(&mut self, key: Span, value: Span, copies: u64) {
        self.rows.push(Row { key, value, copies });
    }

    pub fn is_used_up(&self) -> bool {
        self.next == self.rows.len()
    }

    /// The values that are left, each with its number of copies.
    pub fn values(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.rows[self.next..].iter().map(|row| (&self.bytes[row.value.clone()], row.copies))
    }

    /// What [`Chunk::pop`] would give.
    pub(super) fn peek(&self) -> Option<(&[u8], &[u8])> {
        let row = self.rows.get(self.next)?;
        Some((&self.bytes[row.key.clone()], &self.bytes[row.value.clone()]))
    }

    /// The next key and value.
    #[inline]
    pub fn pop(&mut self) -> Option<(&[u8], &[u8])> {
        let row = self.rows.get_mut(self.next)?;
        row.copies -= 1;
        self.next += usize::from(row.copies == 0);
        Some((&self.bytes[row.key.clone()], &self.bytes[row.value.clone()]))
    }
}

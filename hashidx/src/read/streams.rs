//! The public iterators.

use std::iter::FusedIterator;
use std::sync::Arc;

use super::cursor::{Cursor, StreamSource};
use crate::error::Result;

/// Every entry of an index, from [`HashIndex::scan`](crate::HashIndex::scan).
///
/// It holds no latch between calls. An entry that is present throughout comes exactly once,
/// whatever writers, vacuum and compaction do meanwhile. It ends after an error.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let index = hashidx::HashIndex::open(&dir)?;
/// # index.insert(b"ada", b"1815")?;
/// let (mut scan, mut bytes) = (index.scan(), 0);
/// while let Some((key, value)) = scan.try_next()? {
///     bytes += key.len() + value.len();
/// }
/// assert_eq!(bytes, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Scan {
    source: Arc<StreamSource>,
    cursor: Cursor,
    next: usize,
}

impl Scan {
    pub(crate) fn new(source: &Arc<StreamSource>, cursor: Cursor) -> Self {
        Self { source: Arc::clone(source), cursor, next: 0 }
    }

    /// The next key and value, lent instead of allocated.
    ///
    /// # Errors
    ///
    /// If a page cannot be read or is corrupt, or [`Interrupted`](crate::Error::Interrupted).
    pub fn try_next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        while self.next == self.cursor.len() {
            self.next = 0;
            let advanced = self.cursor.advance(&self.source);
            if !advanced.inspect_err(|_| self.cursor = Cursor::default())? {
                return Ok(None);
            }
        }
        self.next += 1;
        Ok(Some(self.cursor.get(self.next - 1)))
    }
}

impl Iterator for Scan {
    type Item = Result<(Vec<u8>, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.try_next().transpose()?.map(|(key, value)| (key.to_vec(), value.to_vec())))
    }
}

impl FusedIterator for Scan {}

/// Every value of one key, from [`HashIndex::values`](crate::HashIndex::values).
///
/// It holds a page or so of values at a time, and makes the same promises as a [`Scan`].
#[derive(Debug)]
pub struct Values(pub(crate) Scan);

impl Values {
    /// The next value, lent instead of allocated.
    ///
    /// # Errors
    ///
    /// If a page cannot be read or is corrupt, or [`Interrupted`](crate::Error::Interrupted).
    pub fn try_next(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.0.try_next()?.map(|(_, value)| value))
    }
}

impl Iterator for Values {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.try_next().transpose()?.map(<[u8]>::to_vec))
    }
}

impl FusedIterator for Values {}

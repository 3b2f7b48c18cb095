//! The public iterators.

use std::iter::FusedIterator;
use std::sync::Arc;

use wal::Store;

use super::cursor::Cursor;
use crate::bucket::Buckets;
use crate::error::Result;

/// Every entry of an index, from [`HashIndex::scan`](crate::HashIndex::scan).
///
/// It holds no latch between calls, and a megabyte or so of entries, or one larger. An entry that is present throughout comes exactly once,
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
    _keeps_open: Store,
    buckets: Arc<Buckets>,
    cursor: Cursor,
}

impl Scan {
    pub(crate) fn new(store: &Store, buckets: &Arc<Buckets>, cursor: Cursor) -> Self {
        Self { _keeps_open: store.clone(), buckets: Arc::clone(buckets), cursor }
    }

    /// The next key and value, lent instead of allocated.
    ///
    /// # Errors
    ///
    /// If a page cannot be read or is corrupt, or [`Interrupted`](crate::Error::Interrupted).
    pub fn try_next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        while self.cursor.chunk.is_used_up() {
            let advanced = self.cursor.advance(&self.buckets);
            if !advanced.inspect_err(|_| self.cursor = Cursor::default())? {
                return Ok(None);
            }
        }
        Ok(self.cursor.chunk.pop())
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
/// It makes the same promises as a [`Scan`].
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

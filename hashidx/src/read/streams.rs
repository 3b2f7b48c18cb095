//! The public iterators.

use std::iter::FusedIterator;

use super::cursor::Cursor;
use super::overlay::Overlay;
use super::view::OwnedView;
use crate::error::Result;

/// Every entry of an index, from [`HashIndex::scan`](crate::HashIndex::scan).
///
/// It shows the index as it was at that call, whatever writers, vacuum and compaction do meanwhile.
/// Like any [`Snapshot`](crate::Snapshot) it has them keep the pages that they change, so drop it
/// when you are done. It holds no latch, and a megabyte or so of entries, or one larger. It ends after
/// an error.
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
    /// `None` after the end, so that its snapshot costs no more.
    index: Option<OwnedView>,
    cursor: Cursor,
    /// The writes of its transaction. What they add comes after the stored entries.
    overlay: Overlay,
}

impl Scan {
    /// `index` is a snapshot, unless the cursor needs no further chunk.
    pub(crate) fn new(index: OwnedView, cursor: Cursor) -> Self {
        Self { index: Some(index), cursor, overlay: Overlay::new() }
    }

    pub(crate) fn under(self, overlay: Overlay) -> Self {
        Self { overlay, ..self }
    }

    /// The next key and value, lent instead of allocated.
    ///
    /// # Errors
    ///
    /// If a page cannot be read or is corrupt, or the snapshot has [lost](wal::StoreError::SnapshotLost)
    /// one.
    #[inline]
    pub fn try_next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.cursor.chunk.is_used_up() || !self.overlay.is_empty() {
            self.find_next().inspect_err(|_| {
                (self.index, self.cursor, self.overlay) = Default::default();
            })?;
        }
        Ok(self.cursor.chunk.pop())
    }

    /// Leaves the chunk at the next entry, if there is one.
    fn find_next(&mut self) -> Result<()> {
        while let Some(index) = &self.index {
            if let Some((key, value)) = self.cursor.chunk.peek() {
                if !self.overlay.get_mut(key).is_some_and(|delta| delta.hides(value)) {
                    break;
                }
                self.cursor.chunk.pop();
            } else if !self.cursor.advance(index.view())? {
                self.end_with_added();
            }
        }
        Ok(())
    }

    fn end_with_added(&mut self) {
        let chunk = &mut self.cursor.chunk;
        for (key, delta) in std::mem::take(&mut self.overlay) {
            let key = chunk.keep(&key);
            for (value, copies) in delta.added.iter() {
                let value = chunk.keep(value);
                chunk.push(key.clone(), value, copies);
            }
        }
        self.index = None;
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
    /// Takes a snapshot only if they are too many to copy under one latch.
    pub(crate) fn open(index: OwnedView, key: &[u8]) -> Result<Self> {
        let key = index.view().file.settings.stored_key(key);
        let (cursor, _) = Cursor::over_key(index.view(), key.bytes())?;
        if cursor.is_at_last_chunk() || index.view().file.is_snapshot() {
            return Ok(Self(Scan::new(index, cursor)));
        }
        Self::in_snapshot(index, key.bytes())
    }

    /// For a key as pages store it.
    pub(crate) fn in_snapshot(index: OwnedView, key: &[u8]) -> Result<Self> {
        let index = index.frozen();
        let (cursor, _) = Cursor::over_key(index.view(), key)?;
        Ok(Self(Scan::new(index, cursor)))
    }

    /// The next value, lent instead of allocated.
    ///
    /// # Errors
    ///
    /// Those of [`Scan::try_next`].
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

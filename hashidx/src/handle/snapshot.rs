//! An index as it was.

use std::ops::RangeBounds;

use super::index::HashIndex;
use crate::check::{CheckReport, check};
use crate::error::{Error, Result};
use crate::read::{Cursor, OwnedView, Scan, ValueReader, Values};

/// One state of a whole store, and one of its indexes in that, from [`HashIndex::snapshot`]. Clones
/// share it.
///
/// It blocks no writer. While it lives, a commit first copies each page that it is the first to
/// change, to 64 MiB of memory and then to a scratch file:
/// see [`wal::StoreOptions::snapshot_memory_bytes`].
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let index = hashidx::HashIndex::open(&dir)?;
/// index.put(b"ada", b"1815")?;
/// let snapshot = index.snapshot();
/// index.put(b"ada", b"1852")?;
/// assert_eq!(snapshot.get(b"ada")?, Some(b"1815".to_vec()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Those of the index's reads. [`wal::StoreError::SnapshotLost`] if a page that the call needs could
/// not be kept, as on a full disk. A snapshot of an index that is destroyed fails too.
#[derive(Clone, Debug)]
pub struct Snapshot {
    store: wal::Snapshot,
    index: OwnedView,
    has_exact_totals: bool,
}

impl HashIndex {
    /// The store as it is now, for as long as the result lives. It works on a standby too, and its
    /// answers are as durable as this handle's. It never shows the steps of a long change, even
    /// through a handle that is [within](HashIndex::within) that.
    pub fn snapshot(&self) -> Snapshot {
        let store = self.store().snapshot();
        // Without it, each read says that the index is gone.
        let past = self.file().in_snapshot(&store).unwrap_or_else(|| self.file().snapshot());
        Snapshot::new(store, self, past)
    }
}

impl Snapshot {
    fn new(store: wal::Snapshot, index: &HashIndex, past: crate::file::IndexFile) -> Self {
        let has_exact_totals = index.writer.count.is_exact();
        Self { store, index: index.owned_view().at(past.into()), has_exact_totals }
    }

    /// Another index of the store, in the same state.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the store did not have that index then.
    pub fn of(&self, index: &HashIndex) -> Result<Self> {
        let missing = || Error::NotFound { name: index.file().name().to_owned() };
        let past = index.file().in_snapshot(&self.store).ok_or_else(missing)?;
        Ok(Self::new(self.store.clone(), index, past))
    }

    /// The same state of your own files, and its position.
    pub fn store(&self) -> &wal::Snapshot {
        &self.store
    }
}

#[allow(missing_docs, reason = "each method is the index's of the same name")]
/// Reading, as from a [`HashIndex`].
impl Snapshot {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.index.view().get(key)
    }

    pub fn get_range(&self, key: &[u8], bytes: impl RangeBounds<u64>) -> Result<Option<Vec<u8>>> {
        self.index.view().get_range(key, bytes)
    }

    pub fn reader(&self, key: &[u8]) -> Result<Option<ValueReader>> {
        ValueReader::open(self.index.clone(), key)
    }

    #[inline]
    pub fn get_with<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.index.view().get_with(key, read)
    }

    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.index.view().get_many(keys, found)
    }

    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        self.index.view().contains(key)
    }

    pub fn contains_value(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.index.view().contains_value(key, value)
    }

    pub fn count(&self, key: &[u8]) -> Result<u64> {
        self.index.view().count(key)
    }

    pub fn values(&self, key: &[u8]) -> Result<Values> {
        Values::open(self.index.clone(), key)
    }

    pub fn scan(&self) -> Scan {
        Scan::new(self.index.clone(), Cursor::over_all())
    }

    pub fn len(&self) -> Result<u64> {
        self.index.view().len()
    }

    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    pub fn check(&self) -> Result<CheckReport> {
        let view = self.index.view();
        view.confirmed(check(view.file, self.has_exact_totals)?)
    }
}

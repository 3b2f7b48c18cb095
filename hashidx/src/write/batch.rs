//! Edits collected for one commit.

use smallvec::SmallVec;

use super::commit::{batch_max, pages_for};
use super::edit::{Action, Edit};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::pairs::Pairs;

/// Inserts and removes that [`HashIndex::commit`](crate::HashIndex::commit) applies whole or not
/// at all, in the order in which they were added. A batch belongs to no index and can be reused.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let index = hashidx::HashIndex::open(dir.path())?;
/// # index.insert(b"old name", b"row 7")?;
/// let mut batch = hashidx::Batch::new();
/// batch.remove_value(b"old name", b"row 7").insert_unique(b"new name", b"row 7");
/// let commit = index.commit(&batch)?;
/// assert_eq!((commit.removed(), commit.inserted()), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Batch {
    actions: Vec<Action>,
    pairs: Pairs,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `value` to the values of `key`.
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> &mut Self {
        self.push(Action::Insert, key, value)
    }

    /// Like [`Batch::insert`], but the whole batch fails if `key` has a value at that point.
    pub fn insert_unique(&mut self, key: &[u8], value: &[u8]) -> &mut Self {
        self.push(Action::InsertUnique, key, value)
    }

    /// Makes `value` the only value of `key`. It counts as two edits.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> &mut Self {
        self.remove(key).insert(key, value)
    }

    /// Removes all values of `key`, if it has any.
    pub fn remove(&mut self, key: &[u8]) -> &mut Self {
        self.push(Action::RemoveKey, key, &[])
    }

    /// Removes one occurrence of `value` from `key`, if there is one.
    pub fn remove_value(&mut self, key: &[u8], value: &[u8]) -> &mut Self {
        self.push(Action::RemoveValue, key, value)
    }

    /// The number of edits.
    pub fn len(&self) -> usize {
        self.actions.len()
    }

    /// Whether there are no edits.
    pub fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    /// The share of the cache that committing the batch needs, for [`wal::Change::reserve`].
    pub fn pages(&self) -> usize {
        pages_for(self.len())
    }

    /// Forgets the edits and keeps the memory.
    pub fn clear(&mut self) {
        self.actions.clear();
        self.pairs.clear();
    }

    #[inline]
    fn push(&mut self, action: Action, key: &[u8], value: &[u8]) -> &mut Self {
        self.actions.push(action);
        self.pairs.push(key, value);
        self
    }

    pub(crate) fn edits(&self, file: &IndexFile) -> Result<SmallVec<[Edit<'_>; 16]>> {
        let edits_max = batch_max(&file.store);
        if self.len() > edits_max {
            return Err(Error::BatchTooLarge { edits: self.len(), edits_max });
        }
        let mut edits = SmallVec::with_capacity(self.len());
        for (at, &action) in self.actions.iter().enumerate() {
            let (key, value) = self.pairs.get(at);
            edits.push(Edit::new(&file.settings, action, key, value)?);
        }
        Ok(edits)
    }
}

//! Edits collected for one commit.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use super::commit::pages_for;
use super::edit::{Action, Edit, Edits};
use crate::error::Result;
use crate::format::Settings;
use crate::pairs::Pairs;

/// Inserts and removes that [`HashIndex::commit`](crate::HashIndex::commit) applies whole or not
/// at all, in the order in which they were added. A batch belongs to no index and can be reused.
///
/// It may have any size, and holds its edits in memory. For more than that can hold, use a
/// [`Transaction`](crate::Transaction) or a [`BulkLoad`](crate::BulkLoad).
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
    pub(crate) fn push(&mut self, action: Action, key: &[u8], value: &[u8]) -> &mut Self {
        self.actions.push(action);
        self.pairs.push(key, value);
        self
    }

    #[inline(always)]
    pub(crate) fn get(&self, at: usize) -> (Action, &[u8], &[u8]) {
        let (key, value) = self.pairs.get(at);
        (self.actions[at], key, value)
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Action, &[u8], &[u8])> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// The memory that its edits take.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.pairs.bytes() + size_of_val(&self.actions[..])
    }

    pub(crate) fn check(&self, settings: &Settings) -> Result<()> {
        self.iter().try_for_each(|(action, key, value)| Edit::check(settings, action, key, value))
    }

    pub(crate) fn add_edits<'e>(
        &'e self,
        settings: &Settings,
        edits: &mut Edits<'e>,
    ) -> Result<()> {
        edits.reserve(self.len());
        for (action, key, value) in self.iter() {
            edits.push(Edit::new(settings, action, key, value)?);
        }
        Ok(())
    }
}

/// A thread keeps so many batches of up to so many bytes.
const SPARES_MAX: usize = 8;
const SPARE_BYTES_MAX: usize = 64 << 10;

thread_local!(static SPARES: RefCell<Vec<Batch>> = const { RefCell::new(Vec::new()) });

/// A batch whose memory goes back to the thread, so that small transactions allocate nothing.
pub(crate) struct SpareBatch(Batch);

impl SpareBatch {
    #[inline]
    pub fn new() -> Self {
        Self(SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten().unwrap_or_default())
    }
}

impl Deref for SpareBatch {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.0
    }
}

impl DerefMut for SpareBatch {
    fn deref_mut(&mut self) -> &mut Batch {
        &mut self.0
    }
}

impl Drop for SpareBatch {
    #[inline]
    fn drop(&mut self) {
        if self.pairs.capacity_bytes() <= SPARE_BYTES_MAX {
            self.clear();
            // This fails only while the thread ends.
            _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < SPARES_MAX {
                    spares.push(std::mem::take(&mut self.0));
                }
            });
        }
    }
}

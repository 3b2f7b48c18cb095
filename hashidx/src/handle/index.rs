//! The handle of an index.

use std::sync::Arc;

use wal::{Durability, Logging, Store};

use crate::bucket::Buckets;
use crate::bulk::BulkLoad;
use crate::check::{CheckReport, check};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::Keys;
use crate::read::{self, Buffer, Cursor, Scan, StreamSource, Values};
use crate::stats::Stats;
use crate::upkeep::{self, Writer};
use crate::write::commit::{batch_max, wait_for_all};
use crate::write::{Action, Batch, Commit, Edit};

/// A durable multiset of byte keys and byte values. Clones share the index, and any number of
/// threads may use one at once.
///
/// A key may have any number of values, equal ones too, in no particular order. Each call that
/// writes is one atomic commit, unless it says otherwise.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let index = hashidx::HashIndex::open(&dir)?;
/// index.insert(b"ada", b"1815")?;
/// index.insert(b"ada", b"1852")?;
/// assert_eq!(index.values(b"ada")?.count(), 2);
///
/// index.put(b"ada", b"1843")?;
/// assert_eq!(index.get(b"ada")?, Some(b"1843".to_vec()));
/// assert_eq!(index.remove(b"ada")?.removed(), 1);
/// index.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Any call may fail with [`Error::Store`] or [`Error::Corrupt`]. After a failed write or sync the
/// store refuses all calls until it is reopened, and the commit that failed may or may not be
/// there. Any other error, [a full disk](Error::is_disk_full) included, leaves the index as it was.
#[derive(Clone, Debug)]
pub struct HashIndex {
    /// As it was given to the open, with its own durability.
    store: Store,
    pub(super) writer: Writer,
    streams: Arc<StreamSource>,
    durability: Durability,
}

/// The handle and its store.
impl HashIndex {
    pub(super) fn new(store: &Store, writer: Writer, durability: Durability) -> Self {
        let streams = StreamSource::new(&writer.buckets);
        Self { store: store.clone(), writer, streams, durability }
    }

    #[inline]
    fn buckets(&self) -> &Buckets {
        &self.writer.buckets
    }

    pub(super) fn file(&self) -> &IndexFile {
        &self.buckets().file
    }

    /// Another handle of this index, whose commits and answers return once they are that durable.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { durability, ..self.clone() }
    }

    /// What this handle's commits and reads wait for.
    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// The store that holds the index: for checkpoints, backups, standbys and waiting on commits.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// What the index stores of its keys.
    pub fn keys(&self) -> Keys {
        self.file().settings.keys
    }

    /// Closes the whole store, so that the next open needs no recovery. All its handles fail from
    /// then on. Dropping the last of them does the same, but cannot report an error.
    ///
    /// # Errors
    ///
    /// Those of [`Store::close`].
    pub fn close(&self) -> Result<()> {
        Ok(self.file().store.close()?)
    }

    /// Removes the index and its file from the store. Its other handles fail from then on.
    pub fn destroy(self) -> Result<()> {
        Ok(self.file().store.remove_file(self.file())?)
    }
}

/// Reading. An answer comes only from commits that are as durable as the handle's own, so a read
/// that meets a newer one waits for the log. A `Buffered` handle never waits.
impl HashIndex {
    /// One of the values of `key`.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        read::get(self.buckets(), key, self.durability, <[u8]>::to_vec, |value| value)
    }

    /// Lends one of the values of `key` to `read`, and allocates nothing.
    ///
    /// The cache may allocate if it must write a page back to make room. And where the index grows
    /// elsewhere, on a standby's primary or through another opening, a read allocates once for each
    /// doubling.
    ///
    /// `read` gets a copy on the stack. It runs under no latch, and may use the index and store.
    #[inline]
    pub fn get_with<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        read::get(self.buckets(), key, self.durability, Buffer::new().copier(), read)
    }

    /// Like [`HashIndex::get_with`] for each of `keys`, but faster, as their cache misses overlap.
    /// `found` gets the place in `keys` of each key that has a value, in order, and one value.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let index = hashidx::HashIndex::open(&dir)?;
    /// # index.insert(b"ada", b"1815")?;
    /// let mut years = [None, None];
    /// index.get_many(&["alan", "ada"], |at, year| years[at] = Some(year.to_vec()))?;
    /// assert_eq!(years, [None, Some(b"1815".to_vec())]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        read::get_many(self.buckets(), keys, self.durability, found)
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        Ok(read::get(self.buckets(), key, self.durability, |_| (), |()| ())?.is_some())
    }

    /// All values of `key`, as a stream.
    pub fn values(&self, key: &[u8]) -> Result<Values> {
        let key = self.file().settings.stored_key(key);
        let cursor = Cursor::over_key(&self.streams, key.bytes(), self.durability)?;
        Ok(Values(Scan::new(&self.streams, cursor)))
    }

    /// All entries, as a stream in no useful order.
    pub fn scan(&self) -> Scan {
        Scan::new(&self.streams, Cursor::over_all(self.durability))
    }

    /// The number of entries, without reading them: exact, apart from commits in progress.
    pub fn len(&self) -> Result<u64> {
        self.confirmed(self.file().len()?)
    }

    /// Whether [`HashIndex::len`] is zero.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }
}

/// Writing. Inserts fail with [`Error::EntryTooLarge`] past the limit. A hash-only index takes
/// only inserts and removals of values, and refuses the rest with [`Error::NeedsExactKeys`].
impl HashIndex {
    /// Adds `value` to the values of `key`.
    pub fn insert(&self, key: &[u8], value: &[u8]) -> Result<Commit> {
        self.writer.insert(self.edit(Action::Insert, key, value)?, self.durability)
    }

    /// Gives `key` its first value, or fails with [`Error::KeyExists`].
    pub fn insert_unique(&self, key: &[u8], value: &[u8]) -> Result<Commit> {
        self.writer.insert(self.edit(Action::InsertUnique, key, value)?, self.durability)
    }

    /// Makes `value` the only value of `key`.
    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<Commit> {
        self.apply(&mut [
            self.edit(Action::RemoveKey, key, &[])?,
            self.edit(Action::Insert, key, value)?,
        ])
    }

    /// Removes all values of `key`, however many. [`Commit::removed`] says how many there were.
    pub fn remove(&self, key: &[u8]) -> Result<Commit> {
        self.apply(&mut [self.edit(Action::RemoveKey, key, &[])?])
    }

    /// Removes one occurrence of `value` from `key`, if there is one. It searches the key's
    /// values, so use [`HashIndex::retain`] to remove many of a great many.
    pub fn remove_value(&self, key: &[u8], value: &[u8]) -> Result<Commit> {
        self.apply(&mut [self.edit(Action::RemoveValue, key, value)?])
    }

    /// Replaces the value `expected` of `key` with `new`. `None` stands for a key without values
    /// in `expected`, and for no replacement in `new`. Returns `None` if `key` was not as expected.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let index = hashidx::HashIndex::open(dir.path())?;
    /// assert!(index.compare_and_swap(b"owner", None, Some(b"a"))?.is_some());
    /// assert!(index.compare_and_swap(b"owner", None, Some(b"b"))?.is_none());
    /// assert!(index.compare_and_swap(b"owner", Some(b"a"), Some(b"b"))?.is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::EntryTooLarge`] or [`Error::NeedsExactKeys`].
    pub fn compare_and_swap(
        &self,
        key: &[u8],
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<Option<Commit>> {
        if self.keys() != Keys::Exact {
            return Err(Error::NeedsExactKeys);
        }
        let swapped = match (expected, new) {
            (None, None) if self.contains(key)? => return Ok(None),
            (None, None) => return self.apply(&mut []).map(Some),
            (None, Some(new)) => match self.insert_unique(key, new) {
                Err(Error::KeyExists { .. }) => return Ok(None),
                commit => return commit.map(Some),
            },
            (Some(old), None) => self.remove_value(key, old)?,
            (Some(old), Some(new)) => self.apply(&mut [
                self.edit(Action::RemoveValue, key, old)?,
                self.edit(Action::InsertIfRemoved, key, new)?,
            ])?,
        };
        Ok((swapped.removed() == 1).then_some(swapped))
    }

    /// Applies `batch` whole or not at all. Fails with [`Error::BatchTooLarge`] past
    /// [`HashIndex::batch_max`], and with the error of any one of its edits.
    pub fn commit(&self, batch: &Batch) -> Result<Commit> {
        self.commit_with(batch, self.durability)
    }

    /// Like [`HashIndex::commit`], at another durability than the handle's.
    pub fn commit_with(&self, batch: &Batch, durability: Durability) -> Result<Commit> {
        self.writer.commit(&mut batch.edits(self.file())?, durability)
    }

    /// The most edits in a batch. A commit keeps its pages in the cache, so this grows with it.
    pub fn batch_max(&self) -> usize {
        batch_max(&self.store)
    }

    /// Starts loading any number of entries, faster than inserting them, in `memory_bytes` of
    /// memory (4 MiB at least) besides the cache.
    pub fn bulk_load(&self, memory_bytes: usize) -> BulkLoad {
        BulkLoad::new(&self.writer, self.durability, memory_bytes)
    }

    #[inline]
    fn edit<'e>(&self, action: Action, key: &'e [u8], value: &'e [u8]) -> Result<Edit<'e>> {
        Edit::new(&self.file().settings, action, key, value)
    }

    fn apply(&self, edits: &mut [Edit<'_>]) -> Result<Commit> {
        self.writer.commit(edits, self.durability)
    }

    /// Waits for an answer that may rest on any commit so far, such as a count.
    fn confirmed<T>(&self, answer: T) -> Result<T> {
        if self.file().logging() == Logging::Logged {
            self.file().confirm(self.store.position(), self.durability)?;
        }
        Ok(answer)
    }
}

/// Maintenance. All of it runs beside readers and writers, one bucket at a time. What changes the
/// index takes many commits, so a crash or an error leaves it sound and the work partly done.
impl HashIndex {
    /// Removes the entries for which `keep(key, value)` is false, vacuums, and returns how many it
    /// removed. `keep` runs under no latch, and may use the store.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let index = hashidx::HashIndex::open(&dir)?;
    /// # index.insert(b"ada", b"1815")?;
    /// assert_eq!(index.retain(|_key, year| year.starts_with(b"19"))?, 1);
    /// index.compact()?;
    /// assert_eq!(index.check()?.problems, []);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retain(&self, keep: impl FnMut(&[u8], &[u8]) -> bool) -> Result<u64> {
        let removed = upkeep::remove_rejected(&self.writer, &self.streams, self.durability, keep)?;
        self.vacuum()?;
        Ok(removed)
    }

    /// Packs chains and lists that removals have left sparse, and frees their pages for reuse.
    pub fn vacuum(&self) -> Result<()> {
        upkeep::vacuum(self.buckets(), &*self.writer.count)?;
        wait_for_all(&self.store, self.durability).map(drop)
    }

    /// Vacuums, then shrinks the index to the size that its entries need and shortens its file.
    ///
    /// It ends with [`Store::shrink_log`]. No byte of a key or value that was removed or replaced
    /// before the call then stays in the store's files, but for log that a standby or a running
    /// backup still needs.
    pub fn compact(&self) -> Result<()> {
        upkeep::vacuum(self.buckets(), &*self.writer.count)?;
        upkeep::compact(self.buckets(), &self.streams)?;
        Ok(self.file().store.shrink_log()?)
    }

    /// Reads the whole index and verifies its structure. What it finds is in the report; an error
    /// means that it could not look.
    pub fn check(&self) -> Result<CheckReport> {
        self.confirmed(check(self.file(), self.writer.count.is_exact())?)
    }

    /// Measures the index, reading the head of every page in a chain.
    pub fn stats(&self) -> Result<Stats> {
        self.confirmed(Stats::measure(self.buckets(), self.writer.failed_upkeep.sum() as u64)?)
    }

    /// What was measured since the last call. Times need
    /// [`IndexOptions::timing`](crate::IndexOptions::timing).
    #[cfg(feature = "reference")]
    pub fn take_measurements(&self) -> crate::reference::Measurements {
        crate::reference::take_measurements(&*self.buckets().space)
    }
}

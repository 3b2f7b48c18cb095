//! The handle of an index.

use std::io::Read;
use std::ops::RangeBounds;

use wal::{Durability, LongChange, Store};

use crate::bucket::Buckets;
use crate::bulk::BulkLoad;
use crate::check::{CheckReport, check};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{Keys, TypeNames};
use crate::read::{Cursor, IndexView, OwnedView, Scan, ValueReader, Values};
use crate::stats::Stats;
use crate::upkeep::{self, Writer};
use crate::values::Placement;
use crate::write::commit::{batch_max, wait_for_all};
use crate::write::{Action, Batch, Commit, Edit, Edits};

/// How much of the janitor's work a close does, for programs that end soon after a mass removal.
const STEPS_AT_CLOSE: usize = 4096;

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
    durability: Durability,
}

/// The handle and its store.
impl HashIndex {
    pub(super) fn new(store: &Store, writer: Writer, durability: Durability) -> Self {
        Self { store: store.clone(), writer, durability }
    }

    #[inline]
    fn buckets(&self) -> &Buckets {
        &self.writer.buckets
    }

    pub(crate) fn file(&self) -> &IndexFile {
        &self.buckets().file
    }

    #[inline]
    fn view(&self) -> IndexView<'_> {
        IndexView::of(self.buckets(), self.durability)
    }

    pub(super) fn owned_view(&self) -> OwnedView {
        OwnedView::new(&self.store, &self.writer.buckets, self.durability)
    }

    /// Another handle of this index, whose commits are steps of `long` and whose reads show those.
    /// It joins indexes and your own pages in one commit of any size.
    ///
    /// If a bulk load, or a batch past [`HashIndex::batch_max`], fails through it, `long` can only roll
    /// back: its commit does that, and fails. The handle cannot compact the index, or begin a
    /// transaction. Once `long` has ended it reads as any other does, and cannot write.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let index = hashidx::HashIndex::open(&dir)?;
    /// let long = index.store().long_change()?;
    /// index.within(&long)?.insert(b"ada", b"1815")?;
    /// assert!(index.is_empty()?);
    /// long.commit()?;
    /// assert_eq!(index.len()?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`LongChange::join`].
    pub fn within(&self, long: &LongChange) -> Result<Self> {
        Ok(Self::new(&self.store, self.writer.within(long)?, Durability::Buffered))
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

    /// The types that a [`TypedIndex`](crate::TypedIndex) has given the index, if any. This handle
    /// reads and writes bytes, whatever they are.
    pub fn types(&self) -> Result<Option<TypeNames>> {
        self.view().confirmed(self.file().types()?)
    }

    pub(crate) fn sample_keys(&self) -> Result<Vec<Vec<u8>>> {
        self.view().in_snapshot(|past| past.sample_keys())
    }

    /// Closes the whole store, so that the next open needs no recovery. All its handles fail from
    /// then on. Dropping the last of them does the same, but cannot report an error.
    ///
    /// # Errors
    ///
    /// Those of [`Store::close`].
    pub fn close(&self) -> Result<()> {
        self.writer.janitor.work_now(STEPS_AT_CLOSE);
        Ok(self.file().store.close()?)
    }

    /// Gives the index another name in its store, of 1 to 255 bytes. Its handles go on working. From
    /// then on it is opened by [`IndexOptions::open_in`](crate::IndexOptions::open_in).
    ///
    /// # Errors
    ///
    /// Those of [`Store::rename_file`].
    pub fn rename(&self, name: &str) -> Result<()> {
        Ok(self.store.with_durability(self.durability).rename_file(self.file(), name).map(drop)?)
    }

    /// Makes the buckets for `entries` entries in all, whose key and value take about `entry_bytes`
    /// together, so that inserting them splits none. They stay until the next call or a compaction.
    ///
    /// An entry of 64 bytes takes the most of a bucket, as larger ones are kept outside. So pass 64 if the
    /// sizes lie on both sides of that.
    ///
    /// # Errors
    ///
    /// [`Error::Full`], or if the disk is full.
    pub fn reserve(&self, entries: u64, entry_bytes: usize) -> Result<()> {
        self.writer.prepare(&[])?;
        let load = u128::from(entries) * Placement::load_of(entry_bytes) as u128;
        let reserved = upkeep::expect_load(self.buckets(), load);
        self.writer.janitor.look_for_work();
        reserved.and_then(|()| wait_for_all(&self.store, self.durability).map(drop))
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
        self.view().get(key)
    }

    /// Some bytes of one of the values of `key`, or as many of them as it has. Only their pages are
    /// read. A range that ends before it starts is empty.
    pub fn get_range(&self, key: &[u8], bytes: impl RangeBounds<u64>) -> Result<Option<Vec<u8>>> {
        self.view().get_range(key, bytes)
    }

    /// One of the values of `key`, as a stream that can seek.
    pub fn reader(&self, key: &[u8]) -> Result<Option<ValueReader>> {
        ValueReader::open(self.owned_view(), key)
    }

    /// Lends one of the values of `key` to `read`, and allocates nothing for an entry of up to 2 KiB.
    ///
    /// The cache may allocate if it must write a page back to make room. And where the index grows
    /// elsewhere, on a standby's primary or through another opening, a read allocates once for each
    /// doubling.
    ///
    /// `read` gets a copy. It runs under no latch, and may use the index and store.
    #[inline]
    pub fn get_with<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.view().get_with(key, read)
    }

    /// Like [`HashIndex::get_with`] for each of `keys`, but faster, as their cache misses overlap.
    /// `found` gets the place in `keys` of each key that has a value, in order, and one value. All
    /// come from one state of the index.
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
        self.view().get_many(keys, found)
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        self.view().contains(key)
    }

    /// Whether `value` is one of the values of `key`. It costs about the same however many those are.
    pub fn contains_value(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.view().contains_value(key, value)
    }

    /// The number of values of `key`. It costs about the same however many those are.
    pub fn count(&self, key: &[u8]) -> Result<u64> {
        self.view().count(key)
    }

    /// All values that `key` has now, as a stream.
    pub fn values(&self, key: &[u8]) -> Result<Values> {
        Values::open(self.owned_view(), key)
    }

    /// All entries that the index has now, as a stream in no useful order.
    pub fn scan(&self) -> Scan {
        Scan::new(self.owned_view().frozen(), Cursor::over_all())
    }

    /// The number of entries, without reading them: exact, apart from commits in progress.
    pub fn len(&self) -> Result<u64> {
        self.view().len()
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
        self.writer.insert(&self.edit(Action::Insert, key, value)?, self.durability)
    }

    /// Gives `key` its first value, or fails with [`Error::KeyExists`].
    pub fn insert_unique(&self, key: &[u8], value: &[u8]) -> Result<Commit> {
        self.writer.insert(&self.edit(Action::InsertUnique, key, value)?, self.durability)
    }

    /// Makes `value` the only value of `key`.
    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<Commit> {
        self.check_exact_keys()?;
        self.writer.replace(&self.edit(Action::Insert, key, value)?, self.durability)
    }

    /// Like [`HashIndex::insert`] for a value that is read to its end, in bounded memory. It
    /// is written as it comes, so one that fails or proves too long takes disk space for some seconds.
    ///
    /// # Errors
    ///
    /// Also [`Error::Source`].
    pub fn insert_from(&self, key: &[u8], value: impl Read) -> Result<Commit> {
        self.writer.commit_from(&[self.edit(Action::Insert, key, &[])?], value, self.durability)
    }

    /// Like [`HashIndex::put`] for a value that is read to its end, in bounded memory. Until then
    /// readers see the old values, and `value` runs under no latch.
    ///
    /// # Errors
    ///
    /// Also [`Error::Source`].
    pub fn put_from(&self, key: &[u8], value: impl Read) -> Result<Commit> {
        let edits = [self.edit(Action::RemoveKey, key, &[])?, self.edit(Action::Insert, key, &[])?];
        self.writer.commit_from(&edits, value, self.durability)
    }

    /// Removes all values of `key`, however many. [`Commit::removed`] says how many there were.
    pub fn remove(&self, key: &[u8]) -> Result<Commit> {
        self.writer.replace(&self.edit(Action::RemoveKey, key, &[])?, self.durability)
    }

    /// Removes one occurrence of `value` from `key`, if there is one. It costs about what an insert
    /// does, however many values the key has.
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
        self.check_exact_keys()?;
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

    /// Applies `batch` whole or not at all, whatever its size. Fails with the error of any one of its
    /// edits.
    pub fn commit(&self, batch: &Batch) -> Result<Commit> {
        self.commit_with(batch, self.durability)
    }

    /// Like [`HashIndex::commit`], at another durability than the handle's.
    pub fn commit_with(&self, batch: &Batch, durability: Durability) -> Result<Commit> {
        if batch.len() <= self.batch_max() {
            let mut edits = Edits::new();
            batch.add_edits(self.writer.settings(), &mut edits)?;
            return self.writer.commit(&mut edits, durability);
        }
        batch.check(self.writer.settings())?;
        self.writer.atomically(durability, |writer| writer.apply_batch(batch))
    }

    /// The most edits that commit as one log record, beside other writers: about 21 for each MiB of
    /// the cache, and 2,046 from 96 MiB on. A larger batch is a [`LongChange`], which the index's other
    /// writers wait for.
    pub fn batch_max(&self) -> usize {
        batch_max(&self.store)
    }

    /// Starts loading any number of entries, faster than inserting them, in `memory_bytes` of
    /// memory (4 MiB at least) besides the cache.
    pub fn bulk_load(&self, memory_bytes: usize) -> BulkLoad {
        BulkLoad::new(&self.store, &self.writer, self.durability, memory_bytes)
    }

    #[inline(always)]
    fn edit<'e>(&self, action: Action, key: &'e [u8], value: &'e [u8]) -> Result<Edit<'e>> {
        Edit::new(&self.file().settings, action, key, value)
    }

    fn check_exact_keys(&self) -> Result<()> {
        if self.keys() == Keys::Exact { Ok(()) } else { Err(Error::NeedsExactKeys) }
    }

    fn apply(&self, edits: &mut [Edit<'_>]) -> Result<Commit> {
        self.writer.commit(edits, self.durability)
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
        let removed = upkeep::remove_rejected(&self.writer, self.durability, keep)?;
        self.vacuum()?;
        Ok(removed)
    }

    /// Packs chains and trees that removals have left sparse, and frees their pages for reuse.
    pub fn vacuum(&self) -> Result<()> {
        upkeep::vacuum(&self.writer)?;
        wait_for_all(&self.store, self.durability).map(drop)
    }

    /// Vacuums, then shrinks the index to the size that its entries need and shortens its file.
    ///
    /// It ends with [`Store::shrink_log`]. No byte of a key or value that was removed or replaced
    /// before the call then stays in the store's files, but for log that a standby or a running
    /// backup still needs.
    pub fn compact(&self) -> Result<()> {
        upkeep::compact(&self.writer)?;
        Ok(self.file().store.shrink_log()?)
    }

    /// Reads the whole index, in one state, and verifies its structure. What it finds is in the report; an error
    /// means that it could not look.
    pub fn check(&self) -> Result<CheckReport> {
        let has_exact_totals = self.writer.count.is_exact();
        self.view().in_snapshot(|past| past.confirmed(check(past.file, has_exact_totals)?))
    }

    /// Measures the index, reading every page in a chain.
    pub fn stats(&self) -> Result<Stats> {
        let failed_upkeep = self.writer.janitor.failures.sum() as u64;
        self.view().in_snapshot(|past| past.confirmed(Stats::measure(past, failed_upkeep)?))
    }

    /// What was measured since the last call. Times need
    /// [`IndexOptions::timing`](crate::IndexOptions::timing).
    #[cfg(feature = "reference")]
    pub fn take_measurements(&self) -> crate::reference::Measurements {
        crate::reference::take_measurements(&*self.buckets().space)
    }
}

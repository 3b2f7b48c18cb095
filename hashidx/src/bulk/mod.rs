//! Loading many entries: set them aside, make all their buckets, then fill one bucket at a time.

mod spool;

use std::io::Read;

use wal::{Durability, Store};

use self::spool::{Large, PARTITIONS, Spool, Spooled};
use crate::bucket::WEIGHT_MAX;
use crate::error::{Error, Result};
use crate::format::{KeyHash, Keys};
use crate::upkeep::{Writer, make_room_for};
use crate::values::Placement;
use crate::write::{Action, Commit, Edit};

/// Leaves each partition room for the largest entry.
const MEMORY_BYTES_MIN: usize = 4 << 20;
const RECENT_KEYS: usize = 1024;

/// What a [`BulkLoad`] does with an entry whose key has a value, in the index or from earlier in the
/// load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnExisting {
    /// Adds its value, as [`HashIndex::insert`](crate::HashIndex::insert) does.
    #[default]
    Add,
    /// Makes its value the only one, as [`HashIndex::put`](crate::HashIndex::put) does.
    Replace,
    /// Fails the whole load with [`Error::KeyExists`].
    Refuse,
}

/// Loads any number of entries in bounded memory, from
/// [`HashIndex::bulk_load`](crate::HashIndex::bulk_load).
///
/// Nothing reaches the index before [`BulkLoad::finish`]; dropping the load discards its entries.
/// What does not fit in memory waits in a scratch file in the store's directory.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let index = hashidx::HashIndex::open(dir.path())?;
/// let mut load = index.bulk_load(64 << 20);
/// for row in 0..10_000u64 {
///     load.push(format!("order {row}").as_bytes(), &row.to_le_bytes())?;
/// }
/// assert_eq!(load.finish()?.inserted(), 10_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the entries reach the index only in `finish`"]
pub struct BulkLoad {
    writer: Writer,
    durability: Durability,
    on_existing: OnExisting,
    spool: Spool,
    /// How many bytes of entries are sorted at once.
    run_bytes: usize,
    load: i64,
    /// The load of keys seen lately. What a key has beyond a tree's threshold needs no bucket.
    recent: Vec<(KeyHash, i64)>,
}

impl BulkLoad {
    pub(crate) fn new(
        store: &Store,
        writer: &Writer,
        durability: Durability,
        memory_bytes: usize,
    ) -> Self {
        let memory_bytes = memory_bytes.max(MEMORY_BYTES_MIN);
        Self {
            writer: writer.clone(),
            durability,
            on_existing: OnExisting::Add,
            spool: Spool::new(store, memory_bytes / 2),
            // Sorting takes 16 bytes for an entry of as few as 4.
            run_bytes: (memory_bytes / 64).min(1 << 30),
            load: 0,
            recent: vec![(KeyHash(0), 0); RECENT_KEYS],
        }
    }

    /// Says what to do with keys that have a value.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let index = hashidx::HashIndex::open(dir.path())?;
    /// let mut load = index.bulk_load(64 << 20).on_existing(hashidx::OnExisting::Replace);
    /// load.push(b"price", b"10")?;
    /// load.push(b"price", b"12")?;
    /// load.finish()?;
    /// assert_eq!((index.len()?, index.get(b"price")?), (1, Some(b"12".to_vec())));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_existing(self, on_existing: OnExisting) -> Self {
        Self { on_existing, ..self }
    }

    /// Sets aside one entry.
    ///
    /// # Errors
    ///
    /// [`Error::EntryTooLarge`] or [`Error::Scratch`]. The load keeps its other entries.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.push_edit(&Edit::new(self.writer.settings(), Action::Insert, key, value)?)
    }

    /// Like [`BulkLoad::push`] for a value that is read to its end.
    ///
    /// # Errors
    ///
    /// Also [`Error::Source`].
    pub fn push_from(&mut self, key: &[u8], value: impl Read) -> Result<()> {
        let Edit { key, hash, .. } = Edit::new(self.writer.settings(), Action::Insert, key, &[])?;
        let value_bytes = self.spool.push_from(hash, key.bytes(), value)?;
        self.add_load(hash, key.bytes().len() + value_bytes);
        Ok(())
    }

    #[inline]
    pub(crate) fn push_edit(&mut self, edit: &Edit<'_>) -> Result<()> {
        self.spool.push(edit.hash, edit.key.bytes(), edit.bytes())?;
        self.add_load(edit.hash, edit.key.bytes().len() + edit.bytes().len());
        Ok(())
    }

    #[inline]
    fn add_load(&mut self, hash: KeyHash, entry_bytes: usize) {
        let recent = &mut self.recent[(hash.0 >> 32) as usize % RECENT_KEYS];
        let (earlier, load) =
            (if recent.0 == hash { recent.1 } else { 0 }, Placement::load_of(entry_bytes));
        *recent = (hash, earlier + load);
        self.load += if earlier <= WEIGHT_MAX { load } else { 0 };
    }

    /// Inserts all of the entries or none, and returns once they are as durable as the handle asks.
    /// One that a later one replaces counts as inserted, and as removed.
    ///
    /// It is a [`wal::LongChange`]. Until it ends, readers see the index without the entries, its
    /// writers wait, and the log takes about as much disk space as the entries do.
    ///
    /// # Errors
    ///
    /// If the store or the scratch file fails, [`Error::KeyExists`], or [`Error::NeedsExactKeys`]
    /// if a hash-only index is to do anything but add.
    pub fn finish(mut self) -> Result<Commit> {
        if self.on_existing != OnExisting::Add && self.writer.settings().keys != Keys::Exact {
            return Err(Error::NeedsExactKeys);
        }
        self.writer.clone().atomically(self.durability, |writer| self.insert_all(writer))
    }

    fn insert_all(&mut self, writer: &Writer) -> Result<Commit> {
        // Replacing may add nothing.
        let replaces = self.on_existing == OnExisting::Replace;
        let replaced = if replaces { writer.buckets.file.totals()?.load } else { 0 };
        make_room_for(&writer.buckets, self.load.saturating_sub(replaced))?;
        let (mut run, mut done) = (Vec::new(), Commit::default());
        for partition in 0..PARTITIONS {
            let mut has_more = true;
            while has_more {
                has_more = self.spool.pop(partition, &mut run).map_err(Error::Scratch)?;
                if !has_more || run.len() >= self.run_bytes {
                    self.insert_run(writer, &run, &mut done)?;
                    run.clear();
                }
            }
        }
        Ok(done)
    }

    fn insert_run(&self, writer: &Writer, run: &[u8], done: &mut Commit) -> Result<()> {
        let (settings, buckets) = (writer.settings(), writer.buckets.directory.buckets());
        // Room for the smallest entries, since growing would need up to three times as much.
        let (mut order, mut at) = (Vec::with_capacity(run.len() / 4), 0);
        while at < run.len() {
            let (hash, size) = match Spooled::parse(&run[at..]) {
                (Spooled::Small { key, .. }, size) => (settings.hash(key), size),
                (Spooled::Large(large), size) => (KeyHash(large.hash), size),
            };
            // Nearly the order that a commit sorts into. The entries of one key keep theirs.
            order.push((u64::from(hash.bucket(buckets).0) << 32 | hash.0 >> 32, at));
            at += size;
        }
        order.sort_unstable();
        let edits_max = writer.edits_per_step();
        let mut edits = Vec::new();
        for (_, at) in order {
            let (entry, _) = Spooled::parse(&run[at..]);
            if edits.len() + 2 > edits_max || matches!(entry, Spooled::Large(_)) {
                Self::commit(writer, &mut edits, done)?;
            }
            match entry {
                Spooled::Small { key, value } => edits.extend(self.edits_for(key, value)),
                Spooled::Large(large) => done.add(self.insert_large(writer, large)?),
            }
        }
        Self::commit(writer, &mut edits, done)
    }

    fn commit(writer: &Writer, edits: &mut Vec<Edit<'_>>, done: &mut Commit) -> Result<()> {
        if !edits.is_empty() {
            done.add(writer.commit(edits, Durability::Buffered)?);
            edits.clear();
        }
        Ok(())
    }

    fn insert_large(&self, writer: &Writer, large: Large) -> Result<Commit> {
        let (mut source, mut key) = (self.spool.read(large), vec![0; large.key_bytes as usize]);
        source.read_exact(&mut key).map_err(Error::Scratch)?;
        let edits: Vec<_> = self.edits_for(&key, &[]).collect();
        match writer.commit_from(&edits, source, Durability::Buffered) {
            Err(Error::Source(error)) => Err(Error::Scratch(error)),
            outcome => outcome,
        }
    }

    #[inline]
    fn edits_for<'e>(
        &self,
        key: &'e [u8],
        value: &'e [u8],
    ) -> impl Iterator<Item = Edit<'e>> + use<'e> {
        let action = if self.on_existing == OnExisting::Refuse {
            Action::InsertUnique
        } else {
            Action::Insert
        };
        let insert = Edit::of_stored(self.writer.settings(), action, key, value);
        let removal = Edit { action: Action::RemoveKey, ..insert };
        (self.on_existing == OnExisting::Replace).then_some(removal).into_iter().chain([insert])
    }
}

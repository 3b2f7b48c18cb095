//! Loading many entries: set them aside, make all their buckets, then fill one bucket at a time.

mod spool;

use wal::Durability;

use self::spool::{PARTITIONS, Spool};
use crate::bucket::{Buckets, INLINE_LOAD_MAX};
use crate::error::{Error, Result};
use crate::format::{Entry, KeyHash, load_of};
use crate::upkeep::{Writer, make_room_for};
use crate::write::commit::{batch_max, wait_for_all};
use crate::write::{Action, Commit, Edit};

/// Leaves each partition room for the largest entry.
const MEMORY_BYTES_MIN: usize = 4 << 20;
const RECENT_KEYS: usize = 1024;
/// Enough to spread the cost of a commit, and few enough to stay in the CPU's cache.
const EDITS_PER_COMMIT: usize = 512;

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
    spool: Spool,
    /// How many bytes of entries are sorted at once.
    run_bytes: usize,
    load: i64,
    /// The load of keys seen lately. What a key has beyond a list's threshold needs no bucket.
    recent: Vec<(KeyHash, i64)>,
}

impl BulkLoad {
    pub(crate) fn new(writer: &Writer, durability: Durability, memory_bytes: usize) -> Self {
        let memory_bytes = memory_bytes.max(MEMORY_BYTES_MIN);
        Self {
            writer: writer.clone(),
            durability,
            spool: Spool::new(&writer.buckets.file.store, memory_bytes / 2),
            // Sorting takes 16 bytes for an entry of as few as 2.
            run_bytes: (memory_bytes / 64).min(1 << 30),
            load: 0,
            recent: vec![(KeyHash(0), 0); RECENT_KEYS],
        }
    }

    /// Sets aside one entry.
    ///
    /// # Errors
    ///
    /// [`Error::EntryTooLarge`] or [`Error::Scratch`]. The load keeps its other entries.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.push_edit(&Edit::new(&self.writer.buckets.file.settings, Action::Insert, key, value)?)
    }

    #[inline]
    pub(crate) fn push_edit(&mut self, edit: &Edit<'_>) -> Result<()> {
        // The low bits, so that a partition's buckets are a small part of the index.
        self.spool.push(edit.hash.0 as usize % PARTITIONS, edit.entry()).map_err(Error::Scratch)?;
        let recent = &mut self.recent[(edit.hash.0 >> 32) as usize % RECENT_KEYS];
        let (earlier, load) =
            (if recent.0 == edit.hash { recent.1 } else { 0 }, load_of(edit.entry().size()));
        *recent = (edit.hash, earlier + load);
        self.load += if earlier <= INLINE_LOAD_MAX { load } else { 0 };
        Ok(())
    }

    /// Inserts the entries, and returns once they are as durable as the handle asks.
    ///
    /// It takes many commits, beside any readers and writers. After a crash or an error, the index
    /// is sound and holds some of the entries.
    ///
    /// # Errors
    ///
    /// If the store or the scratch file fails.
    pub fn finish(mut self) -> Result<Commit> {
        make_room_for(&self.writer.buckets, self.load)?;
        let (mut run, mut inserted) = (Vec::new(), 0);
        for partition in 0..PARTITIONS {
            let mut has_more = true;
            while has_more {
                has_more = self.spool.pop(partition, &mut run).map_err(Error::Scratch)?;
                if !has_more || run.len() >= self.run_bytes {
                    inserted += self.insert_run(&run)?;
                    run.clear();
                }
            }
        }
        let position = wait_for_all(&self.writer.buckets.file.store, self.durability)?;
        Ok(Commit { position, inserted, removed: 0 })
    }

    fn insert_run(&self, run: &[u8]) -> Result<u64> {
        let Buckets { file, directory, .. } = &*self.writer.buckets;
        let entry_at =
            |at: usize| Entry::parse(&run[at..]).expect("the spool checksums its entries");
        // Room for the smallest entries, since growing would need up to three times as much.
        let (mut order, mut at) = (Vec::with_capacity(run.len() / 2), 0);
        while at < run.len() {
            let (entry, size) = entry_at(at);
            let hash = file.settings.hash(entry.key);
            // Very nearly the order that a commit sorts into, which it then only has to confirm.
            order.push((u64::from(directory.guess(hash).0.get()) << 32 | hash.0 >> 32, at));
            at += size;
        }
        order.sort_unstable_by_key(|&(place, _)| place);
        let mut edits = Vec::new();
        for part in order.chunks(batch_max(&file.store).min(EDITS_PER_COMMIT)) {
            edits.clear();
            edits.extend(part.iter().map(|&(_, at)| {
                let (entry, _) = entry_at(at);
                Edit::of_stored(&file.settings, Action::Insert, entry.key, entry.payload.bytes())
            }));
            self.writer.commit(&mut edits, Durability::Buffered)?;
        }
        Ok(order.len() as u64)
    }
}

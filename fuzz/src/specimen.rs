//! A small store with every kind of page, record and op, at several moments of its life.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use arbitrary::Arbitrary;
use hashidx::{DEFAULT_NAME, HashIndex, IndexOptions};
use pagecache::PAGE_BYTES;
use pagecache::fs::SimDisk;
use wal::{
    Durability, FileKind, Log, LogError, LogId, LogOptions, Logging, Lsn, Store, StoreOptions,
    Tally,
};

use crate::disk;

pub const DIR: &str = "/db";
pub const BACKUP_DIR: &str = "/backup";
pub const LOG_ID: LogId = LogId::new(7);

/// How the keys that have trees begin.
pub const HOT: &[u8] = b"hot";

/// Fewer than the index has pages, so that they are evicted and read again.
const POOL_PAGES: usize = 24;

/// The index's 7 ops, and all that the store logs outside its checking mode.
const ENTRY_NAMES: usize = 7 + 15;

pub static SPECIMEN: LazyLock<Specimen> = LazyLock::new(Specimen::build);

/// Each disk has the store in [`DIR`], and an earlier backup of it in [`BACKUP_DIR`].
pub struct Specimen {
    pub crashed: SimDisk,
    pub closed: SimDisk,
    /// What was logged after the backup.
    pub records: Vec<Vec<u8>>,
    /// The same, as the primary ships it.
    pub stream: Vec<u8>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Moment {
    Closed,
    Crashed,
    Backup,
}

impl Moment {
    /// A disk for one run, and the directory that has the store as it was then.
    pub fn copy(self) -> (SimDisk, &'static str) {
        match self {
            Self::Closed => (disk::copy_of(&SPECIMEN.closed), DIR),
            Self::Crashed => (disk::copy_of(&SPECIMEN.crashed), DIR),
            Self::Backup => (disk::copy_of(&SPECIMEN.closed), BACKUP_DIR),
        }
    }
}

pub fn log_options(disk: &SimDisk) -> LogOptions {
    let options = LogOptions::new().file_system(disk.file_system()).background(false);
    options.segment_bytes(64 << 10).ring_bytes(16 << 10).create_at(LOG_ID, Lsn::default())
}

pub fn store_options(disk: &SimDisk) -> StoreOptions {
    hashidx::store_options(0)
        .pool(hashidx::pool_options(POOL_PAGES * PAGE_BYTES).frame_wait(Duration::ZERO))
        .log(log_options(disk))
        .file_system(disk.file_system())
        .durability(Durability::Buffered)
        .background(false)
}

pub fn open_index(store: &Store) -> Result<HashIndex, hashidx::Error> {
    IndexOptions::new().seed(1).open_in(store, DEFAULT_NAME)
}

/// Its metapage gets a hash mask under which two bits pick the bucket, so that chains grow long.
fn create_index(store: &Store) -> HashIndex {
    const HASH_MASK_OFFSET: usize = 24;
    open_index(store).unwrap();
    let file = store.file(DEFAULT_NAME).unwrap();
    let mut change = store.change();
    let metapage = change.latch(&file, pagecache::PageNo::new(0)).unwrap();
    change.write(metapage, HASH_MASK_OFFSET, &(0xffff_u64 << 48 | 0b11).to_le_bytes());
    change.commit().unwrap();
    open_index(store).unwrap()
}

/// The keys from 250 on get many values.
pub fn key(number: u8) -> Vec<u8> {
    if number == 44 {
        vec![number; 9000]
    } else if number < 250 {
        vec![number; 1 + usize::from(number % 12)]
    } else {
        vec![b'h', b'o', b't', number]
    }
}

/// In a bucket, in one value page, across two, or in pages of its own.
pub fn value(number: u8) -> Vec<u8> {
    let bytes = match number % 32 {
        5 => 3000,
        21 => 20_000,
        _ => [0, 8, 130, 50][usize::from(number % 4)],
    };
    vec![number; bytes]
}

impl Specimen {
    fn build() -> Self {
        let disk = SimDisk::new(0);
        let store = store_options(&disk).open(DIR).unwrap();
        let index = create_index(&store);
        (0..90).for_each(|number| _ = index.insert(&key(number), &value(number)).unwrap());
        for (hot, values) in [(250, 60), (251, 30), (252, 10)] {
            (0..values).for_each(|number| _ = index.insert(&key(hot), &value(number)).unwrap());
        }
        // Enough for chains of several pages, and for merges once a third of them go.
        for number in 0..720u16 {
            let [low, high] = number.to_le_bytes();
            index.insert(&[2 + (number % 3) as u8, low, high, u8::MAX], &[0; 56]).unwrap();
        }
        store.checkpoint().unwrap();
        store.keep_log("standby", store.position()).unwrap();
        let from = store.backup(BACKUP_DIR).unwrap();

        change_other_files(&store);
        change_index(&index);
        let names = names_from(&store, from);
        assert_eq!(names.len(), ENTRY_NAMES, "an op or item is missing from {names:?}");
        let mut stream = Vec::new();
        store.ship(from).unwrap().read_to_end(&mut stream).unwrap();
        let crashed = disk.fork(0);
        store.close().unwrap();
        let log = log_options(&crashed.fork(0)).open(format!("{DIR}/log")).unwrap();
        let records = records_from(&log, from).unwrap();
        assert!(records.len() <= 256, "an edit names a record with one byte");
        Self { records, crashed, closed: disk, stream }
    }
}

fn change_other_files(store: &Store) {
    let plain = store.create_file("plain", FileKind::PLAIN, Logging::Logged).unwrap();
    store.create_file("unlogged", FileKind::PLAIN, Logging::Unlogged).unwrap().grow_to(1).unwrap();
    let gone = store.create_file("gone", FileKind::PLAIN, Logging::Logged).unwrap();
    let (mut change, page) = (store.change(), plain.allocate(3).unwrap());
    let held = change.latch(&plain, page).unwrap();
    change.write(held, 100, b"bytes");
    change.latch_blank(&plain, page).unwrap();
    change.tally(&gone, Tally::new(1), -100);
    change.commit().unwrap();
    plain.truncate(2).unwrap();
    store.rename_file(&gone, "renamed").unwrap();
    store.remove_file(&gone).unwrap();
    for commits in [true, false] {
        let long = store.long_change().unwrap();
        let own = long.join(&plain).unwrap();
        let mut step = own.change();
        step.latch_blank(&own, page).unwrap();
        step.allocate(&own).unwrap();
        step.commit().unwrap();
        if commits {
            long.commit().unwrap();
        }
    }
}

fn change_index(index: &HashIndex) {
    index
        .retain(|key, value| key[0] % 8 != 3 && value.first().is_none_or(|n| n % 16 != 7))
        .unwrap();
    index.remove(&key(252)).unwrap();
    index.compact().unwrap();
    index.store().checkpoint().unwrap();
    for number in (99..180).step_by(4) {
        index.insert(&key(number), &value(number)).unwrap();
    }
    (0..12).for_each(|number| _ = index.insert(&key(253), &value(number)).unwrap());
    index.put(&key(1), &value(5)).unwrap();
    index.remove(&key(251)).unwrap();
}

/// The names in the log from `from` on, and whether each concerns a page.
fn names_from(store: &Store, from: Lsn) -> BTreeSet<(&'static str, bool)> {
    let records = store.records().unwrap().map(Result::unwrap).filter(|it| it.start >= from);
    records
        .flat_map(|record| record.entries)
        .map(|entry| (entry.name, entry.page.is_some()))
        .collect()
}

pub fn records_from(log: &Log, from: Lsn) -> Result<Vec<Vec<u8>>, LogError> {
    let (mut reader, mut records) = (log.read_from(from)?, Vec::new());
    while let Some(record) = reader.next()? {
        records.push(record.bytes().to_vec());
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specimen_is_sound_and_has_every_kind_of_op_and_page() {
        let (disk, dir) = Moment::Closed.copy();
        let index = open_index(&store_options(&disk).open(dir).unwrap()).unwrap();
        assert_eq!(index.check().unwrap().problems, []);
        let stats = index.stats().unwrap();
        let pages = [stats.overflow_pages, stats.list_pages, stats.value_pages, stats.free_pages];
        assert!(!pages.contains(&0), "{stats:?}");
    }
}

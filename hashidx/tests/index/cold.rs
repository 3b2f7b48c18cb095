//! Records beyond the cache, which are read without their pages.

use fastrand::Rng;
use hashidx::{Batch, DEFAULT_NAME, Durability, HashIndex};
use pagecache::PAGE_BYTES;
use pagecache::fs::SimDisk;

use crate::support::{DIR, Model, Setup, fill, key, noise, value};

const FILE: &str = "/db/1.pages";
const ROWS: u64 = 8000;
const VALUE_BYTES: usize = 600;

fn setup() -> Setup {
    Setup::tuned().cache_pages(64)
}

/// Its cache is full, and has the buckets but next to no value page.
fn open_cold(disk: &SimDisk) -> HashIndex {
    let index = setup().open(disk);
    (0..2000).for_each(|row| _ = index.get(&key(row * 61 % 1000 * 7 + 500)).unwrap());
    index
}

fn loaded() -> SimDisk {
    let disk = SimDisk::new(1);
    fill(&setup().open(&disk), 0..ROWS, VALUE_BYTES);
    disk
}

#[test]
fn random_reads_of_many_values_evict_few_pages() {
    let (index, mut rng) = (open_cold(&loaded()), Rng::with_seed(1));
    let before = index.store().pool().stats().evictions;
    for row in (0..5000).map(|_| rng.u64(..ROWS)) {
        let (key, value) = (key(row), value(row, VALUE_BYTES));
        match row % 5 {
            0 => assert!(index.contains(&key).unwrap()),
            1 => assert!(index.contains_value(&key, &value).unwrap()),
            2 => assert_eq!(index.count(&key).unwrap(), 1),
            3 => assert_eq!(index.get_range(&key, 7..).unwrap().unwrap(), value[7..]),
            _ => assert_eq!(index.get(&key).unwrap(), Some(value)),
        }
    }
    let evictions = index.store().pool().stats().evictions - before;
    assert!(evictions < 250, "{evictions}");
}

#[test]
fn a_read_only_open_of_a_crashed_store_reads_records_beyond_its_cache() {
    let disk = loaded();
    let index = setup().open(&disk);
    fill(&index, ROWS..2 * ROWS, VALUE_BYTES);
    index.store().wait(index.store().position(), Durability::Sync).unwrap();
    let store = setup().store_options(&disk.fork(0)).read_only(true).open(DIR).unwrap();
    let index = setup().open_in(&store, DEFAULT_NAME).unwrap();
    for row in (0..3000).map(|step| step * 61 % (2 * ROWS)) {
        assert_eq!(index.get(&key(row)).unwrap(), Some(value(row, VALUE_BYTES)));
    }
}

#[test]
fn values_that_are_not_cached_are_replaced_and_removed() {
    let (index, mut model) = (open_cold(&loaded()), Model::numbered(0..ROWS, VALUE_BYTES));
    for row in (0..1500).map(|step| step * 61 % ROWS) {
        let (key, new) = (key(row), noise(row, VALUE_BYTES));
        let commit = match row % 3 {
            0 => index.remove(&key),
            1 => index.put(&key, &new),
            _ => index.commit(Batch::new().put(&key, &new)),
        };
        assert_eq!(commit.unwrap().removed(), model.remove(&key));
        (row % 3 > 0).then(|| model.insert(&key, &new));
    }
    setup().assert_holds(&index, &model);
}

#[test]
fn a_damaged_or_outdated_record_is_an_error_though_its_page_is_not_loaded() {
    let (disk, [old, new]) = (loaded(), [1, 2].map(|seed| noise(seed, VALUE_BYTES)));
    let place_of =
        |value: &[u8]| memchr::memmem::find(&disk.contents(FILE).unwrap(), value).unwrap();
    let index = setup().open(&disk);
    index.put(b"key", &old).unwrap();
    // The shortcut that overwrites in place needs to know the bucket's frame.
    assert!(index.contains(b"key").unwrap());
    index.store().pool().flush().unwrap();
    let (place, outdated) = (place_of(&old), disk.contents(FILE).unwrap());
    index.put(b"key", &new).unwrap();
    index.close().unwrap();
    assert_eq!(place_of(&new), place, "it was not overwritten in place");

    let page = place - place % PAGE_BYTES;
    let faults = [(page, &outdated[page..][..PAGE_BYTES]), (place + 99, b"x"), (place - 2, b"x")];
    for (offset, bytes) in faults {
        let disk = disk.fork(0);
        disk.damage(FILE, offset as u64, bytes).unwrap();
        assert!(open_cold(&disk).get(b"key").unwrap_err().is_damage());
    }
}

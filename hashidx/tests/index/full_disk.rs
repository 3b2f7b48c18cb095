//! On a full disk reads go on, removals free space, and writes resume.

use hashidx::{DEFAULT_NAME, Durability, HashIndex, IndexOptions};
use pagecache::fs::{Access, Caching, FileSystem, SimDisk, Survivors};

use crate::support::*;

/// The defaults, but for the cache and the wait for each commit.
fn open(disk: &SimDisk, background: bool) -> Result<HashIndex, hashidx::Error> {
    let options = hashidx::store_options(1 << 20).file_system(disk.file_system());
    let store = options.durability(Durability::Buffered).background(background).open(DIR)?;
    IndexOptions::new().seed(SEED).open_in(&store, DEFAULT_NAME)
}

fn row(number: u64) -> ([u8; 8], Vec<u8>) {
    // Every eighth row goes to one of two keys, which get trees.
    let key = if number.is_multiple_of(8) { number % 16 } else { number };
    (key.to_le_bytes(), number.to_le_bytes().repeat(25))
}

/// Inserts rows from `first` on until the disk is full, and returns the first that did not fit.
fn fill(index: &HashIndex, first: u64) -> u64 {
    let fits = |&number: &u64| {
        let (key, value) = row(number);
        let refusal = index.insert(&key, &value).err();
        refusal.inspect(|error| assert!(error.is_disk_full(), "{error}")).is_none()
    };
    first + (first..).take_while(fits).count() as u64
}

#[test]
fn overwriting_one_entry_never_fills_the_disk() {
    for background in [false, true] {
        let disk = SimDisk::new(0);
        disk.set_capacity(8 << 20);
        let index = open(&disk, background).unwrap();
        for round in 0..20_000 {
            index.put(b"key", &[round as u8; 2000]).unwrap();
        }
        assert_eq!(index.get(b"key").unwrap().unwrap(), [19_999u32 as u8; 2000]);
    }
}

#[test]
fn at_every_size_a_full_index_can_be_read_pruned_and_filled_again() {
    for blocks in 0..150 {
        let disk = SimDisk::new(blocks);
        disk.set_capacity(blocks * 4096);
        let index = match open(&disk, false) {
            Ok(index) => index,
            Err(error) => {
                assert!(error.is_disk_full() && blocks < 100, "{blocks} blocks: {error}");
                disk.heal();
                open(&disk, false).unwrap().insert(b"key", b"value").unwrap();
                continue;
            }
        };
        let (rows, pages) = (fill(&index, 0), index.stats().unwrap().pages);
        assert_eq!((index.len().unwrap(), index.scan().count() as u64), (rows, rows));

        if blocks % 2 == 0 {
            assert_eq!(index.retain(|_, _| false).unwrap(), rows);
        } else {
            let remove = |(key, value): ([u8; 8], Vec<u8>)| index.remove_value(&key, &value);
            assert!((0..rows).map(row).all(|row| remove(row).unwrap().removed() == 1));
        }
        index.compact().unwrap();
        assert_eq!(index.stats().unwrap().pages, 4);
        let again = fill(&index, 0);
        let pages_again = index.stats().unwrap().pages;
        // The file grows by an eighth at once, and the log may by now straddle one more block.
        assert!(pages_again + 1 + pages / 8 >= pages, "{pages_again} after {pages}");
        assert!(again > 0 || pages < 9);

        index.store().wait(index.store().position(), Durability::Sync).unwrap();
        disk.cut_power(Survivors::random());
        let index = open(&disk.restart(), false).unwrap();
        assert_sound(&index);
        assert_eq!(index.len().unwrap(), again);
    }
}

#[test]
fn a_large_index_can_be_pruned_on_a_disk_that_others_have_filled() {
    let disk = SimDisk::new(0);
    let index = open(&disk, true).unwrap();
    (0..10_000).map(row).for_each(|(key, value)| _ = index.insert(&key, &value).unwrap());
    index.close().unwrap();
    let full = disk.used_bytes();
    disk.set_capacity(full);

    let index = open(&disk, true).unwrap();
    for (key, _) in (1..2000).step_by(2).map(row) {
        assert_eq!(index.remove(&key).unwrap().removed(), 1);
    }
    index.retain(|_, value| value[0] < 32).unwrap();
    index.compact().unwrap();
    assert!(disk.used_bytes() < full / 3, "{} of {full}", disk.used_bytes());
    assert!(fill(&index, 10_000) > 15_000);
    assert_sound(&index);
}

#[test]
fn removals_go_on_while_another_program_keeps_the_disk_full() {
    let disk = SimDisk::new(0);
    let index = open(&disk, false).unwrap();
    (0..3_000).map(row).for_each(|(key, value)| _ = index.insert(&key, &value).unwrap());
    index.store().shrink_log().unwrap();
    disk.set_capacity(disk.used_bytes());
    let other = disk.open("/other".as_ref(), Access::Create, Caching::Cached).unwrap();
    let take_the_rest = || while other.write_all_at(&[1; 4096], other.size().unwrap()).is_ok() {};
    for (key, value) in (0..1_000).map(row) {
        take_the_rest();
        assert_eq!(index.remove_value(&key, &value).unwrap().removed(), 1);
    }
    take_the_rest();
    assert_eq!(index.retain(|_, _| false).unwrap(), 2_000);
    take_the_rest();
    index.compact().unwrap();
    assert_eq!(index.stats().unwrap().pages, 4);
}

#[test]
fn large_values_leave_the_cleaner_the_pages_that_it_needs() {
    for blocks in 200..210 {
        let disk = SimDisk::new(blocks);
        disk.set_capacity(blocks * 4096);
        let index = open(&disk, false).unwrap();
        let refusal =
            (0..).try_for_each(|row| index.insert(&key(row), &value(row, 8150)).map(drop));
        assert!(refusal.unwrap_err().is_disk_full());
        assert!(index.stats().unwrap().free_pages >= 2, "{:?}", index.stats());
    }
}

//! What calls allocate, as a counting allocator sees it.

use std::io::{self, Read};

use hashidx::{DEFAULT_NAME, Durability, HashIndex, IndexOptions};
use twox_hash::XxHash3_64;
use wal::Store;

use crate::allocator::peak_bytes;
use crate::support::{Setup, fill, key};

fn fill_with_a_tree(index: &HashIndex) {
    fill(index, (0..3_000).chain([7; 500]), 50);
}

#[track_caller]
fn assert_reads_allocate_nothing(index: &HashIndex) {
    let keys: Vec<_> = (0..4_000).map(key).collect();
    let mut found = 0;
    let reads = || {
        found +=
            keys.iter().filter(|key| index.get_with(key, <[u8]>::len).unwrap() == Some(50)).count();
        keys.chunks(256).for_each(|keys| index.get_many(keys, |_, _| found += 1).unwrap());
    };
    assert_eq!((peak_bytes(reads), found), (0, 6_000));
    assert!(peak_bytes(|| drop(index.get(&keys[0]))) > 0);
}

#[test]
fn a_read_allocates_nothing() {
    let index = Setup::tuned().create();
    fill_with_a_tree(&index);
    assert_reads_allocate_nothing(&index);
}

#[test]
fn nor_does_the_first_read_after_an_open() {
    let dir = tempfile::tempdir().unwrap();
    let [primary, standby] = ["primary", "standby"].map(|name| dir.path().join(name));
    let options = hashidx::store_options(4 << 20).durability(Durability::Buffered);
    let open = |store: &Store| Setup::tuned().open_in(store, DEFAULT_NAME).unwrap();
    let index = open(&options.open(&primary).unwrap());
    fill_with_a_tree(&index);
    index.store().backup(&standby).unwrap();
    index.close().unwrap();

    assert_reads_allocate_nothing(&open(&options.open(&primary).unwrap()));
    assert_reads_allocate_nothing(&open(&options.clone().read_only(true).open(&primary).unwrap()));
    assert_reads_allocate_nothing(&open(options.open_standby(&standby).unwrap().store()));
}

#[test]
fn nor_does_a_read_that_evicts_a_page() {
    let dir = tempfile::tempdir().unwrap();
    let open = |cache_bytes| {
        let store = hashidx::store_options(cache_bytes).durability(Durability::Buffered);
        Setup::tuned().open_in(&store.open(&dir).unwrap(), DEFAULT_NAME).unwrap()
    };
    let index = open(16 << 20);
    fill_with_a_tree(&index);
    fill(&index, 10_000..50_000, 50);
    index.close().unwrap();

    let index = open(1 << 20);
    let keys: Vec<_> = (0..3_000).map(key).collect();
    let read = |key: &Vec<u8>| assert_eq!(index.get_with(key, <[u8]>::len).unwrap(), Some(50));
    assert_eq!(peak_bytes(|| keys.iter().for_each(read)), 0);
    assert!(index.store().pool().stats().evictions > 1_000);
}

#[test]
fn a_bulk_load_stays_within_its_memory() {
    let dir = tempfile::tempdir().unwrap();
    let options = IndexOptions::new().cache_bytes(8 << 20).durability(Durability::Buffered);
    // The empty key gets the partition that is sorted first, while all others still hold memory.
    let seed = (0..).find(|&seed| XxHash3_64::oneshot_with_seed(seed, b"") as u8 == 0).unwrap();
    let index = options.seed(seed).open(dir.path()).unwrap();
    let load = || {
        let mut load = index.bulk_load(4 << 20);
        (0..100_000).for_each(|number| load.push(&key(number), &[1; 200]).unwrap());
        // The smallest entries, all in one partition, are the worst case for sorting.
        (0..300_000).for_each(|_| load.push(b"", b"").unwrap());
        assert_eq!(load.finish().unwrap().inserted(), 400_000);
    };
    let peak = peak_bytes(load);
    assert!(peak <= 4 << 20, "{peak}");
}

#[test]
fn a_value_of_a_gibibyte_is_written_and_read_in_a_few_mebibytes() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let options = IndexOptions::new().cache_bytes(16 << 20).durability(Durability::Buffered);
    let (index, bytes) = (options.open(dir.path()).unwrap(), hashidx::VALUE_BYTES_MAX as u64);
    let peak = peak_bytes(|| {
        index.put_from(b"film", io::repeat(7).take(bytes - 3).chain(&b"end"[..])).unwrap();
        let mut reader = index.reader(b"film").unwrap().unwrap();
        assert_eq!(io::copy(&mut reader, &mut io::sink()).unwrap(), bytes);
        assert_eq!(index.get_range(b"film", bytes - 4..).unwrap().unwrap(), b"\x07end");
    });
    assert!(peak < 8 << 20, "{peak}");
}

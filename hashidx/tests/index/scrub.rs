//! Compaction leaves no byte of what was removed.

use fastrand::Rng;
use hashidx::{DEFAULT_NAME, HashIndex};
use pagecache::fs::{IoKind, Ios, SimDisk, Survivors};
use wal::LogOptions;

use crate::pages::{read, write};
use crate::support::{DIR, Model, Setup, assert_sound, fill, key};

/// No live entry has a run of this byte.
const SECRET: u8 = 0xa5;

on_every_arm!(compaction_leaves_no_byte_of_a_removed_or_replaced_entry);

fn pages_with_secrets(index: &HashIndex) -> Vec<u32> {
    let pages = index.store().file(DEFAULT_NAME).unwrap().page_count();
    (0..pages).filter(|&page| read(index, page).windows(6).any(|it| it == [SECRET; 6])).collect()
}

fn secret_key(number: u64) -> Vec<u8> {
    [&[SECRET; 12][..], &key(number)].concat()
}

fn compaction_leaves_no_byte_of_a_removed_or_replaced_entry(setup: Setup) {
    for seed in 0..4 {
        let (mut rng, disk) = (Rng::with_seed(seed), SimDisk::new(seed));
        let index = setup.open(&disk);
        for number in 0..600 {
            let secret = vec![SECRET; rng.usize(8..400)];
            index.insert(&key(number), &secret).unwrap();
            index.insert(&secret_key(number % 50), &secret).unwrap();
            index.insert(b"list", &secret).unwrap();
            index.insert(b"list", &key(number)).unwrap();
        }
        for number in 0..600 {
            match rng.u64(..=seed) {
                0 => index.put(&key(number), &vec![1; rng.usize(..400)]).unwrap(),
                _ => index.remove(&key(number)).unwrap(),
            };
            index.remove(&secret_key(number)).unwrap();
        }
        index
            .retain(|key, value| key != b"list" || value.len() == 8 && value[1] != SECRET)
            .unwrap();
        let model = Model::of(&index);
        assert_ne!(pages_with_secrets(&index), []);

        index.compact().unwrap();
        assert_eq!(pages_with_secrets(&index), [], "seed {seed}");
        index.store().wait(index.store().position(), wal::Durability::Sync).unwrap();
        disk.cut_power(Survivors::none());
        let index = setup.open(&disk.restart());
        assert_eq!(pages_with_secrets(&index), [], "seed {seed}, replayed");
        setup.assert_holds(&index, &model);
    }
}

#[test]
fn a_free_page_that_stays_in_the_file_is_scrubbed() {
    let disk = SimDisk::new(1);
    let index = Setup::tuned().open(&disk);
    for (key, byte) in [(b"list", SECRET), (b"last", 1)] {
        (0..100).for_each(|_| _ = index.insert(key, &[byte; 200]).unwrap());
    }
    index.remove(b"last").unwrap();
    // At the sync of the cut, when it is too late to fill the pages that this frees.
    let writer = index.clone();
    disk.before(Ios::of(IoKind::Sync).take(1), move |_, _| _ = writer.remove(b"list").unwrap());
    index.compact().unwrap();
    disk.heal();
    assert!(index.stats().unwrap().free_pages > 0);
    assert_eq!(pages_with_secrets(&index), []);
}

#[test]
fn values_below_the_floor_of_a_list_are_scrubbed() {
    let index = Setup::tuned().create();
    (0..12).for_each(|_| _ = index.insert(b"list", &[SECRET; 200]).unwrap());
    (0..12).for_each(|_| _ = index.insert(b"list", &[1; 200]).unwrap());
    // As if the key had been removed after its twelfth value, and its list had not been freed.
    let (stub, count) = ([b"list", &24u64.to_le_bytes()[..]].concat(), 12u64.to_le_bytes());
    let at = read(&index, 3).windows(stub.len()).position(|it| it == stub).unwrap();
    write(&index, 3, at + 4, &[count, count].concat());
    index.compact().unwrap();
    assert_eq!(pages_with_secrets(&index), []);
    assert_eq!(index.values(b"list").unwrap().count(), 12);
}

#[test]
fn pages_with_nothing_to_scrub_are_not_written() {
    let index = Setup::tuned().create();
    fill(&index, (0..3000).chain([7; 200]), 100);
    index.compact().unwrap();
    index.remove(&key(1)).unwrap();
    index.store().checkpoint().unwrap();
    let before = index.store().pool().stats().writes;
    index.compact().unwrap();
    index.store().checkpoint().unwrap();
    // The one bucket, and the metapage and the bitmap for the cut.
    assert!(index.store().pool().stats().writes - before <= 3);
}

#[test]
fn upkeep_that_outgrows_the_log_waits_for_checkpoints_and_finishes() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let log = LogOptions::new().segment_bytes(64 << 10).ring_bytes(64 << 10).bytes_max(256 << 10);
    let store = setup.store_options(&disk).log(log).open(DIR).unwrap();
    let index = setup.open_in(&store, DEFAULT_NAME).unwrap();
    (0..1000).for_each(|_| _ = index.insert(b"list", &[SECRET; 2000]).unwrap());
    index.remove(b"list").unwrap();
    assert!(store.stats().recovery_bytes < 600 << 10);
    let stats = index.stats().unwrap();
    assert_eq!((stats.list_pages, stats.failed_upkeep), (0, 0));
    assert_sound(&index);
}

#[test]
fn a_removed_value_is_in_no_file_after_compaction_nor_in_a_backup() {
    for segment_bytes in [4096, 16 << 20] {
        let disk = SimDisk::new(0);
        let options = Setup::tuned().store_options(&disk);
        let store = options.log(LogOptions::new().segment_bytes(segment_bytes)).open(DIR).unwrap();
        let index = Setup::tuned().open_in(&store, DEFAULT_NAME).unwrap();
        let files_with_secrets = || {
            let has_secret = |bytes: Vec<u8>| bytes.windows(6).any(|it| it == [SECRET; 6]);
            let mut files = disk.files();
            files.retain(|path| has_secret(disk.contents(path).unwrap()));
            files
        };
        for number in 0..200 {
            index.insert(&key(number), &[SECRET; 100]).unwrap();
        }
        store.checkpoint().unwrap();
        (0..200).for_each(|number| _ = index.put(&key(number), b"public").unwrap());
        store.wait(store.position(), wal::Durability::Sync).unwrap();
        assert!(files_with_secrets().len() >= 2);

        index.compact().unwrap();
        store.backup("/copy").unwrap();
        assert!(files_with_secrets().is_empty(), "{:?}", files_with_secrets());
    }
}

//! Compaction leaves no byte of what was removed.

use fastrand::Rng;
use hashidx::{DEFAULT_NAME, HashIndex};
use pagecache::PageNo;
use pagecache::fs::{SimDisk, Survivors};
use wal::LogOptions;

use crate::pages::read;
use crate::support::{DIR, Model, Setup, assert_sound, fill, key, value};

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
            let secret = {
                let longest = rng.choice([400, 400, 400, 20_000]).unwrap();
                vec![SECRET; rng.usize(8..longest)]
            };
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
    let index = Setup::tuned().create();
    index.insert(b"film", &[SECRET; 30_000]).unwrap();
    // This keeps the file from being cut.
    let file = index.store().file(DEFAULT_NAME).unwrap();
    let (end, mut claim) = (PageNo::new(file.page_count()), file.claim());
    file.grow_free().unwrap();
    claim.add_within(end..PageNo::new(u32::MAX)).unwrap();
    index.remove(b"film").unwrap();
    index.compact().unwrap();
    assert!(index.stats().unwrap().free_pages > 3);
    assert_eq!(pages_with_secrets(&index), []);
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
    // The value page, the one or two that take its records, and the buckets of those.
    let (writes, stats) = (index.store().pool().stats().writes - before, index.stats().unwrap());
    assert!(writes <= 4 + stats.buckets + stats.overflow_pages, "{writes}, {stats:?}");
}

#[test]
fn upkeep_that_outgrows_the_log_waits_for_checkpoints_and_finishes() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let log = LogOptions::new().segment_bytes(64 << 10).ring_bytes(64 << 10).bytes_max(256 << 10);
    let store = setup.store_options(&disk).log(log).open(DIR).unwrap();
    let index = setup.open_in(&store, DEFAULT_NAME).unwrap();
    (0..10_000).for_each(|number| _ = index.insert(b"list", &value(number, 200)).unwrap());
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

//! What each call does, and what it refuses.

use hashidx::{Batch, Durability, Error, HashIndex, IndexOptions, KEY_BYTES_MAX, Keys};
use pagecache::fs::{SimDisk, Survivors};

use crate::support::{DIR, Model, Setup, assert_sound, fill, key, number, sorted_values, value};

on_every_arm!(
    an_index_larger_than_its_cache_finds_every_key,
    get_many_finds_what_get_finds,
    a_refused_batch_changes_nothing,
    a_batch_applies_in_order,
    every_whole_index_call_returns_with_one_entry,
);

fn an_index_larger_than_its_cache_finds_every_key(setup: Setup) {
    let index = setup.cache_pages(16).create();
    fill(&index, 0..5_000, 100);
    assert!(index.stats().unwrap().pages > 5 * 16);
    for number in 0..5_100 {
        assert_eq!(index.get(&key(number)).unwrap(), (number < 5_000).then(|| value(number, 100)));
    }
}

fn get_many_finds_what_get_finds(setup: Setup) {
    let index = setup.cache_pages(32).create();
    fill(&index, (0..6_000).step_by(2), 100);
    (0..500).for_each(|_| _ = index.insert(&key(1), &value(1, 8)).unwrap());
    let (keys, mut found) = ((0..6_007).map(key).collect::<Vec<_>>(), Vec::new());
    index.get_many(&keys, |at, value| found.push((at as u64, number(value)))).unwrap();
    let present = (0..6_000).filter(|number| number % 2 == 0 || *number == 1);
    assert_eq!(found, present.map(|number| (number, number)).collect::<Vec<_>>());
}

fn a_refused_batch_changes_nothing(setup: Setup) {
    let index = setup.create();
    fill(&index, 0..100, 500);
    let mut batch = Batch::new();
    for number in 0..100 {
        batch.remove(&key(number / 2)).insert(&key(1000 + number), &value(0, 2000));
    }
    let mut oversized = batch.clone();
    oversized.insert(&[0; KEY_BYTES_MAX + 1], b"v");
    assert!(matches!(index.commit(&oversized), Err(Error::EntryTooLarge { bytes: 65_537, .. })));
    batch.insert_unique(&key(99), b"again");
    assert!(matches!(index.commit(&batch), Err(Error::KeyExists { key: it, .. }) if it == key(99)));
    setup.assert_holds(&index, &Model::numbered(0..100, 500));
}

fn a_batch_applies_in_order(setup: Setup) {
    let index = setup.create();
    let mut batch = Batch::new();
    batch.insert(b"a", b"1").insert(b"b", b"1").remove(b"a").insert_unique(b"a", b"2");
    batch.insert(b"b", b"1").remove_value(b"b", b"1").remove_value(b"c", b"1");
    let commit = index.commit(&batch).unwrap();
    assert_eq!((commit.inserted(), commit.removed()), (4, 2));
    assert_eq!(sorted_values(&index, b"a"), [b"2"]);
    assert_eq!(sorted_values(&index, b"b"), [b"1"]);
}

fn every_whole_index_call_returns_with_one_entry(setup: Setup) {
    let index = setup.create();
    index.insert(b"", b"").unwrap();
    let mut scan = index.scan();
    assert!(scan.next().is_some());
    assert_eq!(index.retain(|key, _| index.contains(key).unwrap()).unwrap(), 0);
    index.compact().unwrap();
    assert_eq!(index.stats().unwrap().chain_lengths, [1]);
    assert_eq!(index.check().unwrap().entries, 1);
    assert!(scan.next().is_none());
    index.close().unwrap();
}

#[test]
fn the_default_cache_takes_batches_of_a_thousand_entries_that_each_fill_a_page() {
    let dir = tempfile::tempdir().unwrap();
    let index = HashIndex::open(dir.path()).unwrap();
    let (edits_max, mut batch) = (index.batch_max(), Batch::new());
    assert!(edits_max >= 1_000);
    for number in 0..edits_max as u64 {
        batch.insert(&key(number), &value(number, 8100));
    }
    index.commit(&batch).unwrap();
    index.store().checkpoint().unwrap();
    index.commit(&batch).unwrap();
    assert_eq!(index.len().unwrap(), 2 * edits_max as u64);
    batch.remove(&key(0));
    let commit = index.commit(&batch).unwrap();
    assert_eq!((commit.inserted(), commit.removed()), (edits_max as u64, 3));
    assert_sound(&index);
}

#[test]
fn a_hash_only_index_takes_any_key_and_returns_candidates() {
    let (setup, disk) = (Setup::tuned().hash_mask(0xf), SimDisk::new(1));
    let store = setup.store_options(&disk).open(DIR).unwrap();
    setup.open_with(setup.index_options().keys(Keys::HashOnly), &store, "long").unwrap();
    let index = IndexOptions::new().open_in(&store, "long").unwrap();
    assert_eq!(index.keys(), Keys::HashOnly);
    for row in 0..100 {
        index.insert(&value(row, 100_000), &key(row)).unwrap();
    }
    let candidates = sorted_values(&index, &value(5, 100_000));
    assert!(candidates.contains(&key(5)) && (2..50).contains(&candidates.len()));
    assert_eq!(index.remove_value(&value(5, 100_000), &key(5)).unwrap().removed(), 1);
    assert_eq!(index.retain(|_, row| number(row) < 50).unwrap(), 50);
    for refused in [index.remove(b"k"), index.put(b"k", b""), index.insert_unique(b"k", b"")] {
        assert!(matches!(refused, Err(Error::NeedsExactKeys)));
    }
    assert!(matches!(index.compare_and_swap(b"k", Some(b""), None), Err(Error::NeedsExactKeys)));
    assert_eq!(index.len().unwrap(), 49);
}

#[test]
fn durability_is_set_per_handle_or_per_commit_or_waited_for() {
    type Write = fn(&HashIndex);
    let writes: [(Write, bool); 4] = [
        (|index| _ = index.insert(b"k", b"v").unwrap(), false),
        (|index| _ = index.with_durability(Durability::Sync).insert(b"k", b"v").unwrap(), true),
        (
            |index| {
                _ = index.commit_with(Batch::new().insert(b"k", b"v"), Durability::Sync).unwrap()
            },
            true,
        ),
        (
            |index| {
                index
                    .store()
                    .wait(index.insert(b"k", b"v").unwrap().position(), Durability::Sync)
                    .unwrap()
            },
            true,
        ),
    ];
    for (write, survives) in writes {
        let disk = SimDisk::new(1);
        let index = Setup::tuned().open(&disk);
        write(&index);
        disk.cut_power(Survivors::none());
        assert_eq!(Setup::tuned().open(&disk.restart()).contains(b"k").unwrap(), survives);
    }
}

#[test]
fn bad_options_and_missing_indexes_create_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("index");
    for fill_percent in [0, 9, 101] {
        assert!(matches!(
            IndexOptions::new().fill_percent(fill_percent).open(&path),
            Err(Error::Invalid(_))
        ));
    }
    assert!(IndexOptions::new().create(false).open(&path).is_err());
    assert!(!path.exists());
}

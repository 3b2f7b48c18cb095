//! Bulk loads.

use hashidx::{Error, OnExisting};
use pagecache::fs::{Fault, IoKind, Ios, SimDisk};

use crate::support::{DIR, Model, Setup, assert_sound, fill, key, value};

on_every_arm!(a_bulk_load_past_its_memory_adds_every_entry);

#[test]
fn a_bulk_load_past_its_memory_adds_every_entry_when_all_keys_collide() {
    let (setup, disk) = (Setup::tuned().hash_mask(0), SimDisk::new(1));
    let index = setup.open(&disk);
    // Few keys, since each lengthens the one chain, and large values, so that they spill.
    let entry = |number| (key(if number < 300 { number } else { number % 5 }), value(number, 2000));
    let (mut load, used) = (index.bulk_load(0), disk.used_bytes());
    (0..2_500).map(entry).for_each(|(key, value)| load.push(&key, &value).unwrap());
    assert!(disk.used_bytes() > used);
    assert_eq!(load.finish().unwrap().inserted(), 2_500);
    setup.assert_holds(&index, &(0..2_500).map(entry).collect());
}

fn a_bulk_load_past_its_memory_adds_every_entry(setup: Setup) {
    let index = setup.cache_pages(256).create();
    fill(&index, 0..1_000, 100);
    let loaded = (500..30_000).map(|number| (key(number), value(number, 100)));
    let loaded = loaded.chain((0..20_000).map(|number| (b"hot".to_vec(), key(number))));
    let mut load = index.bulk_load(0);
    loaded.clone().for_each(|(key, value)| load.push(&key, &value).unwrap());
    assert!(matches!(load.push(&[0; 70_000], b""), Err(Error::EntryTooLarge { .. })));
    assert_eq!(load.finish().unwrap().inserted(), 49_500);
    let earlier = (0..1_000).map(|number| (key(number), value(number, 100)));
    setup.assert_holds(&index, &loaded.chain(earlier).collect());
    assert!((0.7..0.8).contains(&index.stats().unwrap().fill), "the hot key needs no buckets");
}

#[test]
fn a_dropped_load_leaves_nothing() {
    let disk = SimDisk::new(1);
    let index = Setup::tuned().open(&disk);
    let (mut load, used) = (index.bulk_load(0), disk.used_bytes());
    (0..3_000).for_each(|number| load.push(&key(number), &value(number, 2000)).unwrap());
    assert!(disk.used_bytes() > used);
    drop(load);
    assert_eq!((disk.used_bytes(), index.len().unwrap()), (used, 0));
}

#[test]
fn a_load_goes_on_after_its_scratch_file_fails_once() {
    let disk = SimDisk::new(1);
    let index = Setup::tuned().open(&disk);
    disk.inject(Ios::of(IoKind::Write).nth(3), Fault::FailHalfway);
    let mut load = index.bulk_load(0);
    let is_taken = |&number: &u64| match load.push(&key(number), &value(number, 2000)) {
        Err(Error::Scratch(_)) => false,
        pushed => pushed.map(|()| true).unwrap(),
    };
    let taken: Vec<_> = (0..1_500).filter(is_taken).collect();
    assert_eq!((taken.len(), load.finish().unwrap().inserted()), (1_499, 1_499));
    Setup::tuned().assert_holds(&index, &Model::numbered(taken, 2000));
}

/// Among them, some that the spool sets aside by themselves, and some that need parts.
fn size_of(number: u64) -> usize {
    [8, 300, 2040, 2041, 20_000]
        [if number.is_multiple_of(20) { number as usize / 20 % 5 } else { 1 }]
}

#[test]
fn a_replacing_load_leaves_each_key_the_value_that_was_pushed_last() {
    let index = Setup::tuned().create();
    (0..2).for_each(|_| fill(&index, 0..4_000, 20));
    let mut load = index.bulk_load(0).on_existing(OnExisting::Replace);
    let entry = |number| (key(1_000 + number % 6_007), value(number, size_of(number)));
    for (number, (key, value)) in (0..24_028).map(entry).enumerate() {
        match number % 1000 {
            0 => load.push_from(&key, &value[..]).unwrap(),
            _ => load.push(&key, &value).unwrap(),
        }
    }
    let commit = load.finish().unwrap();
    assert_eq!((commit.inserted(), commit.removed()), (24_028, 6_000 + 3 * 6_007));
    let untouched = (0..2_000).map(|at| (key(at / 2), value(at / 2, 20)));
    Setup::tuned().assert_holds(&index, &(3 * 6_007..24_028).map(entry).chain(untouched).collect());
}

#[test]
fn a_unique_load_names_a_key_that_the_index_or_the_load_has_already() {
    for (repeated, value_bytes) in [(5, 8), (150, 8), (150, 20_000)] {
        let index = Setup::tuned().create();
        fill(&index, 0..100, 8);
        let mut load = index.bulk_load(0).on_existing(OnExisting::Refuse);
        (100..200).for_each(|number| load.push(&key(number), b"first").unwrap());
        load.push(&key(repeated), &value(0, value_bytes)).unwrap();
        assert!(
            matches!(load.finish(), Err(Error::KeyExists { key: it, .. }) if it == key(repeated))
        );
        assert!((0..200).all(|number| index.values(&key(number)).unwrap().count() <= 1));
        assert_sound(&index);
    }
}

#[test]
fn a_replaced_key_does_not_make_a_load_lose_the_buckets_that_it_has_made() {
    let splits = |on_existing| {
        let setup = Setup::tuned();
        let store = setup.store_options(&SimDisk::new(1)).open(DIR).unwrap();
        let index = setup.open_with(setup.index_options().timing(true), &store, "index").unwrap();
        fill(&index, 0..300, 8);
        let mut load = index.bulk_load(1 << 20).on_existing(on_existing);
        (0..30_000).for_each(|row| load.push(&key(row), &value(row, 9)).unwrap());
        load.finish().unwrap();
        index.take_measurements().splits.len()
    };
    assert!(splits(OnExisting::Replace) <= splits(OnExisting::Add) + 2);
}

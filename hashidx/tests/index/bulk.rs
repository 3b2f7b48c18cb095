//! Bulk loads.

use hashidx::Error;
use pagecache::fs::{Fault, IoKind, Ios, SimDisk};

use crate::support::{Model, Setup, fill, key, value};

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
    assert!(matches!(load.push(b"", &[0; 3000]), Err(Error::EntryTooLarge { .. })));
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

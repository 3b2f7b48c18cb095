//! What the closures of reads and commits may do, and what may come before a commit.

use std::thread;

use hashidx::{Batch, DEFAULT_NAME, Error, HashIndex, IndexOptions, commit_together};
use pagecache::PageNo;
use pagecache::fs::{SimDisk, Survivors};
use wal::{Durability, FileKind, Logging, StoreError, StoreOptions};

use crate::support::{DIR, Setup, assert_sound, fill, key, value, within_time};

/// Calls that need the latch of the only bucket, or every latch.
fn uses(index: &HashIndex) -> Vec<Result<(), Error>> {
    vec![
        index.get(&key(1)).map(drop),
        index.get_many(&[key(1)], |_, _| ()),
        index.values(&key(1)).map(drop),
        index.scan().next().unwrap().map(drop),
        index.len().map(drop),
        index.insert(b"nested", b"").map(drop),
        index.put(&key(1), &value(1, 20)).map(drop),
        index.bulk_load(0).finish().map(drop),
        index.compact(),
        index.check().map(drop),
        index.store().checkpoint().map_err(Error::from),
    ]
}

#[test]
fn the_closure_of_a_read_may_use_the_index_and_its_store() {
    within_time(|| {
        let index = Setup::tuned().create();
        fill(&index, 0..3, 20);
        let use_all = |lent: &[u8]| {
            uses(&index).into_iter().for_each(Result::unwrap);
            thread::scope(|scope| drop(scope.spawn(|| index.put(&key(0), b"changed").unwrap())));
            assert_eq!(lent.len(), 20);
        };
        index.get_with(&key(0), use_all).unwrap().unwrap();
        index.get_many(&[key(1), key(2)], |_, lent| use_all(lent)).unwrap();
        index.get_with(&key(1), |_| index.store().backup("/copy").unwrap()).unwrap().unwrap();
        index.get_with(&key(1), |_| index.close().unwrap()).unwrap().unwrap();
    });
}

#[test]
fn a_read_lends_values_of_every_length_whole() {
    let index = Setup::tuned().create();
    let bytes: Vec<u8> = (0..2040).map(|at| (at % 251) as u8).collect();
    for length in (0..140).chain([2040]) {
        index.insert(&key(length as u64), &bytes[..length]).unwrap();
        assert_eq!(
            index.get_with(&key(length as u64), <[u8]>::to_vec).unwrap().unwrap(),
            bytes[..length]
        );
    }
}

#[test]
fn the_closure_of_a_commit_is_refused_whatever_could_wait_for_it() {
    within_time(|| {
        let (index, elsewhere) = (Setup::tuned().create(), Setup::tuned().create());
        let sibling = IndexOptions::new().open_in(index.store(), "sibling").unwrap();
        [&index, &sibling, &elsewhere].into_iter().for_each(|index| fill(index, 0..3, 20));
        let mut batch = Batch::new();
        batch.insert(b"outer", b"");
        let nested = |_: &mut _| {
            let ends = [sibling.clone().destroy(), index.close()];
            for outcome in uses(&index).into_iter().chain(uses(&sibling)).chain(ends) {
                assert!(
                    matches!(outcome, Err(Error::Store(StoreError::WouldDeadlock { .. }))),
                    "{outcome:?}"
                );
            }
            uses(&elsewhere).into_iter().for_each(Result::unwrap);
            index.store().backup("/copy").unwrap();
        };
        commit_together(index.store().change(), &[(&index, &batch)], nested).unwrap();
        assert_eq!((index.len().unwrap(), sibling.len().unwrap()), (4, 3));
        uses(&index).into_iter().for_each(Result::unwrap);
    });
}

#[test]
fn a_blank_page_commits_with_the_batches_or_not_at_all() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let index = setup.open(&disk);
    let store = index.store().with_durability(Durability::Sync);
    let rows = store.create_file("rows", FileKind::PLAIN, Logging::Logged).unwrap();
    let page = rows.allocate(1).unwrap();
    let commit = |batch: &Batch, row: &[u8]| {
        let mut change = store.change();
        let held = change.latch_blank(&rows, page).unwrap();
        commit_together(change, &[(&index, batch)], |change| change.write(held, 0, row))
    };
    commit(Batch::new().insert(b"taken", b""), b"first").unwrap();

    // These need further pages, which are linked in records of their own.
    let sibling = IndexOptions::new().open_in(&store, "sibling").unwrap();
    sibling.insert(b"taken", b"").unwrap();
    let (mut batch, mut refused) = (Batch::new(), Batch::new());
    (0..10).for_each(|number| _ = batch.insert(&key(number), &[0; 2000]));
    refused.insert_unique(b"taken", b"");
    let mut change = store.change();
    change.latch_blank(&rows, page).unwrap();
    let outcome = commit_together(change, &[(&index, &batch), (&sibling, &refused)], |_| ());
    assert!(matches!(outcome, Err(Error::KeyExists { .. })));
    assert_eq!(rows.read(page).unwrap()[..5], *b"first");

    commit(&batch, b"2nd").unwrap();
    disk.cut_power(Survivors::none());
    let index = setup.open(&disk.restart());
    assert_eq!(index.store().file("rows").unwrap().read(PageNo::new(0)).unwrap()[..5], *b"2nd\0\0");
    assert_eq!(index.len().unwrap(), 11);
    assert_sound(&index);
}

#[test]
fn opening_an_index_in_a_plain_store_names_the_cure() {
    let disk = SimDisk::new(1);
    let index = Setup::tuned().open(&disk);
    fill(&index, 0..3, 20);
    index.close().unwrap();
    let plain = StoreOptions::new().file_system(disk.file_system());
    for name in [DEFAULT_NAME, "new"] {
        let error = IndexOptions::new().open_in(&plain.open(DIR).unwrap(), name).unwrap_err();
        assert!(matches!(error, Error::NeedsStoreOptions));
        assert!(error.to_string().contains("hashidx::store_options"));
    }
    let store = plain.read_only(true).open(DIR).unwrap();
    assert_eq!(IndexOptions::new().open_in(&store, DEFAULT_NAME).unwrap().len().unwrap(), 3);
}

//! Calls that would wait for their own thread fail instead.

use pagecache::fs::SimDisk;
use wal::{Durability, StoreError};

use crate::support::*;

#[test]
fn a_thread_that_holds_a_page_can_neither_checkpoint_nor_close() {
    let (_disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    let mut change = store.change();
    change.latch(&file, page(0)).unwrap();
    assert_fails!(store.checkpoint(), StoreError::WouldDeadlock { .. });
    assert_fails!(store.close(), StoreError::WouldDeadlock { .. });
    change.commit().unwrap();

    let mut change = store.change();
    change.latch_now(&file, file.locate(page(0))).unwrap();
    assert_fails!(store.checkpoint(), StoreError::WouldDeadlock { .. });
    change.commit().unwrap();
    store.close().unwrap();
}

#[test]
fn a_change_whose_latch_failed_holds_nothing() {
    let (_disk, store, file) = new_store(1);
    let (mut waiting, mut trying) = (store.change(), store.change());
    assert_fails!(waiting.latch(&file, page(1)), StoreError::OutOfRange { .. });
    assert_fails!(trying.try_latch(&file, page(1)), StoreError::OutOfRange { .. });
    assert!(waiting.is_empty() && trying.is_empty());
    store.checkpoint().unwrap();
}

#[test]
fn a_callback_can_use_its_change_and_other_stores_but_wait_for_no_latch() {
    let ((_disk, store, file), (_other_disk, other, other_file)) = (new_store(4), new_store(1));
    drop(file.read(page(3)).unwrap());
    let mut outer = store.change();
    outer.latch(&file, page(2)).unwrap();
    let mut change = store.change();
    change.lend(|change| {
        let (first, second) = (change.latch(&file, page(0)), change.latch_blank(&file, page(1)));
        [first, second].into_iter().for_each(|held| change.write(held.unwrap(), 0, &[7]));
        add(&other, &other_file, &[(0, 1)]).unwrap();
        let mut tally = store.change();
        tally.tally(&file, TOTAL, 1);
        assert!(store.change().latch_now(&file, file.locate(page(3))).is_none());
        assert!(change.latch_now(&file, file.locate(page(3))).is_some());
        for outcome in [
            change.latch(&file, page(2)).map(drop),
            file.read(page(0)).map(drop),
            add(&store, &file, &[(0, 1)]).map(drop),
            tally.commit_with(Durability::Sync).map(drop),
            store.change().reserve(1),
            file.truncate(0),
            store.remove_file(&file),
        ] {
            assert_fails!(outcome, StoreError::WouldDeadlock { .. });
        }
    });
    change.commit().unwrap();
    assert_eq!([0, 1].map(|number| file.read(page(number)).unwrap()[0]), [7, 7]);
}

#[test]
fn no_checkpoint_starts_on_a_thread_that_holds_a_page() {
    let (store, file) = store_with(&options(&SimDisk::new(1)).checkpoint_bytes(16 << 10), 2);
    add(&store, &file, &[(0, 1)]).unwrap();
    let before = store.stats().checkpoints;
    let mut holder = store.change();
    // A checkpoint would wait for this page for ever.
    holder.latch(&file, page(0)).unwrap();
    for _ in 0..6 {
        let mut change = store.change();
        let held = change.latch(&file, page(1)).unwrap();
        change.write(held, 0, &[1; 4000]);
        change.commit().unwrap();
    }
    drop(holder);
    store.change().latch(&file, page(0)).unwrap();
    assert_eq!(store.stats().checkpoints, before + 1);
}

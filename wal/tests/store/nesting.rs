//! Calls that would wait for their own thread fail instead.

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

    let mut change = file.quick_change();
    let latched = change.latch(page(0)).unwrap();
    change.write(latched, 0, &[2]);
    assert_fails!(store.checkpoint(), StoreError::WouldDeadlock { .. });
    change.commit_with(Durability::Sync).unwrap();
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
    let ((_disk, store, file), (_other_disk, other, other_file)) = (new_store(3), new_store(1));
    let mut outer = store.change();
    outer.latch(&file, page(2)).unwrap();
    let mut change = store.change();
    change.lend(|change| {
        let (first, second) = (change.latch(&file, page(0)), change.latch_blank(&file, page(1)));
        [first, second].into_iter().for_each(|held| change.write(held.unwrap(), 0, &[7]));
        add(&other, &other_file, &[(0, 1)]).unwrap();
        let mut tally = file.quick_change();
        tally.tally(TOTAL, 1);
        assert!(file.quick_change().latch_now(file.locate(page(0))).is_none());
        for outcome in [
            change.latch(&file, page(2)).map(drop),
            file.read(page(0)).map(drop),
            add(&store, &file, &[(0, 1)]).map(drop),
            file.quick_change().latch(page(0)).map(drop),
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

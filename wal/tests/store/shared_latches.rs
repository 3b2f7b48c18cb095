//! Pages that a change holds only to read them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use pagecache::fs::Survivors;
use wal::StoreError;

use crate::support::*;

#[test]
fn a_shared_latch_admits_readers_and_keeps_writers_out_until_the_commit() {
    let (_disk, _store, file) = new_store(2);
    bump(&file, 0, 7).unwrap();
    let mut change = file.change();
    let shared = change.latch_shared(&file, page(0)).unwrap();
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            file.change().latch_shared(&file, page(0)).unwrap();
            assert!(file.change().try_latch(&file, page(0)).unwrap().is_none());
            get(&file, 0)
        });
        assert_eq!(reader.join().unwrap(), 7);
        let writer = scope.spawn(|| bump(&file, 0, 1).unwrap());
        let held = change.latch(&file, page(1)).unwrap();
        change.write(held, 0, b"a step");
        change.commit_step().unwrap();
        thread::sleep(A_WHILE);
        assert!(!writer.is_finished() && number_in(change.page(shared)) == 7);
        change.write(held, 0, b"the commit");
        assert!(change.commit().unwrap() < writer.join().unwrap());
    });
}

#[test]
fn a_page_is_held_once_and_must_be_released_to_be_latched_exclusively() {
    let (_disk, _store, file) = new_store(2);
    let mut change = file.change();
    let shared = change.latch_shared(&file, page(0)).unwrap();
    let exclusive = change.latch(&file, page(1)).unwrap();
    assert_eq!(change.latch_shared(&file, page(0)).unwrap(), shared);
    assert_eq!(change.latch_shared(&file, page(1)).unwrap(), exclusive);
    assert_eq!(change.held_pages(), 2);
    assert_fails!(change.latch(&file, page(0)), StoreError::InvalidChange { .. });
    assert_fails!(change.latch_blank(&file, page(0)), StoreError::InvalidChange { .. });
    assert!(change.latch_now(&file, file.locate(page(0))).is_none());
    change.release(shared);
    let held = change.latch(&file, page(0)).unwrap();
    assert!(change.holds(held) && !change.holds(shared));
}

#[test]
fn staging_for_a_shared_page_panics_and_changes_nothing() {
    let (_disk, store, file) = new_store(1);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut change = file.change();
        let shared = change.latch_shared(&file, page(0)).unwrap();
        change.write(shared, 0, b"no");
    }));
    assert!(outcome.is_err() && store.is_writable());
    bump(&file, 0, 1).unwrap();
}

#[test]
fn a_failed_or_released_shared_latch_leaves_the_thread_holding_nothing() {
    let (_disk, store, file) = new_store(1);
    let mut change = file.change();
    assert_fails!(change.latch_shared(&file, page(1)), StoreError::OutOfRange { .. });
    store.checkpoint().unwrap();
    let shared = change.latch_shared(&file, page(0)).unwrap();
    assert_fails!(store.checkpoint(), StoreError::WouldDeadlock { .. });
    change.release(shared);
    store.checkpoint().unwrap();
}

#[test]
fn what_a_shared_latch_has_shown_is_durable_once_its_change_ends() {
    let (disk, store, file) = new_store(1);
    add(&buffered(&store), &file, &[(0, 7)]).unwrap();
    file.change().latch_shared(&file, page(0)).unwrap();
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 7);
}

#[test]
fn an_allocation_passes_over_a_free_page_that_the_change_holds_shared() {
    let (_disk, _store, file) = new_store(0);
    file.grow_free().unwrap();
    let mut change = file.change();
    change.latch_shared(&file, page(0)).unwrap();
    assert_eq!(change.allocate(&file).unwrap().0, page(1));
}

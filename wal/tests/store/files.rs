//! Creating, growing, truncating and removing files.

use std::thread;
use std::time::Duration;

use pagecache::fs::{Survivors, Unsynced};
use wal::{FileKind, Logging, StoreError};

use crate::support::*;

#[test]
fn names_are_checked_and_never_become_paths() {
    let (disk, store, _file) = new_store(0);
    let create = |name: &str| store.create_file(name, KIND, Logging::Logged);
    assert_fails!(create("main"), StoreError::FileExists { .. });
    assert_fails!(create(""), StoreError::BadName { bytes: 0, .. });
    assert_fails!(create(&"x".repeat(256)), StoreError::BadName { bytes: 256, .. });
    let unknown = store.create_file("x", FileKind::new(701), Logging::Logged);
    assert_fails!(unknown, StoreError::NoRedo { .. });
    create("../é\0").unwrap();
    store.close().unwrap();

    let names: Vec<_> = open(&disk).0.files().iter().map(|file| file.name().to_owned()).collect();
    assert_eq!(names, ["main", "../é\0"]);
    assert!(disk.files().iter().all(|path| path.starts_with(DIR)));
}

#[test]
fn a_removed_file_gives_back_its_space_and_its_handles_fail() {
    let (disk, store, file) = new_store(100);
    let used = disk.used_bytes();
    store.remove_file(&file).unwrap();
    assert!(disk.used_bytes() <= used - 100 * 8192);
    let again = store.create_file("main", KIND, Logging::Logged).unwrap();
    assert_ne!(again.id(), file.id());

    assert_fails!(file.read(page(0)), StoreError::FileRemoved { .. });
    assert_fails!(file.grow_to(1), StoreError::FileRemoved { .. });
    assert_fails!(file.truncate(0), StoreError::FileRemoved { .. });
    assert_fails!(store.remove_file(&file), StoreError::FileRemoved { .. });
    let mut change = store.change();
    change.tally(&file, TOTAL, 1);
    assert_fails!(change.commit(), StoreError::FileRemoved { .. });
    assert!(store.is_writable());
}

#[test]
fn a_file_that_a_crash_leaves_unlisted_is_removed() {
    let (disk, store, _file) = new_store(0);
    let lost = buffered(&store).create_file("lost", KIND, Logging::Logged).unwrap();
    let disk = disk.restart();
    assert!(disk.contents(data_path(&lost)).is_ok());
    assert!(open(&disk).0.file("lost").is_none());
    assert!(disk.contents(data_path(&lost)).is_err());
}

#[test]
fn growth_survives_although_the_new_length_is_lost() {
    let (disk, store, file) = new_store(1);
    store.checkpoint().unwrap();
    file.grow_to(9).unwrap();
    add(&store, &file, &[(8, 1)]).unwrap();
    let all_but_lengths = Survivors::chosen(|change| !matches!(change, Unsynced::Length(_)));
    let (_store, file) = open(&reboot(&disk, all_but_lengths));
    assert_eq!((file.page_count(), get(&file, 7), get(&file, 8)), (9, 0, 1));
}

#[test]
fn pages_that_were_cut_off_come_back_as_zeros() {
    let (disk, store, file) = new_store(3);
    add(&store, &file, &[(2, 7)]).unwrap();
    store.checkpoint().unwrap();
    file.truncate(1).unwrap();
    assert_fails!(file.read(page(2)), StoreError::OutOfRange { page_count: 1, .. });
    file.grow_to(3).unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();
    assert_eq!(get(&file, 2), 0);
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 2), 0);
}

#[test]
fn a_change_fails_if_its_page_is_truncated_under_it() {
    let (disk, store, file) = new_store(3);
    add(&store, &file, &[(2, 1)]).unwrap();
    let mut change = store.change();
    let held = change.latch(&file, page(2)).unwrap();
    change.stage(held, &[b"op"]);
    thread::scope(|scope| {
        scope.spawn(|| file.truncate(1).unwrap());
        wait_until("the truncation is logged", || file.page_count() == 1);
        assert_fails!(change.commit(), StoreError::OutOfRange { .. });
    });
    assert_eq!(open(&disk.restart()).1.page_count(), 1);
}

#[test]
fn a_truncation_under_a_latch_does_not_deadlock_with_one_that_waits_for_the_latch() {
    let (disk, _store, file) = new_store(10);
    let both = thread::spawn(move || {
        thread::scope(|scope| {
            let _latch = file.read(page(5)).unwrap();
            scope.spawn(|| file.truncate(2).unwrap());
            wait_until("the other truncation is logged", || file.page_count() == 2);
            file.truncate(8).unwrap();
            assert_eq!(open(&reboot(&disk.fork(0), Survivors::none())).1.page_count(), 2);
        });
    });
    wait_until("both truncations return", || both.is_finished());
    both.join().unwrap();
}

#[test]
fn creating_a_file_under_a_latch_does_not_deadlock_with_closing() {
    let (_disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    let creator = thread::spawn(move || {
        let mut change = store.change();
        change.latch(&file, page(0)).unwrap();
        let its_store = store.clone();
        let closer = thread::spawn(move || its_store.close());
        wait_until("closing has begun", || !store.is_writable());
        assert_fails!(store.create_file("late", KIND, Logging::Logged), StoreError::Closed);
        drop(change);
        closer.join().unwrap().unwrap();
    });
    wait_until("both have returned", || creator.is_finished());
    creator.join().unwrap();
}

#[test]
fn each_allocation_gets_pages_of_its_own() {
    let (_disk, _store, file) = new_store(0);
    let allocate = || (0..50).map(|_| file.allocate(2).unwrap().get()).collect::<Vec<_>>();
    let mut firsts = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(allocate)).map(|thread| thread.join().unwrap()).concat()
    });
    firsts.sort_unstable();
    assert!(firsts.into_iter().eq((0..400).step_by(2)));
    assert_fails!(file.allocate(u32::MAX), StoreError::LimitReached { .. });
}

#[test]
fn an_unlogged_file_survives_a_close_and_is_empty_after_a_crash() {
    let (disk, store, _file) = new_store(0);
    let file = store.create_file("scratch", KIND, Logging::Unlogged).unwrap();
    file.grow_to(2).unwrap();
    add(&store, &file, &[(1, 6)]).unwrap();
    store.close().unwrap();

    let disk = reboot(&disk, Survivors::none());
    let file = open(&disk).0.file("scratch").unwrap();
    assert_eq!([get(&file, 1), file.tally(TOTAL)], [6, 6]);

    let file = open(&disk.restart()).0.file("scratch").unwrap();
    assert_eq!((file.page_count(), file.tally(TOTAL)), (0, 0));
    file.grow_to(2).unwrap();
    assert_eq!(get(&file, 1), 0);
}

#[test]
fn a_truncation_behind_a_shallower_one_still_cuts_its_pages() {
    let (_disk, _store, file) = new_store(10);
    thread::scope(|scope| {
        let _latch = file.read(page(9)).unwrap();
        scope.spawn(|| file.truncate(8).unwrap());
        wait_until("the first truncation is logged", || file.page_count() == 8);
        scope.spawn(|| file.truncate(2).unwrap());
        thread::sleep(Duration::from_millis(200));
    });
    assert_eq!(file.page_count(), 2);
}

//! Who waits for a long change, and whom it waits for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;

use pagecache::fs::SimDisk;
use wal::{Durability, Logging, Store, StoreError, StoreFile};

use crate::support::*;

type Call = fn(&StoreFile) -> Result<(), StoreError>;

fn two_files() -> (Store, StoreFile, StoreFile) {
    let options = options(&SimDisk::new(0)).pool(pool(32)).durability(Durability::Buffered);
    let (store, file) = store_with(&options, 2);
    let other = store.create_file("other", KIND, Logging::Logged).unwrap();
    other.grow_to(2).unwrap();
    (store, file, other)
}

#[test]
fn writers_of_its_files_wait_and_those_of_others_do_not() {
    let writers: [fn(&StoreFile); 6] = [
        |file| _ = bump(file, 0, 1).unwrap(),
        |file| _ = add(file.store(), file, &[(0, 1)]).unwrap(),
        |file| file.grow_to(3).unwrap(),
        |file| file.truncate(1).unwrap(),
        |file| _ = file.claim().add().unwrap(),
        |file| file.wait_for_long_change().unwrap(),
    ];
    let (store, file, other) = two_files();
    let long = store.long_change().unwrap();
    let own = long.join(&file).unwrap();
    thread::scope(|scope| {
        let file = &file;
        let waiting = writers.map(|write| scope.spawn(move || write(file)));
        scope.spawn(|| bump(&other, 0, 1).unwrap()).join().unwrap();
        thread::sleep(A_WHILE);
        bump(&own, 0, 10).unwrap();
        assert!(file.change().latch_now(file, file.locate(page(1))).is_none());
        assert!(waiting.iter().all(|writer| !writer.is_finished()));
        long.commit().unwrap();
    });
    assert_eq!((get(&file, 0), get(&other, 0)), (12, 1));
}

#[test]
fn a_join_waits_for_a_change_that_is_under_way() {
    let (store, file, _other) = two_files();
    let mut change = file.change();
    let held = change.latch(&file, page(0)).unwrap();
    change.write(held, 0, &[5]);
    thread::scope(|scope| {
        let joiner = scope.spawn(|| {
            let long = store.long_change().unwrap();
            assert_eq!(long.join(&file).unwrap().read(page(0)).unwrap()[0], 5);
        });
        thread::sleep(A_WHILE);
        assert!(!joiner.is_finished());
        // The change may go on to what needs a pass of its own.
        change.allocate(&file).unwrap();
        change.commit().unwrap();
    });
    assert_eq!(file.read(page(0)).unwrap()[0], 5);
}

#[test]
fn long_changes_begin_in_the_order_of_their_arrival() {
    let (store, ..) = &two_files();
    // Nothing shows that a thread has joined the queue, so a busy machine gets longer pauses.
    let is_in_order = |pause| {
        let (first, order) = (store.long_change().unwrap(), &Mutex::new(Vec::new()));
        thread::scope(|scope| {
            for arrival in 0..5 {
                let (started, start) = mpsc::channel();
                scope.spawn(move || {
                    started.send(()).unwrap();
                    let _long = store.long_change().unwrap();
                    order.lock().unwrap().push(arrival);
                });
                start.recv().unwrap();
                thread::sleep(pause);
            }
            drop(first);
        });
        order.lock().unwrap().is_sorted()
    };
    assert!([A_WHILE, A_WHILE * 10, A_WHILE * 50].into_iter().any(is_in_order));
}

#[test]
fn neither_writers_nor_long_changes_starve_the_other() {
    let ((store, file, _other), is_done) = (two_files(), AtomicBool::new(false));
    let until_done = |work: &dyn Fn()| {
        while !is_done.load(Ordering::Relaxed) {
            work();
        }
    };
    let write_long = || {
        let long = store.long_change().unwrap();
        bump(&long.join(&file).unwrap(), 1, 1).unwrap();
        long.commit().unwrap();
    };
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| until_done(&|| _ = bump(&file, 0, 1).unwrap()));
            scope.spawn(|| until_done(&write_long));
        }
        let _stop = scopeguard::guard((), |()| is_done.store(true, Ordering::Relaxed));
        for _ in 0..5 {
            let before = [0, 1].map(|number| get(&file, number));
            wait_until("both go on", || get(&file, 0) > before[0] && get(&file, 1) > before[1]);
        }
    });
    assert_eq!(get(&file, 0) + get(&file, 1), file.tally(TOTAL));
}

#[test]
fn a_thread_that_would_wait_for_its_own_long_change_is_refused() {
    let calls: [Call; 2] =
        [|file| bump(file, 0, 1).map(drop), |file| file.store().long_change().map(drop)];
    // Each takes a second.
    thread::scope(|scope| {
        for call in calls {
            scope.spawn(move || {
                let (store, file, _other) = two_files();
                let long = store.long_change().unwrap();
                bump(&long.join(&file).unwrap(), 0, 5).unwrap();
                assert_fails!(call(&file), StoreError::WouldDeadlock { .. });
                long.commit().unwrap();
                assert_eq!(get(&file, 0), 5);
                call(&file).unwrap();
            });
        }
    });
}

#[test]
fn a_thread_that_holds_pages_neither_begins_nor_joins_nor_waits() {
    let (store, file, other) = two_files();
    let long = store.long_change().unwrap();
    long.join(&file).unwrap();
    let mut change = other.change();
    change.latch(&other, page(0)).unwrap();
    assert_fails!(store.long_change(), StoreError::WouldDeadlock { .. });
    assert_fails!(long.join(&other), StoreError::WouldDeadlock { .. });
    assert_fails!(bump(&file, 0, 1), StoreError::WouldDeadlock { .. });
    drop(change);
    long.commit().unwrap();
}

#[test]
fn closing_the_store_releases_those_who_wait() {
    let (store, file, _other) = two_files();
    let long = store.long_change().unwrap();
    long.join(&file).unwrap();
    thread::scope(|scope| {
        // The writer may get its commit in before the last checkpoint.
        let writer = scope.spawn(|| bump(&file, 0, 1));
        let next = scope.spawn(|| store.long_change());
        thread::sleep(A_WHILE);
        store.close().unwrap();
        assert!(matches!(writer.join().unwrap(), Ok(_) | Err(StoreError::Closed)));
        assert_fails!(next.join().unwrap(), StoreError::Closed);
    });
}

#[test]
fn a_join_lets_a_writer_through_that_an_earlier_one_waits_for() {
    let (store, file, other) = two_files();
    let mut change = file.change();
    change.latch(&file, page(0)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| store.long_change().unwrap().join(&file).unwrap());
        thread::sleep(A_WHILE);
        let later = scope.spawn(|| bump(&other, 0, 1).unwrap());
        wait_until("the later writer has committed", || later.is_finished());
        drop(change);
    });
}

//! Forked children. Only Linux lets the child of a process with threads do more than `exec`.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, RwLock};
use std::thread;
use std::time::Duration;

use hashidx::wal::{FileKind, Log, LogError, Logging, StoreError};
use hashidx::{DEFAULT_NAME, Durability, Error, HashIndex, IndexOptions};
use tempfile::tempdir;

use crate::ALONE;

/// Whether `work` gets through in a forked child.
fn succeeds_in_a_child(work: impl FnOnce()) -> bool {
    // SAFETY: the child runs only the code under test, which must cope, and then exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it only sets a timer, which ends a child that hangs.
        unsafe { libc::alarm(60) };
        let has_failed = catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: it skips the test harness, whose threads the child lacks.
        unsafe { libc::_exit(has_failed.into()) };
    }
    let mut status = 0;
    // SAFETY: `status` is valid to write.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    status == 0
}

#[test]
fn a_forked_child_gets_errors_and_harms_nothing() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let path = |name| dir.path().join(name);
    let mut handles =
        Some((HashIndex::open(path("index")).unwrap(), Log::open(path("log")).unwrap()));
    let write = |(index, log): &(HashIndex, Log), key: &[u8]| {
        index.insert(key, b"value").unwrap();
        log.append(key).unwrap();
    };
    write(handles.as_ref().unwrap(), b"before");

    assert!(succeeds_in_a_child(|| {
        let (index, log) = handles.take().unwrap();
        let outcomes = [
            index.insert(b"child", b"value").map(drop),
            index.get(b"before").map(drop),
            index.store().checkpoint().map_err(Error::from),
            index.close(),
        ];
        assert!(outcomes.iter().all(|it| matches!(it, Err(Error::Store(StoreError::Forked)))));
        assert!(matches!(log.append(b"child"), Err(LogError::Forked)));
        drop((index, log));
        HashIndex::open(path("own")).unwrap().insert(b"child", b"value").unwrap();
    }));

    assert!(matches!(HashIndex::open(path("index")), Err(Error::Store(StoreError::Locked { .. }))));
    write(&handles.take().unwrap(), b"after");
    assert_eq!(HashIndex::open(path("index")).unwrap().len().unwrap(), 2);
    assert_eq!(Log::open(path("log")).unwrap().end().get(), 2 * 8 + 11);
}

#[test]
fn a_child_that_is_forked_during_upkeep_does_not_wait_for_it() {
    let _alone = ALONE.lock();
    let (dir, is_done) = (tempdir().unwrap(), AtomicBool::new(false));
    let index = HashIndex::open(&dir).unwrap();
    index.reserve(200_000, 16).unwrap();
    let is_refused = || {
        // SAFETY: it only ends a child that hangs.
        unsafe { libc::alarm(10) };
        let outcomes = [index.reserve(1, 16), index.check().map(drop), index.close()];
        assert!(outcomes.iter().all(|it| matches!(it, Err(Error::Store(StoreError::Forked)))));
    };
    let has_begun = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| {
            has_begun.wait();
            while !is_done.load(Relaxed) {
                index.vacuum().unwrap();
            }
        });
        has_begun.wait();
        let all_are_refused = (0..10).all(|_| succeeds_in_a_child(is_refused));
        is_done.store(true, Relaxed);
        assert!(all_are_refused);
    });
}

#[test]
fn a_child_that_is_forked_beside_idle_threads_can_open_stores_of_its_own() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let open = |name: String| {
        let index = HashIndex::open(dir.path().join(name)).unwrap();
        index.insert(b"key", b"value").unwrap();
        index
    };
    for round in 0..20 {
        let _parent = open(format!("parent-{round}"));
        assert!(succeeds_in_a_child(|| drop(open(format!("child-{round}")))));
    }
}

/// Has threads fight over one page of a new index, and over its checkpoints.
fn contend_in(dir: &Path) {
    let index = HashIndex::open(dir).unwrap().with_durability(Durability::Buffered);
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                for _ in 0..5 {
                    index.put(b"key", b"value").unwrap();
                    index.get_with(b"key", |_| thread::sleep(Duration::from_micros(100))).unwrap();
                }
                index.store().checkpoint().unwrap();
            });
        }
    });
    index.close().unwrap();
}

#[test]
fn a_child_that_is_forked_beside_waiting_and_busy_threads_can_open_stores_of_its_own() {
    const FORKS: usize = 12;
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let [stuck, busy] = ["stuck", "busy"].map(|name| {
        HashIndex::open(dir.path().join(name)).unwrap().with_durability(Durability::Buffered)
    });
    stuck.put(b"key", b"value").unwrap();
    let (forking, is_done, latched) = (RwLock::new(()), AtomicBool::new(false), Barrier::new(2));
    let sleep = || drop(forking.read());
    let repeat = |work: &dyn Fn()| {
        while !is_done.load(Relaxed) {
            work();
        }
    };

    let children = thread::scope(|scope| {
        let forking = forking.write();
        scope.spawn(|| stuck.get_with(b"key", |_| (latched.wait(), sleep())).unwrap());
        latched.wait();
        for _ in 0..4 {
            // These wait for the latch, for their turn to checkpoint, and for frames.
            scope.spawn(|| stuck.put(b"key", b"again").unwrap());
            scope.spawn(|| repeat(&|| stuck.store().checkpoint().unwrap()));
            scope.spawn(|| {
                let mut change = stuck.store().change();
                change.reserve(stuck.store().change_pages_max()).unwrap();
                sleep();
            });
        }
        for _ in 0..2 {
            scope.spawn(|| repeat(&|| _ = busy.put(b"key", b"value").unwrap()));
        }
        scope.spawn(|| repeat(&|| busy.store().checkpoint().unwrap()));
        thread::sleep(Duration::from_millis(100));

        let succeeds = |round: &usize| {
            succeeds_in_a_child(|| {
                for index in [&stuck, &busy] {
                    let outcomes = [index.put(b"key", b"child").map(drop), index.close()];
                    assert!(matches!(outcomes, [Err(Error::Store(StoreError::Forked)), Err(_)]));
                }
                contend_in(&dir.path().join(round.to_string()));
            })
        };
        let children = (0..FORKS).take_while(succeeds).count();
        is_done.store(true, Relaxed);
        drop(forking);
        children
    });
    assert_eq!(children, FORKS);
}

#[test]
fn a_child_gets_errors_from_calls_whose_locks_its_parents_threads_held() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let index = HashIndex::open(&dir).unwrap().with_durability(Durability::Buffered);
    let store = index.store();
    let file = store.create_file("rows", FileKind::PLAIN, Logging::Logged).unwrap();
    let (latch, is_done) = (file.read(file.allocate(1).unwrap()).unwrap(), AtomicBool::new(false));
    let children = thread::scope(|scope| {
        // This holds the file's length while it waits for the latch.
        scope.spawn(|| file.truncate(0).unwrap());
        while file.page_count() > 0 {
            thread::yield_now();
        }
        // And this the control file, most of the time.
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                store.keep_log("standby", store.position()).unwrap();
                store.release_log("standby").unwrap();
            }
        });
        let calls = || {
            let outcomes = [file.allocate(1).map(drop), file.grow_to(9), file.truncate(0)];
            assert!(outcomes.iter().all(|it| matches!(it, Err(StoreError::Forked))));
            assert!(store.kept_log().is_empty() && store.files().is_empty());
            let opened = IndexOptions::new().open_in(store, DEFAULT_NAME);
            assert!(matches!(opened, Err(Error::Store(StoreError::Forked))));
        };
        let children = (0..8).take_while(|_| succeeds_in_a_child(calls)).count();
        is_done.store(true, Relaxed);
        drop(latch);
        children
    });
    assert_eq!(children, 8);
}

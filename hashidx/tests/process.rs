//! Real files beside what a whole process shares: the current directory, children, descriptors,
//! threads and memory. All settings are the defaults.
#![allow(unsafe_code)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, RwLock};
use std::time::Duration;
use std::{env, iter, thread};

use hashidx::wal::{FileKind, Log, LogError, Logging, StoreError};
use hashidx::{DEFAULT_NAME, Durability, Error, HashIndex, IndexOptions};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::tempdir;

/// Held by every test, since each disturbs the whole process.
static ALONE: Mutex<()> = Mutex::new(());

/// Logs about 2 KB for each of `rounds`.
fn overwrite(index: &HashIndex, rounds: u32) -> Result<(), Error> {
    let index = index.with_durability(Durability::Buffered);
    (0..rounds).try_for_each(|round| index.put(b"large", &[round as u8; 2000]).map(drop))
}

#[test]
fn an_index_opened_by_a_relative_path_ignores_the_current_directory() {
    let _alone = ALONE.lock();
    let (first, second, home) =
        (tempdir().unwrap(), tempdir().unwrap(), env::current_dir().unwrap());
    let [mine, other] = [(&first, b"mine"), (&second, b"else")].map(|(dir, owner)| {
        env::set_current_dir(dir).unwrap();
        let index = HashIndex::open("orders.idx").unwrap();
        index.insert(b"owner", owner).unwrap();
        index
    });
    overwrite(&mine, 10_000).unwrap();
    mine.store().backup("copy").unwrap();
    [mine, other].iter().for_each(|index| index.close().unwrap());
    env::set_current_dir(home).unwrap();

    let dirs = [
        (&first, "orders.idx", b"mine"),
        (&second, "copy", b"mine"),
        (&second, "orders.idx", b"else"),
    ];
    for (parent, name, owner) in dirs {
        let index = HashIndex::open(parent.path().join(name)).unwrap();
        assert_eq!(index.get(b"owner").unwrap().unwrap(), owner);
        assert_eq!(index.contains(b"large").unwrap(), owner == b"mine");
    }
}

#[test]
fn the_log_can_be_a_link_to_an_empty_directory() {
    let _alone = ALONE.lock();
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    symlink(elsewhere.path(), dir.path().join("log")).unwrap();
    HashIndex::open(dir.path()).unwrap().insert(b"key", b"value").unwrap();
    assert!(elsewhere.path().join("control.0").exists());
    assert!(HashIndex::open(dir.path()).unwrap().contains(b"key").unwrap());
}

#[test]
fn new_directories_and_copies_are_private() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let path = |name| dir.path().join(name);
    for name in ["open-backup", "open-salvage"] {
        fs::create_dir(path(name)).unwrap();
        fs::set_permissions(path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let index = HashIndex::open(path("new/index")).unwrap();
    for name in ["backup", "open-backup"] {
        index.store().backup(path(name)).unwrap();
    }
    index.close().unwrap();
    for name in ["salvage", "open-salvage"] {
        hashidx::salvage(path("new/index"), path(name)).unwrap();
    }
    for name in ["new", "new/index", "backup", "open-backup", "salvage", "open-salvage"] {
        assert_eq!(fs::metadata(path(name)).unwrap().mode() & 0o777, 0o700, "{name}");
    }
}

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
fn without_descriptors_only_the_write_that_needs_one_fails() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let index = HashIndex::open(dir.path()).unwrap();
    index.insert(b"key", b"value").unwrap();

    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..limit }).unwrap();
    let hoard: Vec<_> = iter::from_fn(|| fs::File::open(dir.path()).ok()).collect();
    let (written, read) = (overwrite(&index, 10_000), index.get(b"key"));
    drop(hoard);
    setrlimit(Resource::Nofile, limit).unwrap();

    assert!(matches!(written, Err(Error::Store(StoreError::Log(LogError::Io { .. })))));
    assert_eq!(read.unwrap().unwrap(), b"value");
    overwrite(&index, 100).unwrap();
    index.close().unwrap();
}

fn bytes_on_disk(path: &Path) -> u64 {
    let inner = fs::read_dir(path).into_iter().flatten();
    let inner: u64 = inner.map(|entry| bytes_on_disk(&entry.unwrap().path())).sum();
    inner + fs::metadata(path).map_or(0, |file| file.len().max(file.blocks() * 512))
}

#[cfg(target_os = "linux")]
#[test]
fn a_hundred_small_indexes_cost_little() {
    let _alone = ALONE.lock();
    let status = |field: &str| -> u64 {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let before = (status("Threads:"), status("VmRSS:"), descriptors());

    let dir = tempdir().unwrap();
    let open = |number: u32| {
        let path = dir.path().join(number.to_string());
        let index = HashIndex::open(&path).unwrap();
        index.insert(b"key", b"value").unwrap();
        assert!(bytes_on_disk(&path) < 1 << 20);
        index
    };
    let indexes = Vec::from_iter((0..100).map(open));
    let since = std::time::Instant::now();
    // Allows for the timer, and for tests that have begun to wait for their turn.
    while status("Threads:") > before.0 + 7 {
        assert!(since.elapsed().as_secs() < 60, "{} threads stay", status("Threads:"));
        thread::sleep(Duration::from_millis(10));
    }
    let kib = status("VmRSS:").saturating_sub(before.1);
    assert!(kib < 60 << 10, "{kib} KiB");
    assert!(descriptors() - before.2 <= 900);
    assert!(indexes.iter().all(|index| index.put(b"key", b"again").is_ok()));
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

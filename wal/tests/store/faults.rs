//! Failed I/O, full disks and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::{Durability, Logging, StoreError};

use crate::support::*;
use crate::workload::{Run, SharedOracle, State};

const STEPS: usize = 60;
const SEED: u64 = 3;

/// Runs the workload on a faulty disk for as long as the store takes work. Then heals the disk, and
/// checks recovery, with or without a power cut before it, and always with one after more work.
fn check_workload(disk: &SimDisk, cut_first: bool, case: &str) {
    let oracle = SharedOracle::new();
    if let Ok(mut run) = Run::create(options(disk), oracle.clone(), SEED) {
        for _ in 0..STEPS {
            if run.step().is_err() && !run.store.is_writable() {
                assert!(run.store.checkpoint().is_err(), "{case}: a stopped store went on");
                break;
            }
        }
        disk.heal();
        if run.store.is_writable() {
            assert!(State::of(&run.store).unwrap() == run.state, "{case}: a failure left a trace");
        }
        disk.kill();
    }
    disk.heal();
    let disk = if cut_first { reboot(disk, Survivors::random()) } else { disk.restart() };
    let reopen = |disk: &SimDisk| {
        let run = options(disk).open(DIR).and_then(|store| Run::resume(store, options(disk), 9));
        run.unwrap_or_else(|error| panic!("{case}: {error}"))
    };
    let mut run = reopen(&disk);
    assert!(oracle.now().allows_after_power_cut(&run.state), "{case}: a commit is lost");
    run.steps(5).unwrap();
    let found = reopen(&reboot(&disk, Survivors::random())).state;
    assert!(run.oracle().allows_after_power_cut(&found), "{case}: a later commit is lost");
}

/// A disk on which the workload has run without faults.
fn healthy_run() -> (SimDisk, Run) {
    let disk = SimDisk::new(0);
    let mut run = Run::new(options(&disk), SEED);
    run.steps(STEPS).unwrap();
    (disk, run)
}

#[test]
fn any_io_may_fail_once() {
    for at in 0..healthy_run().0.count(Ios::all()) {
        for (fault, cut_first) in [(Fault::Fail, true), (Fault::FailHalfway, false)] {
            let disk = SimDisk::new(at);
            disk.inject(Ios::all().nth(at), fault);
            check_workload(&disk, cut_first, &format!("I/O {at}"));
        }
    }
}

#[test]
fn the_disk_may_fail_for_good_at_any_io() {
    for at in 0..healthy_run().0.count(Ios::all()) {
        let disk = SimDisk::new(at);
        disk.inject(Ios::all().skip(at), Fault::Fail);
        check_workload(&disk, at % 2 == 0, &format!("I/O {at}"));
    }
}

#[test]
fn the_disk_may_fill_at_any_size() {
    let most = healthy_run().0.used_bytes() * 3 / 2;
    for capacity in (0..most).step_by(SimDisk::BLOCK_BYTES) {
        let disk = SimDisk::new(capacity);
        disk.set_capacity(capacity);
        check_workload(&disk, capacity % 8192 == 0, &format!("{capacity} bytes"));
    }
}

#[test]
fn short_reads_and_writes_change_nothing() {
    let disk = SimDisk::new(0);
    disk.inject(Ios::all(), Fault::Short);
    let mut run = Run::new(options(&disk), SEED);
    run.steps(STEPS).unwrap();
    run.store.close().unwrap();
    assert!(State::of(&options(&disk).open(DIR).unwrap()).unwrap() == run.state);
}

#[test]
fn a_failure_at_any_io_of_recovery_is_mended_by_a_retry() {
    let (disk, run) = healthy_run();
    run.store.wait(run.store.position(), Durability::Sync).unwrap();
    let crashed = reboot(&disk, Survivors::random());
    for at in 0.. {
        let disk = crashed.fork(at);
        let fault = disk.inject(Ios::all().nth(at), Fault::FailHalfway);
        let first_try = options(&disk).open(DIR);
        if fault.strikes() == 0 {
            assert!(first_try.is_ok() && at > 20);
            break;
        }
        let store = first_try.or_else(|_| options(&disk).open(DIR)).unwrap();
        assert!(State::of(&store).unwrap() == run.state.logged(), "I/O {at}");
    }
}

#[test]
fn a_failed_read_in_recovery_cuts_only_what_the_log_rebuilds() {
    let (disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 1), (1, 1)]).unwrap();
    store.checkpoint().unwrap();
    file.grow_to(12).unwrap();
    let newer = store.create_file("newer", KIND, Logging::Logged).unwrap();
    newer.grow_to(1).unwrap();
    add(&store, &newer, &[(0, 1)]).unwrap();
    (2..12).chain(2..12).for_each(|number| _ = add(&store, &file, &[(number, 1)]).unwrap());
    store.pool().flush().unwrap();
    let (state, crashed) = (State::of(&store).unwrap(), disk.restart());
    let checkpointed =
        |disk: &SimDisk| disk.contents(data_path(&file)).unwrap()[..2 * 8192].to_vec();

    for at in 0.. {
        let disk = crashed.fork(at);
        let fault = disk.inject(Ios::of(IoKind::Read).nth(at), Fault::Fail);
        let opened = options(&disk).open(DIR);
        if fault.strikes() == 0 {
            assert!(opened.is_ok() && at > 20);
            break;
        } else if let Ok(store) = opened {
            // The read was of pages that the log makes afresh.
            assert!(State::of(&store).unwrap() == state, "read {at}");
            continue;
        }
        assert!(snapshot(&disk, ".seg") == snapshot(&crashed, ".seg"), "read {at}");
        assert!(checkpointed(&disk) == checkpointed(&crashed), "read {at}");
        let (store, _) = open(&reboot(&disk, Survivors::random()));
        assert!(State::of(&store).unwrap() == state, "read {at}");
    }
}

#[test]
fn a_full_disk_refuses_growth_and_leaves_the_store_usable() {
    let (disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 1)]).unwrap();
    disk.set_capacity(disk.used_bytes());
    assert_fails!(file.allocate(100), StoreError::Pool(pagecache::Error::Io { .. }));
    assert_eq!(file.page_count(), 2);
    add(&store, &file, &[(1, 2)]).unwrap();
    store.checkpoint().unwrap();
    add(&store, &file, &[(1, 2)]).unwrap();

    let (_store, file) = open(&disk.restart());
    assert_eq!([get(&file, 0), get(&file, 1)], [1, 4]);
}

#[test]
fn recovery_does_not_need_the_space_of_removed_files() {
    let (disk, store, file) = new_store(100);
    store.checkpoint().unwrap();
    store.remove_file(&file).unwrap();
    let passing = store.create_file("passing", KIND, Logging::Logged).unwrap();
    passing.grow_to(100).unwrap();
    store.remove_file(&passing).unwrap();
    let file = store.create_file("main", KIND, Logging::Logged).unwrap();
    file.grow_to(100).unwrap();
    add(&store, &file, &[(99, 1)]).unwrap();
    disk.set_capacity(disk.used_bytes());
    assert_eq!(get(&open(&disk.restart()).1, 99), 1);
}

#[test]
fn a_failed_data_sync_is_never_retried() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 5)]).unwrap();
    disk.inject(Ios::of(IoKind::Sync).path_contains(".pages").nth(0), Fault::Fail);
    assert_fails!(store.checkpoint(), StoreError::Pool(_));
    assert_fails!(store.checkpoint(), StoreError::Poisoned { .. });
    assert_fails!(add(&store, &file, &[(0, 1)]), StoreError::Poisoned { .. });
    assert_fails!(store.close(), StoreError::Poisoned { .. });

    // The cache still shows what the disk never got.
    open(&disk).0.close().unwrap();
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 5);
}

#[test]
fn a_half_applied_change_is_never_seen_or_written() {
    // Page 1 needs an image, and page 0 does not.
    for (op, number) in [(Stir::PANIC, 0), (Stir::PANIC, 1), (Stir::BAD, 0), (Stir::BAD, 1)] {
        let (disk, store, file) = new_store(2);
        add(&store, &file, &[(0, 5)]).unwrap();
        let before = State::of(&store).unwrap();
        match catch_unwind(AssertUnwindSafe(|| stir(&store, &file, number, op))) {
            Ok(outcome) => assert_fails!(outcome, StoreError::BadOp { .. }),
            Err(_) => assert_eq!(op, Stir::PANIC),
        }
        assert_fails!(file.read(page(0)), StoreError::Poisoned { .. });
        drop((store, file));

        assert!(State::of(&open(&disk).0).unwrap() == before);
    }
}

#[test]
fn a_store_dropped_in_a_panic_is_not_marked_clean() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 5)]).unwrap();
    let panics = move || {
        let _owned = (store, file);
        panic!("the caller gives up");
    };
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    let (store, file) = open(&disk);
    assert!(store.stats().records_replayed > 0);
    assert_eq!(get(&file, 0), 5);
}

#[test]
fn a_panic_before_the_commit_discards_the_change_and_harms_nothing() {
    let (_disk, store, file) = new_store(1);
    let panics = || {
        let mut change = store.change();
        let held = change.latch(&file, page(0)).unwrap();
        change.stage(held, &[b"staged"]);
        panic!("the caller gives up");
    };
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert!(file.read(page(0)).unwrap().iter().all(|&byte| byte == 0));
    add(&store, &file, &[(0, 1)]).unwrap();
}

//! I/O that fails, falls short or finds the disk full.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::reference::Arm;
use wal::{Durability, LogError};

use crate::crashes::workload;
use crate::model::{Crash, Driver};
use crate::support::*;

/// Runs the workload until `spoil` makes it fail, and says whether it did.
fn survive(arm: Option<Arm>, seed: u64, spoil: impl Fn(&SimDisk)) -> bool {
    [Crash::Kill, Crash::PowerCut].map(|crash| {
        let disk = SimDisk::new(seed);
        spoil(&disk);
        let mut driver = Driver::new(arm, &disk);
        let outcome = driver.run(&workload());
        disk.heal();
        if let Some(log) = driver.log.as_ref().filter(|log| log.is_poisoned()) {
            let changes = disk.count(Ios::changes());
            assert_fails!(log.append(b"late"), LogError::Poisoned { cause: Some(_), .. });
            assert_fails!(log.close(), LogError::Poisoned { .. });
            assert_eq!(disk.count(Ios::changes()), changes, "a poisoned log did I/O");
        }
        driver.crash(crash).unwrap_or_else(|error| panic!("{seed}, {outcome:?}: {error}"));
        driver.crash(Crash::PowerCut).unwrap_or_else(|error| panic!("{seed}, again: {error}"));
        outcome.is_err()
    }) == [true; 2]
}

fn every_io_may_fail_once_or_for_good(arm: Option<Arm>) {
    let disk = SimDisk::new(0);
    let kinds = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&kinds);
    disk.before(Ios::all(), move |io, _| seen.lock().unwrap().push(io.kind()));
    let mut driver = Driver::new(arm, &disk);
    driver.run(&workload()).unwrap();
    let kinds = kinds.lock().unwrap().clone();
    for (n, kind) in (0..).zip(kinds) {
        let once = |disk: &SimDisk| _ = disk.inject(Ios::all().nth(n), Fault::FailHalfway);
        let for_good = |disk: &SimDisk| _ = disk.inject(Ios::all().skip(n), Fault::Fail);
        let is_reported = survive(arm, n, once) & survive(arm, n, for_good);
        // Securing space ahead and giving it back are worth a try, but no error.
        let must_be = matches!(kind, IoKind::Write | IoKind::Sync | IoKind::SyncDir);
        assert!(is_reported || !must_be, "failure {n} was swallowed");
    }
}

fn the_disk_may_fill_at_any_size(arm: Option<Arm>) {
    let fails_with = |&blocks: &u64| survive(arm, blocks, |disk| disk.set_capacity(blocks * 4096));
    let failures = (0..20).take_while(fails_with).count();
    assert!((4..20).contains(&failures), "{failures}");
}

on_every_arm!(every_io_may_fail_once_or_for_good, the_disk_may_fill_at_any_size);

#[test]
fn short_reads_and_writes_are_continued() {
    let disk = SimDisk::new(0);
    let short = disk.inject(Ios::all(), Fault::Short);
    let mut driver = Driver::new(None, &disk);
    driver.run(&workload()).unwrap();
    driver.crash(Crash::PowerCut).unwrap();
    assert!(short.strikes() > 0);
}

#[test]
fn no_commit_is_acknowledged_behind_a_failed_one() {
    for (kind, len) in [(IoKind::Write, 120), (IoKind::Sync, 120), (IoKind::Sync, 1500)] {
        let (disk, log) = new_log();
        log.append(b"a").unwrap();
        disk.inject(Ios::of(kind).nth(0), Fault::FailHalfway);
        assert_fails!(log.append(&record(1, len)), LogError::Io { .. });
        let refusal = log.append(b"c").unwrap_err().to_string();
        assert!(refusal.contains("poisoned") && refusal.contains(".seg"), "{refusal}");
        assert_fails!(log.wait(log.end(), Durability::Sync), LogError::Poisoned { .. });
        drop(log);

        // A failed sync may still have stored its record; a half-written one is gone.
        let kept = contents(&open(&after_power_cut(&disk)));
        assert!(kept == [b"a"] || kind == IoKind::Sync && kept == [b"a".into(), record(1, len)]);
    }
}

#[test]
fn what_a_failed_sync_left_only_in_the_cache_is_made_durable_on_open() {
    for seed in 0..20 {
        let disk = SimDisk::new(seed);
        let log = open(&disk);
        disk.inject(Ios::of(IoKind::Sync).nth(0), Fault::Fail);
        log.append_group(&records(0..12)).unwrap_err();
        drop(log);

        let log = open(&disk);
        assert_eq!(contents(&log), records(0..12));
        assert_eq!(contents(&open(&after_power_cut(&disk))), records(0..12));
    }
}

#[test]
fn a_failed_read_fails_the_open_and_loses_nothing() {
    let (disk, log) = new_log();
    append_all(&log.with_durability(Durability::Written), &records(0..40));
    let reads = {
        let disk = disk.fork(0);
        let _log = open(&disk);
        disk.count(Ios::of(IoKind::Read))
    };
    for n in 0..reads {
        let disk = disk.fork(n);
        disk.inject(Ios::of(IoKind::Read).nth(n), Fault::Fail);
        assert_fails!(options(&disk).open(DIR), LogError::Io { action: "read", .. });
        assert_eq!(contents(&open(&disk)), records(0..40));
    }
}

#[test]
fn a_panic_in_the_file_system_poisons_the_log() {
    for kind in [IoKind::Write, IoKind::Sync] {
        let (disk, log) = new_log();
        log.append(b"a").unwrap();
        disk.before(Ios::of(kind).nth(0), |_, _| std::panic::resume_unwind(Box::new(())));
        catch_unwind(AssertUnwindSafe(|| log.append(b"b"))).unwrap_err();
        assert_fails!(log.append(b"c"), LogError::Poisoned { cause: None, .. });
    }
}

#[test]
fn a_handle_dropped_in_a_panic_leaves_no_clean_mark() {
    let (disk, log) = new_log();
    log.append(b"a").unwrap();
    let unwinding = AssertUnwindSafe(move || {
        let _log = log;
        std::panic::resume_unwind(Box::new(()))
    });
    catch_unwind(unwinding).unwrap_err();

    let log = open(&disk);
    assert!(!log.was_closed_cleanly());
    assert_eq!(contents(&log), [b"a"]);
    drop(log);
    assert!(open(&disk).was_closed_cleanly());
}

#[test]
fn a_control_copy_whose_sync_failed_is_not_relied_on() {
    // With this many epochs a copy has several sectors, and can tear.
    let (disk, log) = new_log();
    for count in 1..70 {
        log.append_group(&records(0..2)).unwrap();
        log.cut_back(start_of(count)).unwrap();
    }
    drop(log);
    for seed in 0..32 {
        let disk = disk.fork(seed);
        let log = open(&disk);
        disk.inject(Ios::of(IoKind::Sync).path_contains("control").nth(seed % 2), Fault::Fail);
        log.trim_front(start_of(3)).unwrap_err();
        drop(log);
        for n in 0.. {
            let disk = disk.fork(seed + n);
            disk.inject(Ios::of(IoKind::Sync).nth(n), Fault::PowerCut(Survivors::random()));
            let opened = options(&disk).open(DIR);
            assert_eq!(open(&disk.restart()).end(), start_of(69));
            if opened.is_ok() {
                assert!(n >= 2, "an open syncs both copies");
                break;
            }
        }
    }
}

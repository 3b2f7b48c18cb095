//! Backups beside writers, crashes and damage.

use std::sync::{Arc, Mutex};
use std::thread;

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::{Logging, StoreError};

use crate::support::*;
use crate::workload::{Run, State, moments};

const DEST: &str = "/backups/monday";

fn restore(disk: &SimDisk) -> Result<State, StoreError> {
    State::of(&options(disk).create(false).open(DEST)?)
}

fn used_store(disk: &SimDisk, seed: u64) -> Run {
    let mut run = Run::new(options(disk), seed);
    run.steps(50).unwrap();
    run
}

#[test]
fn a_backup_is_exact_although_files_change_between_all_its_ios() {
    for seed in 0..40 {
        let disk = SimDisk::new(seed);
        let run = used_store(&disk, seed);
        let store = run.store.clone();
        let states = vec![(store.position(), run.state.logged())];
        let shared = Arc::new(Mutex::new((run, states)));
        let writer = Arc::clone(&shared);
        disk.before(Ios::all().path_contains(DEST), move |_, _| {
            let (run, states) = &mut *writer.lock().unwrap();
            for _ in 0..3 {
                run.step_while_open().unwrap();
                states.push((run.store.position(), run.state.logged()));
            }
        });
        let end = store.backup(DEST).unwrap();
        disk.heal();
        let restored = restore(&reboot(&disk, Survivors::none())).unwrap();
        let states = &shared.lock().unwrap().1;
        assert!(restored == states.iter().find(|state| state.0 == end).unwrap().1, "seed {seed}");
    }
}

#[test]
fn an_interrupted_backup_is_never_taken_for_a_whole_one() {
    let disk = SimDisk::new(0);
    let run = used_store(&disk, 0);
    for (disk, ()) in moments(&disk, || (), || _ = run.store.backup(DEST).unwrap()) {
        match restore(&reboot(&disk, Survivors::random())) {
            Ok(state) => assert!(state == run.state.logged()),
            Err(StoreError::UnfinishedBackup { .. } | StoreError::NotAStore { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn a_backup_needs_each_kind_of_its_syncs() {
    let (files, dirs) = (Ios::of(IoKind::Sync), Ios::of(IoKind::SyncDir));
    let kinds = [".pages", "monday/control", "/log/"].map(|text| files.clone().path_contains(text));
    for ios in kinds.into_iter().chain([dirs.path_lacks("log")]) {
        let (disk, store, file) = new_store(2);
        add(&store, &file, &[(0, 1)]).unwrap();
        store.checkpoint().unwrap();
        add(&store, &file, &[(1, 1)]).unwrap();
        let state = State::of(&store).unwrap();
        disk.inject(ios, Fault::SkipSync);
        store.backup(DEST).unwrap();
        assert!(!restore(&reboot(&disk, Survivors::none())).is_ok_and(|found| found == state));
    }
}

#[test]
fn a_failing_destination_does_not_harm_the_store() {
    for at in 0.. {
        let (disk, store, file) = new_store(2);
        store.checkpoint().unwrap();
        let fault = disk.inject(Ios::changes().path_contains(DEST).nth(at), Fault::Fail);
        let outcome = store.backup(DEST);
        assert_eq!(outcome.is_err(), fault.strikes() > 0);
        add(&store, &file, &[(0, 1)]).unwrap();
        store.checkpoint().unwrap();
        assert_eq!(store.records().unwrap().count(), 0, "the log is no longer held back");
        if outcome.is_ok() {
            break;
        }
    }
}

#[test]
fn a_backup_refuses_a_damaged_page_unless_the_log_rebuilds_it() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.checkpoint().unwrap();
    disk.flip_byte(data_path(&file), 100).unwrap();
    assert_fails!(store.backup("/spoilt"), StoreError::PageDamaged { .. });
    assert_fails!(options(&disk).open("/spoilt"), StoreError::UnfinishedBackup { .. });

    add(&store, &file, &[(0, 1)]).unwrap();
    store.backup(DEST).unwrap();
    assert!(restore(&disk).unwrap() == State::of(&store).unwrap());
}

#[test]
fn a_backup_never_overwrites_anything() {
    let (_disk, store, _file) = new_store(1);
    store.backup(DEST).unwrap();
    for dest in [DEST, DIR, "/backups"] {
        assert_fails!(store.backup(dest), StoreError::NotEmpty { .. });
    }
}

#[test]
fn a_read_only_store_can_be_backed_up() {
    let disk = SimDisk::new(0);
    let run = used_store(&disk, 1);
    run.store.close().unwrap();
    options(&disk).read_only(true).open(DIR).unwrap().backup(DEST).unwrap();
    assert!(restore(&disk).unwrap() == run.state.logged());
}

#[test]
fn a_backup_keeps_its_log_when_another_ends() {
    for has_checkpointed in [false, true] {
        let (disk, store, file) = new_store(1);
        store.checkpoint().unwrap();
        add(&store, &file, &[(0, 1)]).unwrap();
        let pause = disk.pause(Ios::of(IoKind::Sync).path_contains("monday/1.pages"));
        thread::scope(|scope| {
            scope.spawn(|| store.backup(DEST).unwrap());
            pause.wait();
            if has_checkpointed {
                store.checkpoint().unwrap();
            }
            store.backup("/backups/tuesday").unwrap();
            add(&store, &file, &[(0, 1)]).unwrap();
            store.checkpoint().unwrap();
            pause.resume();
        });
        assert!(restore(&disk).unwrap() == State::of(&store).unwrap());
        assert_eq!(store.records().unwrap().count(), 0, "the log is no longer held back");
    }
}

#[test]
fn a_damaged_page_stops_a_backup_unless_the_log_cuts_that_very_page_off() {
    // Which file is cut, and to what length, while the backup runs.
    for (name, kept, is_cut_off) in [("main", 1, true), ("main", 2, false), ("other", 0, false)] {
        let (disk, store, file) = new_store(3);
        store.create_file("other", KIND, Logging::Logged).unwrap().grow_to(3).unwrap();
        add(&store, &file, &[(1, 1)]).unwrap();
        store.checkpoint().unwrap();
        disk.flip_byte(data_path(&file), 8192 + 100).unwrap();
        let cut = store.file(name).unwrap();
        let is_copied = Ios::of(IoKind::Write).path_contains("monday/1.pages").nth(0);
        disk.before(is_copied, move |_, _| cut.truncate(kept).unwrap());
        match store.backup(DEST) {
            Ok(_) => assert!(is_cut_off && restore(&disk).unwrap() == State::of(&store).unwrap()),
            Err(error) => assert!(!is_cut_off && matches!(error, StoreError::PageDamaged { .. })),
        }
        disk.heal();
    }
}

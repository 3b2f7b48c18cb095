//! A crash at every I/O of a workload, and again at every I/O of the recovery.

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors, Unsynced};

use crate::support::*;
use crate::workload::{Oracle, Run, SharedOracle, State, moments};

/// The disk before each change that a workload makes to it, from the store's creation on.
fn workload_moments(disk: &SimDisk, seed: u64, steps: usize) -> Vec<(SimDisk, Oracle)> {
    let oracle = SharedOracle::new();
    let (noted, mut run) = (oracle.clone(), None);
    let work = || {
        let options = options(disk).checkpoint_bytes(8000);
        run.insert(Run::create(options, oracle, seed).unwrap()).steps(steps).unwrap();
    };
    moments(disk, move || noted.now(), work)
}

/// What recovery finds. The disk then dies, so that dropping the store does not close it.
fn recover(disk: &SimDisk) -> Result<State, String> {
    let store = options(disk).open(DIR).map_err(|error| error.to_string())?;
    let state = State::of(&store).map_err(|error| error.to_string());
    disk.kill();
    state
}

fn check_power_cut(disk: &SimDisk, oracle: &Oracle, survivors: Survivors) -> Result<(), String> {
    let found = recover(&reboot(disk, survivors))?;
    if oracle.allows_after_power_cut(&found) { Ok(()) } else { Err("a commit is lost".into()) }
}

fn every_power_cut(disk: &SimDisk, seed: u64) -> Result<(), String> {
    let spares_only_the_log = Survivors::chosen(|change| {
        let (Unsynced::Sector { path, .. } | Unsynced::Length(path) | Unsynced::Name(path)) =
            change
        else {
            return false;
        };
        path.starts_with(format!("{DIR}/log"))
    });
    for (at, (disk, oracle)) in workload_moments(disk, seed, 120).into_iter().enumerate() {
        for survivors in [Survivors::random(), Survivors::none(), spares_only_the_log.clone()] {
            check_power_cut(&disk.fork(seed + at as u64), &oracle, survivors)
                .map_err(|why| format!("seed {seed}, I/O {at}: {why}"))?;
        }
    }
    Ok(())
}

#[test]
fn a_power_cut_at_any_io_leaves_a_prefix_with_every_synced_commit() {
    for seed in 0..4 {
        every_power_cut(&SimDisk::new(seed), seed).unwrap();
    }
}

#[test]
fn what_survives_a_kill_at_any_io_then_survives_a_power_cut() {
    for (at, (disk, oracle)) in workload_moments(&SimDisk::new(5), 5, 150).into_iter().enumerate() {
        let found = recover(&disk).unwrap();
        assert!(oracle.allows_after_kill(&found), "I/O {at}");
        let again = recover(&reboot(&disk, Survivors::random())).unwrap();
        assert!(again == found.logged(), "I/O {at}");
    }
}

#[test]
fn a_second_power_cut_at_any_io_of_recovery_loses_nothing_more() {
    for (at, (disk, oracle)) in workload_moments(&SimDisk::new(6), 6, 60).into_iter().enumerate() {
        let disk = if at % 3 == 0 { disk } else { reboot(&disk, Survivors::random()) };
        for (disk, ()) in moments(&disk, || (), || _ = recover(&disk).unwrap()) {
            check_power_cut(&disk, &oracle, Survivors::random())
                .unwrap_or_else(|why| panic!("I/O {at}: {why}"));
        }
    }
}

#[test]
fn skipping_any_one_kind_of_sync_is_caught() {
    let (files, dirs) = (Ios::of(IoKind::Sync), Ios::of(IoKind::SyncDir));
    let kinds = [
        ("data files", files.clone().path_contains(".pages")),
        ("the control file", files.clone().path_contains("db/control")),
        ("log segments", files.clone().path_contains("db/log/").path_lacks("control")),
        ("the log's control file", files.path_contains("db/log/control")),
        ("the log's directory", dirs.clone().path_contains("db/log")),
        ("the store's directory", dirs.clone().path_contains("db").path_lacks("log")),
        ("the parent directory", dirs.clone().path_contains("home").path_lacks("db")),
        ("the directory above that", dirs.path_lacks("home")),
    ];
    for (kind, ios) in kinds {
        let disk = SimDisk::new(0);
        let skipped = disk.inject(ios, Fault::SkipSync);
        let outcome = every_power_cut(&disk, 0);
        assert!(skipped.strikes() > 0, "the workload never syncs {kind}");
        assert!(outcome.is_err(), "nothing needs the syncs of {kind}");
    }
}

#[test]
fn recovery_builds_on_no_control_file_that_a_kill_left_unsynced() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.checkpoint().unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();
    for (at, (killed, ())) in moments(&disk, || (), || store.close().unwrap()).iter().enumerate() {
        for (disk, ()) in moments(killed, || (), || _ = recover(killed).unwrap()) {
            assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 2, "I/O {at}");
        }
    }
}

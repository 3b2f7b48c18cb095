//! A crash at every I/O of a workload, and another at every I/O of the recovery from it.

use std::sync::{Arc, Mutex};

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::Durability::{Buffered, Sync, Written};
use wal::reference::Arm;

use crate::model::{Crash, Driver, Op, Promise};
use crate::support::{DIR, options_on};

/// Creates a log, wraps the ring and the mirror, bypasses it, rolls and recycles segments, cuts and reopens.
pub fn workload() -> Vec<Op> {
    vec![
        Op::Append(vec![120], Sync),
        Op::Append(vec![0], Written),
        Op::Append(vec![120, 120, 120], Buffered),
        Op::Append(vec![400], Buffered),
        Op::Append(vec![120], Sync),
        Op::Append(vec![3000], Written),
        Op::Append(vec![300, 700, 120, 120], Written),
        Op::Append(vec![120], Sync),
        Op::Trim(8),
        Op::Append(vec![120], Buffered),
        Op::Cut(3),
        Op::Append(vec![120], Written),
        Op::Append(vec![1500], Sync),
        Op::Reopen,
        Op::Append(vec![120, 120], Written),
        Op::Append(vec![60], Written),
        Op::Append(vec![30, 30], Buffered),
        Op::Append(vec![60], Written),
        Op::Append(vec![2500], Buffered),
        Op::Trim(usize::MAX),
        Op::Append(vec![120], Sync),
    ]
}

/// Syncs to skip, to show that the checks would notice.
#[derive(Clone, Default)]
struct Sabotage {
    in_workload: Option<Ios>,
    in_recovery: Option<Ios>,
}

/// Collects `note()` and a copy of the disk before each change from now on.
fn fork_at_changes<T: Send + 'static>(
    disk: &SimDisk,
    note: impl Fn() -> T + Send + std::marker::Sync + 'static,
) -> impl FnOnce() -> Vec<(SimDisk, T)> {
    let forks = Arc::new(Mutex::new(Vec::new()));
    let (collected, disk_at_end) = (forks.clone(), disk.clone());
    disk.before(Ios::changes(), move |_, disk| forks.lock().unwrap().push((disk.fork(0), note())));
    move || {
        disk_at_end.heal();
        std::mem::take(&mut collected.lock().unwrap())
    }
}

fn crashed(disk: &SimDisk, seed: u64, survivors: Survivors) -> SimDisk {
    let disk = disk.fork(seed);
    disk.cut_power(survivors);
    disk.restart()
}

struct Sweep {
    arm: Option<Arm>,
    sabotage: Sabotage,
}

impl Sweep {
    /// Runs `prelude`, then `ops`, and returns the number of places where it crashed the latter.
    fn run(&self, prelude: &[Op], ops: &[Op]) -> Result<usize, String> {
        let disk = SimDisk::new(0);
        self.sabotage
            .in_workload
            .iter()
            .for_each(|ios| _ = disk.inject(ios.clone(), Fault::SkipSync));
        let mut driver = Driver::new(self.arm, &disk);
        driver.run(prelude).unwrap();
        let forks = fork_at_changes(&disk, driver.promises());
        driver.run(ops).unwrap();
        let mut forks = forks();
        forks.push((disk.fork(0), driver.promises()()));

        for (seed, (disk, promise)) in (0..).step_by(4).zip(&forks) {
            let context = |error| format!("crash at I/O {}: {error}", seed / 4);
            self.recover(disk.fork(seed), promise, Crash::Kill).map_err(context)?;
            let cuts = [Survivors::none(), Survivors::random(), Survivors::random()];
            for (seed, survivors) in (seed + 1..).zip(cuts) {
                let disk = crashed(disk, seed, survivors);
                self.recover(disk, promise, Crash::PowerCut).map_err(context)?;
            }
        }
        Ok(forks.len())
    }

    fn recover(&self, disk: SimDisk, promise: &Promise, crash: Crash) -> Result<(), String> {
        self.sabotage
            .in_recovery
            .iter()
            .for_each(|ios| _ = disk.inject(ios.clone(), Fault::SkipSync));
        let forks = fork_at_changes(&disk, || ());
        let log = options_on(self.arm, &disk).open(DIR).map_err(|error| error.to_string())?;
        let adopted = promise.check(&log, crash)?;
        for (seed, (disk, ())) in (log.end().get()..).zip(forks()) {
            self.check(&crashed(&disk, seed, Survivors::random()), promise)?;
        }
        // Whatever recovery has shown is durable.
        self.check(&crashed(&disk, 0, Survivors::none()), &adopted)
    }

    fn check(&self, disk: &SimDisk, promise: &Promise) -> Result<(), String> {
        let log = options_on(self.arm, disk).open(DIR).map_err(|error| error.to_string())?;
        log.poison();
        promise.check(&log, Crash::PowerCut).map(drop)
    }
}

fn a_crash_at_any_io_and_another_in_recovery_lose_nothing_promised(arm: Option<Arm>) {
    let crashes = Sweep { arm, sabotage: Sabotage::default() }.run(&[], &workload()).unwrap();
    assert!(crashes > 100, "only {crashes} crashes");
}

on_every_arm!(a_crash_at_any_io_and_another_in_recovery_lose_nothing_promised);

#[test]
fn a_control_file_of_several_sectors_survives_being_torn() {
    let epoch = [Op::Append(vec![1, 1], Sync), Op::Cut(1)];
    let prelude: Vec<Op> = epoch.iter().cycle().take(2 * 70).cloned().collect();
    let ops = [&epoch[..], &[Op::Trim(3), Op::Reopen], &epoch].concat();
    Sweep { arm: None, sabotage: Sabotage::default() }.run(&prelude, &ops).unwrap();
}

#[test]
fn skipping_any_one_kind_of_sync_is_noticed() {
    let segments = Ios::of(IoKind::Sync).path_contains(".seg");
    let control = Ios::of(IoKind::Sync).path_contains("control");
    let directory = Ios::of(IoKind::SyncDir).path_contains(DIR);
    let parent = Ios::of(IoKind::SyncDir).path_lacks(DIR);
    let in_workload = |ios: &Ios| Sabotage { in_workload: Some(ios.clone()), in_recovery: None };
    let in_recovery = |ios: &Ios| Sabotage { in_recovery: Some(ios.clone()), in_workload: None };
    let kinds = [
        ("segments", in_workload(&segments)),
        ("the control file", in_workload(&control)),
        ("the directory", in_workload(&directory)),
        ("the directory after a roll", in_workload(&directory.clone().skip(3))),
        ("the directory's parent", in_workload(&parent)),
        ("adopted segments", in_recovery(&segments)),
        ("adopted names", in_recovery(&directory)),
        ("the control file in recovery", in_recovery(&control)),
    ];
    for (kind, sabotage) in kinds {
        let outcome = Sweep { arm: None, sabotage }.run(&[], &workload());
        assert!(outcome.is_err(), "nothing needs the sync of {kind}");
    }
}

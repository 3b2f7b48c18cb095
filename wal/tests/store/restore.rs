//! Restoring a backup to a point in the log.

use pagecache::fs::{SimDisk, Survivors};
use wal::{Lsn, StoreError};

use crate::contents::Contents;
use crate::long_workload::{LongRun, OUTCOMES, Outcome, spilling};
use crate::standby::stream_bytes;
use crate::support::*;
use crate::workload::{Run, State};

const COPY: &str = "/copy";

/// A workload, the backup from before it, and its log.
struct Archive {
    run: LongRun,
    disk: SimDisk,
    start: Lsn,
    log: Vec<u8>,
    /// Where the records of `log` end.
    ends: Vec<Lsn>,
}

impl Archive {
    fn new(outcome: Outcome) -> Self {
        let disk = SimDisk::new(0);
        let mut run = LongRun::new(&disk, 6);
        run.store.keep_log("restore", run.store.position()).unwrap();
        let (start, disk) = (run.store.backup(COPY).unwrap(), disk.fork(0));
        run.play(outcome);
        let ends = run.store.records().unwrap().map(|record| record.unwrap().end);
        let ends = ends.filter(|&end| end > start).collect();
        Self { log: stream_bytes(&run.store, start), run, disk, start, ends }
    }

    fn state_at(&self, position: Lsn) -> Vec<Contents> {
        self.run.history.lock().unwrap().at(position).clone()
    }

    /// Each end of a record, and a place inside each.
    fn positions(&self) -> impl Iterator<Item = Lsn> {
        let around = self.ends.iter().flat_map(|&end| [Lsn::new(end.get() - 1), end]);
        [self.start].into_iter().chain(around)
    }
}

#[test]
fn a_restore_to_any_position_durably_gives_the_last_commit_up_to_there() {
    for outcome in OUTCOMES {
        let archive = Archive::new(outcome);
        for position in archive.positions() {
            let (disk, expected) = (archive.disk.fork(0), archive.state_at(position));
            let store = spilling(&disk).restore(COPY, &archive.log[..], position).unwrap();
            assert!(store.is_writable());
            assert_eq!(Contents::of_all(&store), expected, "{outcome:?} at {position}");
            let store = spilling(&reboot(&disk, Survivors::none())).open(COPY).unwrap();
            assert_eq!(Contents::of_all(&store), expected, "{outcome:?} at {position}");
        }
    }
}

#[test]
fn a_standby_can_be_stepped_through_every_position() {
    for outcome in OUTCOMES {
        let archive = Archive::new(outcome);
        let standby = spilling(&archive.disk).open_standby(COPY).unwrap();
        let mut snapshots = Vec::new();
        for position in archive.positions() {
            let reached = standby.apply_until(&archive.log[..], position).unwrap();
            let last_end = archive.ends.iter().rfind(|&&end| end <= position);
            assert_eq!(reached, *last_end.unwrap_or(&archive.start));
            assert_eq!(Contents::of_all(standby.store()), archive.state_at(position));
            snapshots.push((position, standby.store().snapshot()));
        }
        for (position, snapshot) in snapshots {
            let seen = Vec::from_iter(snapshot.files().iter().map(Contents::of));
            assert_eq!(seen, archive.state_at(position), "{outcome:?} at {position}");
        }
    }
}

#[test]
fn a_restore_undoes_later_creations_truncations_and_removals() {
    let disk = SimDisk::new(0);
    let mut run = Run::new(options(&disk), 3);
    run.steps(10).unwrap();
    run.store.keep_log("restore", run.store.position()).unwrap();
    let (start, its_disk) = (run.store.backup(COPY).unwrap(), disk.fork(0));
    let step = |_| run.step().map(|()| (run.store.position(), run.state.logged())).unwrap();
    let states = Vec::from_iter((0..80).map(step));
    let log = stream_bytes(&run.store, start);
    for (position, state) in states {
        let store = options(&its_disk.fork(0)).restore(COPY, &log[..], position).unwrap();
        assert!(State::of(&store).unwrap() == state, "at {position}");
    }
}

#[test]
fn a_position_before_the_backup_is_refused_and_a_later_one_still_works() {
    let archive @ Archive { start, .. } = Archive::new(Outcome::Commit);
    let restore = |position| spilling(&archive.disk).restore(COPY, &archive.log[..], position);
    let early = Lsn::new(start.get() - 1);
    assert_fails!(
        restore(early),
        StoreError::PositionMissed { wanted, reached, .. } if (wanted, reached) == (early, start)
    );
    assert_eq!(Contents::of_all(&restore(start).unwrap()), archive.state_at(start));
}

#[test]
fn a_position_past_the_log_is_refused_and_leaves_a_standby_at_its_end() {
    let archive = Archive::new(Outcome::Commit);
    let restore = |position| spilling(&archive.disk).restore(COPY, &archive.log[..], position);
    let end = *archive.ends.last().unwrap();
    let late = Lsn::new(end.get() + 1);
    assert_fails!(
        restore(late),
        StoreError::PositionMissed { wanted, reached, .. } if (wanted, reached) == (late, end)
    );
    assert_fails!(spilling(&archive.disk).open(COPY), StoreError::IsStandby { .. });
    assert_fails!(restore(archive.start), StoreError::PositionMissed { .. });
    assert_eq!(Contents::of_all(&restore(end).unwrap()), archive.state_at(end));
}

#[test]
fn a_log_that_breaks_off_restores_nothing_and_the_whole_one_then_does() {
    let archive = Archive::new(Outcome::Commit);
    let (options, end) = (spilling(&archive.disk), *archive.ends.last().unwrap());
    let half = &archive.log[..archive.log.len() / 2];
    assert_fails!(options.restore(COPY, half, end), StoreError::Stream(_));
    let store = options.restore(COPY, &archive.log[..], end).unwrap();
    assert_eq!(Contents::of_all(&store), archive.state_at(end));
}

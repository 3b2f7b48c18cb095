//! Logs that the first release wrote.

use pagecache::fs::{IoKind, Ios, SimDisk};
use wal::{Durability, Lsn};

use crate::fixtures::{cut_at_every_io, load};
use crate::support::*;

const FIXTURES: [&str; 2] = ["211beab/log-closed", "211beab/log-crashed"];

fn first_records() -> Vec<Vec<u8>> {
    (15..=23).map(|number| vec![number; usize::from(number) * 10]).collect()
}

/// Appends across segments, and must lose neither the old records nor the new.
fn assert_goes_on(disk: &SimDisk) {
    let (log, more) = (open(disk), records(0..20));
    assert_eq!(contents(&log), first_records());
    append_all(&log, &more);
    assert_eq!(contents(&open(&after_power_cut(disk))), [first_records(), more].concat());
}

#[test]
fn a_log_of_version_1_is_read_without_changing_a_byte() {
    for (name, was_closed) in FIXTURES.into_iter().zip([true, false]) {
        let disk = load(name, DIR);
        let (before, log) = (snapshot(&disk), options(&disk).read_only(true).open(DIR).unwrap());
        assert_eq!(contents(&log), first_records());
        assert_eq!((log.start(), log.end()), (Lsn::new(1170), Lsn::new(2952)));
        assert_eq!(log.was_closed_cleanly(), was_closed);
        log.close().unwrap();
        assert!(snapshot(&disk) == before, "{name} has changed");
    }
}

#[test]
fn a_log_of_version_1_takes_more_records() {
    FIXTURES.iter().for_each(|name| assert_goes_on(&load(name, DIR)));
}

/// The first release refuses that version, and would not read the mirror.
#[test]
fn the_version_of_both_control_files_is_raised_just_before_the_first_mirror() {
    let versions =
        |disk: &SimDisk| [0, 1].map(|it| disk.contents(format!("{DIR}/control.{it}")).unwrap()[8]);
    let disk = load(FIXTURES[0], DIR);
    let log = open(&disk);
    log.append(b"synced").unwrap();
    assert_eq!(versions(&disk), [1, 1]);

    let forks = disk.fork_before(Ios::of(IoKind::Map));
    log.append_with(b"written", Durability::Written).unwrap();
    assert_eq!(versions(&after_power_cut(&forks.try_recv().unwrap())), [2, 2]);
}

#[test]
fn a_log_of_version_1_stays_whole_wherever_its_first_open_is_cut() {
    for name in FIXTURES {
        let reopen = |disk: &SimDisk| _ = options(disk).open(DIR).and_then(|log| log.close());
        cut_at_every_io(&load(name, DIR), reopen, |disk| assert_goes_on(&disk));
    }
}

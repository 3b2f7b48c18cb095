//! The two copies of a control file: whatever interrupts a save, the old contents or the new remain.

use pagecache::fs::{Access, Caching, Fault, FileSystem, IoKind, Ios, Sharing, SimDisk, Survivors};
use wal::{Log, LogError, LogId, StoreError, StoreOptions};

use crate::support::*;

const COPIES: [&str; 2] = ["/log/control.0", "/log/control.1"];

/// A log with `count` epochs. Each adds 16 bytes to a copy.
fn log_with_epochs(count: u64) -> (SimDisk, Log) {
    let (disk, log) = new_log();
    for kept in 1..count {
        log.append_group(&records(0..2)).unwrap();
        log.cut_back(start_of(kept)).unwrap();
    }
    (disk, log)
}

/// A closed log that starts at record 3. A copy has two sectors, so it can tear.
fn closed_log() -> SimDisk {
    let (disk, log) = log_with_epochs(40);
    log.trim_front(start_of(3)).unwrap();
    log.close().unwrap();
    disk.restart()
}

/// The record at which the control file says that the log starts; `None` if there is no log.
fn saved_start(disk: &SimDisk) -> Option<u64> {
    match options(disk).read_only(true).open(DIR) {
        Err(LogError::NotFound { .. }) => None,
        log => Some(log.unwrap().start().get() / start_of(1).get()),
    }
}

/// Opens or creates the log, and makes it start at record `index`. Each step saves the control file.
fn save_start(disk: &SimDisk, index: u64) -> Result<Log, LogError> {
    let log = options(disk).create_at(LogId::new(1), start_of(index)).open(DIR)?;
    if log.end() < start_of(index) {
        log.append_group(&records(0..1))?;
    }
    log.trim_front(start_of(index))?;
    Ok(log)
}

/// The disks that [`save_start`] can leave if `fault` strikes at any one of its I/Os, or at none.
fn interrupted(disk: &SimDisk, index: u64, fault: &Fault) -> Vec<SimDisk> {
    let mut disks = Vec::new();
    for seed in 0..4 {
        for nth in 0.. {
            let disk = disk.fork(seed * 100 + nth);
            let injected = disk.inject(Ios::changes().nth(nth), fault.clone());
            let saved = save_start(&disk, index);
            disk.heal();
            disks.push(disk.restart());
            if injected.strikes() == 0 {
                saved.unwrap();
                break;
            }
        }
    }
    disks
}

fn power_cut() -> Fault {
    Fault::PowerCut(Survivors::random())
}

/// Cuts the power at each I/O of a save. That must leave one of the `old` starts, or the new one.
fn check_save(disk: &SimDisk, old: &[Option<u64>]) {
    let disks = interrupted(disk, 5, &power_cut());
    for found in disks.iter().map(saved_start) {
        assert!(found == Some(5) || old.contains(&found), "{found:?} after {old:?}");
    }
    for path in COPIES {
        let saved = after_power_cut(&disks.last().unwrap().fork(0));
        saved.flip_byte(path, 20).unwrap();
        assert_eq!(saved_start(&saved), Some(5), "a finished save is in both copies");
    }
}

/// How many writes and syncs of the copies it takes to open the log.
fn ios_of_an_open(disk: &SimDisk) -> [u64; 2] {
    let disk = disk.fork(0);
    let _log = open(&disk);
    [IoKind::Write, IoKind::Sync].map(|kind| disk.count(Ios::of(kind).path_contains("control")))
}

fn set_sequence(disk: &SimDisk, path: &str, sequence: u64) {
    disk.damage(path, 24, &sequence.to_le_bytes()).unwrap();
    let bytes = disk.contents(path).unwrap();
    let checked = &bytes[..56 + 16 * usize::from(bytes[52])];
    disk.damage(path, checked.len() as u64, &crc_fast::crc32_iscsi(checked).to_le_bytes()).unwrap();
}

#[test]
fn what_was_read_after_a_power_cut_outlasts_the_next() {
    for start in [SimDisk::new(0), closed_log()] {
        for disk in interrupted(&start, 4, &power_cut()) {
            check_save(&disk, &[saved_start(&disk)]);
        }
    }
}

#[test]
fn a_copy_or_a_name_that_is_only_in_the_cache_is_not_relied_on() {
    let [whole, one_missing] = [closed_log(), closed_log()];
    one_missing.remove(COPIES[0].as_ref()).unwrap();
    for fault in [Fault::Kill, Fault::Fail, Fault::FailHalfway] {
        for disk in [&whole, &one_missing].iter().flat_map(|start| interrupted(start, 4, &fault)) {
            check_save(&disk, &[Some(3), Some(4)]);
        }
    }
}

#[test]
fn the_only_intact_copy_outlasts_the_repair_of_the_other() {
    for path in COPIES {
        let [flipped, removed] = [closed_log(), closed_log()];
        flipped.flip_byte(path, 20).unwrap();
        removed.remove(path.as_ref()).unwrap();
        check_save(&flipped, &[Some(3)]);
        check_save(&removed, &[Some(3)]);
    }
}

#[test]
fn a_save_after_a_finished_one_writes_each_copy_once() {
    assert_eq!(ios_of_an_open(&closed_log()), [2, 2]);
}

#[test]
fn equal_sequence_numbers_vouch_for_neither_copy() {
    // Earlier logs gave both copies the same number, and the numbers stop at their maximum.
    for sequence in [7, u64::MAX] {
        let start = closed_log();
        COPIES.iter().for_each(|path| set_sequence(&start, path, sequence));
        assert_eq!(ios_of_an_open(&start), [3, 3], "one copy is first made durable as it is");
        for disk in interrupted(&start, 4, &power_cut()) {
            check_save(&disk, &[saved_start(&disk)]);
        }
    }
}

#[test]
fn a_full_disk_refuses_a_longer_save_before_either_copy_changes() {
    // One more epoch, as a cut or a recovery begins, takes each copy into a second block.
    let (disk, log) = log_with_epochs(252);
    log.append_group(&records(0..2)).unwrap();
    let crashed = after_power_cut(&disk.fork(0));
    let first_blocks =
        |disk: &SimDisk| COPIES.map(|it| disk.contents(it).unwrap()[..4096].to_vec());
    let before = first_blocks(&disk);
    [&disk, &crashed].iter().for_each(|disk| disk.set_capacity(disk.used_bytes() + 4096));

    assert!(options(&crashed).open(DIR).unwrap_err().is_disk_full());
    assert!(first_blocks(&crashed) == before);
    assert!(log.cut_back(start_of(252)).unwrap_err().is_disk_full());
    assert!(first_blocks(&disk) == before);
    log.trim_front(start_of(3)).unwrap();
}

#[test]
fn a_copy_that_cannot_be_read_is_not_taken_for_damaged() {
    for path in COPIES {
        let disk = closed_log();
        disk.inject(Ios::of(IoKind::Read).path_contains(path), Fault::Fail);
        assert_fails!(options(&disk).open(DIR), LogError::Io { action: "read", .. });
    }
}

#[test]
fn a_newer_version_that_fails_its_checksum_counts_only_if_no_copy_is_intact() {
    for [newer, other] in [COPIES, [COPIES[1], COPIES[0]]] {
        let disk = closed_log();
        disk.damage(newer, 8, &[3]).unwrap();
        assert_eq!(saved_start(&disk), Some(3));
        disk.flip_byte(other, 20).unwrap();
        assert_fails!(options(&disk).open(DIR), LogError::NewerFormat { version: 3, .. });
    }
}

/// Programs of the first release lock a store's copies, and not its directory.
#[test]
fn the_lock_of_a_store_covers_whichever_copy_is_left() {
    for [left, removed] in
        [["/db/control", "/db/control.copy"], ["/db/control.copy", "/db/control"]]
    {
        let disk = SimDisk::new(0);
        let options = StoreOptions::new().file_system(disk.file_system()).background(false);
        let store = options.clone().open("/db").unwrap();
        disk.remove(removed.as_ref()).unwrap();
        let copy = disk.open(left.as_ref(), Access::Write, Caching::Cached).unwrap();
        assert!(!copy.try_lock(Sharing::Shared).unwrap());

        drop(store);
        assert!(copy.try_lock(Sharing::Exclusive).unwrap());
        assert_fails!(options.clone().read_only(true).open("/db"), StoreError::Locked { .. });
        assert_fails!(options.open("/db"), StoreError::Locked { .. });
    }
}

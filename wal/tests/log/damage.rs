//! Damage to synced data is reported, and only a salvage drops it.

use std::path::{Path, PathBuf};

use pagecache::fs::{Access, Caching, FileSystem, IoKind, Ios, SimDisk, Survivors};
use wal::{Durability, LogError, Lsn};

use crate::support::*;

const CONTROL: [&str; 2] = ["/log/control.0", "/log/control.1"];

/// The disk of a log with `count` records, each synced, that was closed or lost its power.
fn synced_log(count: u64, closed: bool) -> SimDisk {
    let (disk, log) = new_log();
    append_all(&log, &records(0..count));
    if closed {
        log.close().unwrap();
    }
    after_power_cut(&disk)
}

/// The error with which the log refuses to open, having changed nothing.
fn refusal(disk: &SimDisk) -> LogError {
    let (before, changes) = (snapshot(disk), disk.count(Ios::changes()));
    let error = options(disk).open(DIR).unwrap_err();
    assert!(snapshot(disk) == before && disk.count(Ios::changes()) == changes);
    error
}

fn damaged_place(disk: &SimDisk) -> (PathBuf, u64) {
    match refusal(disk) {
        LogError::Damaged { path, offset, .. } => (path, offset),
        other => panic!("{other}"),
    }
}

fn flip(disk: &SimDisk, lsn: Lsn, byte: u64) {
    let (path, offset) = place(lsn);
    disk.flip_byte(path, offset + byte).unwrap();
}

#[test]
fn damage_to_any_record_known_to_be_synced_names_its_file_and_offset() {
    // After a crash nothing may have recorded that the last sync returned.
    for (closed, known) in [(true, 100), (false, 99)] {
        let disk = synced_log(100, closed);
        for (index, byte) in (0..known).flat_map(|index| [0, 3, 5, 60].map(|byte| (index, byte))) {
            let disk = disk.fork(0);
            flip(&disk, start_of(index), byte);
            assert_eq!(damaged_place(&disk), place(start_of(index)));
        }
    }
}

#[test]
fn a_wiped_sector_is_not_taken_for_the_end() {
    let disk = synced_log(14, false);
    let (path, offset) = place(start_of(4));
    disk.damage(&path, offset, &[0; 512]).unwrap();
    let message = refusal(&disk).to_string().replace(std::path::MAIN_SEPARATOR, "/");
    assert_eq!(message, "/log/0000000000000000.seg is damaged at offset 1024");
}

#[test]
fn damage_is_found_even_when_a_tear_takes_the_newest_mark() {
    let disk = SimDisk::new(0);
    let log = options(&disk).segment_bytes(1 << 20).open(DIR).unwrap();
    append_all(&log, &records(0..1000));
    log.append_with(&record(0, 3000), Durability::Written).unwrap();
    let (segment, _) = place(start_of(0));
    disk.cut_power(Survivors::sectors(&segment, [(HEADER_BYTES + start_of(1000).get()) / 512]));
    let (disk, offset) = (disk.restart(), HEADER_BYTES + start_of(400).get());
    disk.flip_byte(&segment, offset).unwrap();
    assert_eq!(damaged_place(&disk), (segment, offset));
}

#[test]
fn a_sync_marks_the_one_before_even_if_it_has_nothing_to_write() {
    let (disk, log) = new_log();
    append_all(&log, &records([0]));
    let sync = disk.pause(Ios::of(IoKind::Sync));
    std::thread::scope(|scope| {
        scope.spawn(|| append_all(&log, &records([1])));
        sync.wait();
        append_all(&log.with_durability(Durability::Written), &records([2]));
        sync.resume();
    });
    log.wait(log.end(), Durability::Sync).unwrap();
    let disk = after_power_cut(&disk);
    flip(&disk, start_of(1), 20);
    assert_eq!(damaged_place(&disk), place(start_of(1)));
}

#[test]
fn any_missing_segment_is_an_error() {
    for closed in [true, false] {
        let disk = synced_log(49, closed);
        assert_eq!(segment_files(&disk).len(), 4);
        for segment in segment_files(&disk) {
            let disk = disk.fork(0);
            disk.remove(&segment).unwrap();
            assert_fails!(Err::<(), _>(refusal(&disk)), LogError::Missing { path, offset, .. }
                if (&path, offset) == (&segment, HEADER_BYTES));
        }
    }
}

#[test]
fn a_shortened_segment_is_an_error() {
    for (size, reported) in [(0, 0), (20, 0), (1000, 1000)] {
        let (disk, (segment, _)) = (synced_log(40, false), place(start_of(16)));
        disk.open(&segment, Access::Write, Caching::Cached).unwrap().set_size(size).unwrap();
        assert_eq!(damaged_place(&disk), (segment, reported));
    }
}

#[test]
fn a_segment_from_elsewhere_is_an_error() {
    let (segment, _) = place(start_of(16));
    let disk = synced_log(40, true);
    let foreign = synced_log(40, true).contents(&segment).unwrap();
    let misplaced = disk.contents(place(start_of(0)).0).unwrap();
    for bytes in [foreign, misplaced] {
        for from in [0, HEADER_BYTES] {
            let (disk, bytes) = (disk.fork(0), &bytes[from as usize..2500]);
            disk.damage(&segment, from, bytes).unwrap();
            assert_eq!(damaged_place(&disk), (segment.clone(), from));
        }
    }
}

#[test]
fn either_copy_of_the_control_file_is_enough_and_restores_the_other() {
    let disk = synced_log(20, true);
    for [lost, other] in [CONTROL, [CONTROL[1], CONTROL[0]]] {
        for byte in (0..76).map(Some).chain([None]) {
            let disk = disk.fork(0);
            byte.map_or_else(|| disk.remove(lost.as_ref()), |b| disk.flip_byte(lost, b)).unwrap();
            assert_eq!(contents(&open(&disk)), records(0..20));
            disk.remove(other.as_ref()).unwrap();
            assert_eq!(contents(&open(&disk)), records(0..20));
        }
    }
}

/// A log of 30 records whose control files are those of its close after the first 20.
fn log_with_older_control_files() -> SimDisk {
    let disk = synced_log(20, true);
    let older = CONTROL.map(|path| (path, disk.contents(path).unwrap()));
    append_all(&open(&disk), &records(20..30));
    older.iter().for_each(|(path, bytes)| disk.damage(path, 0, bytes).unwrap());
    disk
}

#[test]
fn older_control_files_hide_no_record() {
    let log = open(&log_with_older_control_files());
    assert_eq!(contents(&log), records(0..30));
    assert!(!log.was_closed_cleanly());
}

#[test]
fn older_control_files_hide_no_damage_from_an_open_or_a_salvage() {
    let disk = log_with_older_control_files();
    flip(&disk, start_of(20), 20);
    assert_eq!(damaged_place(&disk), place(start_of(20)));
    assert!(options(&disk).salvage(DIR).unwrap().lost_bytes > 0);
    assert_eq!(contents(&open(&disk)), records(0..20));
}

#[test]
fn control_files_from_before_a_recovery_or_a_cut_are_an_error() {
    for (recoveries, cut) in [(1, false), (3, false), (0, true)] {
        let mut disk = synced_log(20, true);
        let older = CONTROL.map(|path| (path, disk.contents(path).unwrap()));
        for _ in 0..recoveries {
            let _crashes = open(&disk);
            disk = disk.restart();
        }
        let log = open(&disk);
        if cut {
            append_all(&log, &records([99]));
            log.cut_back(start_of(20)).unwrap();
        }
        append_all(&log, &records(20..40));
        drop(log);
        older.iter().for_each(|(path, bytes)| disk.damage(path, 0, bytes).unwrap());
        assert_eq!(damaged_place(&disk), (CONTROL[0].into(), 0));

        let report = options(&disk).salvage(DIR).unwrap();
        assert_eq!((report.end, report.lost_bytes), (start_of(20), start_of(19).get()));
        // What was given up stays so, through as many epochs as it could have come from.
        for _ in 0..5 {
            let log = open(&disk);
            assert_eq!(contents(&log), records(0..20));
            disk = disk.restart();
        }
    }
}

#[test]
fn a_log_without_its_control_file_is_never_taken_for_a_new_one() {
    for count in [0, 20] {
        let disk = synced_log(count, true);
        CONTROL.iter().for_each(|path| disk.flip_byte(path, 33).unwrap());
        assert_eq!(damaged_place(&disk), (CONTROL[1].into(), 0));
    }
    let disk = synced_log(20, true);
    CONTROL.iter().for_each(|path| disk.remove(path.as_ref()).unwrap());
    assert!(
        matches!(refusal(&disk), LogError::Missing { path, .. } if path == Path::new(CONTROL[0]))
    );
}

#[test]
fn a_newer_format_is_refused() {
    for files in [CONTROL.map(PathBuf::from).to_vec(), vec![place(start_of(0)).0]] {
        let disk = synced_log(3, true);
        files.iter().for_each(|path| disk.damage(path, 8, &[3]).unwrap());
        assert!(matches!(refusal(&disk), LogError::NewerFormat { version: 3, .. }));
    }
}

#[test]
fn one_intact_control_file_of_a_newer_format_is_enough_to_be_refused() {
    for path in CONTROL {
        let disk = synced_log(3, true);
        disk.damage(path, 8, &[3]).unwrap();
        let checksum = crc_fast::crc32_iscsi(&disk.contents(path).unwrap()[..72]);
        disk.damage(path, 72, &checksum.to_le_bytes()).unwrap();
        assert!(matches!(refusal(&disk), LogError::NewerFormat { version: 3, .. }));
    }
}

#[test]
fn salvage_keeps_the_good_prefix_and_reports_the_loss() {
    let disk = synced_log(100, true);
    flip(&disk, start_of(40), 0);
    let preview = options(&disk).read_only(true).salvage(DIR).unwrap();
    assert_eq!(damaged_place(&disk), place(start_of(40)));

    for report in [preview, options(&disk).salvage(DIR).unwrap()] {
        assert_eq!((report.end, report.lost_bytes), (start_of(40), start_of(60).get()));
        assert!(matches!(report.damage, Some(LogError::Damaged { .. })));
    }
    let disk = after_power_cut(&disk);
    let log = open(&disk);
    append_all(&log, &records(200..204));
    let kept = contents(&open(&after_power_cut(&disk)));
    assert_eq!(kept, records((0..40).chain(200..204)));
}

#[test]
fn salvage_counts_the_records_behind_a_damaged_segment_header() {
    let disk = synced_log(30, false);
    disk.flip_byte(place(start_of(16)).0, 0).unwrap();
    let report = options(&disk).salvage(DIR).unwrap();
    // Nothing has recorded that the last sync returned.
    assert_eq!((report.end, report.lost_bytes), (start_of(16), start_of(13).get()));
}

#[test]
fn salvage_keeps_whole_groups_and_copes_with_a_missing_segment() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..10));
    log.append_group(&records(10..40)).unwrap();
    drop(log);
    disk.remove(&place(start_of(16)).0).unwrap();
    let report = options(&disk).salvage(DIR).unwrap();
    assert!(matches!(report.damage, Some(LogError::Missing { .. })));
    assert_eq!(contents(&open(&disk)), records(0..10));
}

#[test]
fn salvage_takes_nothing_from_a_sound_log_and_creates_none() {
    let disk = synced_log(20, false);
    let report = options(&disk).salvage(DIR).unwrap();
    assert!(report.damage.is_none() && report.lost_bytes == 0);
    assert_eq!(contents(&open(&disk)), records(0..20));
    assert_fails!(options(&disk).salvage("/elsewhere"), LogError::NotFound { .. });
}

#[test]
fn damage_under_an_open_log_is_reported_to_its_readers() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..10));
    flip(&disk, start_of(5), 20);
    for first in [4, 5] {
        let mut reader = log.read_from(start_of(first)).unwrap();
        (first..5).for_each(|_| assert!(reader.next().unwrap().is_some()));
        assert_fails!(reader.next(), LogError::Damaged { path, offset, .. }
            if (path.clone(), offset) == place(start_of(5)));
    }
}

#[test]
fn the_loss_of_the_only_segment_is_noticed_after_a_trim() {
    for (trimmed, appended_later) in [(5, 0), (10, 3)] {
        let (disk, log) = new_log();
        append_all(&log, &records(0..10));
        log.trim_front(start_of(trimmed)).unwrap();
        append_all(&log, &records(0..appended_later));
        let (disk, (segment, _)) = (after_power_cut(&disk), place(start_of(0)));
        disk.flip_byte(&segment, 0).unwrap();
        assert_eq!(damaged_place(&disk), (segment.clone(), 0));
        disk.remove(&segment).unwrap();
        assert!(matches!(refusal(&disk), LogError::Missing { path, .. } if path == segment));
    }
}

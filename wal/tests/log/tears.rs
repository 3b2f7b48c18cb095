//! What a crash leaves at the end of a log is dropped unaided, and stays dropped.

use pagecache::fs::{IoKind, Ios, SimDisk, Survivors};
use wal::Durability::Written;
use wal::{FRAMING_BYTES, Log, Lsn};

use crate::support::*;

/// Without a mirror, a `Written` record lies unsynced in its segment.
fn open(disk: &SimDisk) -> Log {
    options(disk).mirror(false).open(DIR).unwrap()
}

fn new_log() -> (SimDisk, Log) {
    let disk = SimDisk::new(0);
    (disk.clone(), open(&disk))
}

/// Cuts the power, keeping only these unsynced sectors of the segment that holds `lsn`.
fn keeping_sectors(disk: &SimDisk, lsn: Lsn, sectors: &[u64]) -> SimDisk {
    disk.cut_power(Survivors::sectors(place(lsn).0, sectors.iter().copied()));
    disk.restart()
}

/// A log with 4 synced records, and 12 more written to sectors 2, 3 and 4 of its segment.
fn three_unsynced_sectors() -> (SimDisk, Log) {
    let (disk, log) = new_log();
    append_all(&log, &records(0..4));
    append_all(&log.with_durability(Written), &records(4..16));
    (disk, log)
}

#[test]
fn intact_sectors_after_a_lost_one_are_no_sign_of_damage() {
    let (disk, _log) = three_unsynced_sectors();
    assert_eq!(contents(&open(&keeping_sectors(&disk, start_of(0), &[2, 4, 5]))), records(0..8));
}

#[test]
fn records_beyond_a_tear_do_not_revive_when_the_gap_is_refilled() {
    let (disk, _log) = three_unsynced_sectors();
    let disk = keeping_sectors(&disk, start_of(0), &[2, 4]);
    let log = open(&disk);
    // Even the very same records in the gap must not bring back those behind it.
    append_all(&log.with_durability(Written), &records(8..12));
    assert_eq!(contents(&open(&keeping_sectors(&disk, start_of(0), &[3]))), records(0..12));
}

#[test]
fn records_that_were_cut_do_not_revive() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..40));
    log.cut_back(start_of(4)).unwrap();
    append_all(&log.with_durability(Written), &records(4..8));
    assert_eq!(contents(&open(&keeping_sectors(&disk, start_of(0), &[2]))), records(0..8));
}

#[test]
fn garbage_in_the_unsynced_tail_is_never_a_record() {
    let claiming = |len: u32| [(0xa000_0000 | len).to_le_bytes(); 2].concat();
    let fills = [vec![0], vec![0xff], b"text \xc3\x28".into(), record(1, 999)];
    for fill in fills.into_iter().chain([0, 100, 64 << 20, (1 << 27) - 1].map(claiming)) {
        let (disk, log) = new_log();
        append_all(&log, &records(0..3));
        let disk = disk.restart();
        let (path, offset) = place(log.end());
        let garbage: Vec<u8> = fill.iter().cycle().take(1600).copied().collect();
        disk.damage(path, offset, &garbage).unwrap();

        let log = open(&disk);
        append_all(&log, &records(3..5));
        assert_eq!(contents(&log), records(0..5));
    }
}

#[test]
fn a_recycled_segment_does_not_replay_its_earlier_life() {
    let (disk, log) = new_log();
    append_all(&log, &records([7; 24]));
    log.trim_front(start_of(24)).unwrap();
    let created = disk.count(Ios::of(IoKind::Create));
    append_all(&log, &records([7; 8]));
    append_all(&log.with_durability(Written), &records([7; 4]));
    assert_eq!(disk.count(Ios::of(IoKind::Create)), created, "the segment was not recycled");

    // The sector after the new records still holds four old ones, of the same size and bytes.
    let log = open(&keeping_sectors(&disk, start_of(32), &[0, 1]));
    assert_eq!(contents(&log), records([7; 12]));
}

#[test]
fn a_record_whose_rest_lies_in_a_stale_segment_is_dropped() {
    // The segments end inside the record's header, just after it, and far before the record's end.
    for (in_first_segment, len) in [(3, 500), (FRAMING_BYTES, 500), (100, 3500)] {
        let (disk, log) = new_log();
        append_all(&log, &records(0..40));
        log.trim_front(log.end()).unwrap();
        let filler = record(1, 1024 - FRAMING_BYTES - in_first_segment);
        let end = log.append(&filler).unwrap();
        log.append_with(&record(2, len), Written).unwrap();

        let disk = keeping_sectors(&disk, end, &[0, 1, 2, 3, 4, 5]);
        let log = open(&disk);
        let mut follower = log.follow(end).unwrap();
        assert_eq!(log.end(), end);
        log.append(b"next").unwrap();
        assert_eq!(follower.next(PATIENCE).unwrap().unwrap().bytes(), b"next");
        assert_eq!(contents(&open(&after_power_cut(&disk))), [filler, b"next".into()]);
    }
}

#[test]
fn a_torn_group_is_dropped_whole() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..4));
    log.append_group_with(&records(4..10), Written).unwrap();
    assert_eq!(contents(&open(&keeping_sectors(&disk, start_of(0), &[2]))), records(0..4));
}

#[test]
fn a_synced_record_in_a_new_or_recycled_segment_keeps_its_name() {
    for (trimmed, count) in [(0, 17), (16, 33)] {
        let (disk, log) = new_log();
        append_all(&log, &records(0..count - 1));
        log.trim_front(start_of(trimmed)).unwrap();
        append_all(&log, &records([count - 1]));
        assert_eq!(contents(&open(&after_power_cut(&disk))), records(trimmed..count));
    }
}

#[test]
fn records_recovered_after_a_kill_survive_a_power_cut() {
    let (disk, log) = new_log();
    append_all(&log.with_durability(Written), &records(0..40));
    let disk = disk.restart();
    let log = open(&disk);
    assert_eq!((contents(&log), log.synced()), (records(0..40), start_of(40)));
    assert_eq!(contents(&open(&after_power_cut(&disk))), records(0..40));
}

#[test]
fn one_sync_covers_any_number_of_segments() {
    let (disk, log) = new_log();
    let large = record(1, 100 * SEGMENT_BYTES as usize);
    log.append(&large).unwrap();
    assert!(contents(&open(&after_power_cut(&disk))) == [large]);
}

#[test]
fn an_idle_log_marks_its_last_sync_so_that_damage_there_is_no_tear() {
    let disk = SimDisk::new(0);
    let log = options(&disk).background(true).open(DIR).unwrap();
    append_all(&log, &records(0..5));
    let (path, offset) = place(start_of(4));
    wait_until(|| {
        let disk = after_power_cut(&disk.fork(0));
        disk.flip_byte(&path, offset + 50).unwrap();
        matches!(options(&disk).open(DIR), Err(wal::LogError::Damaged { .. }))
    });
}

#[test]
fn an_open_says_what_it_dropped_as_torn() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..5));
    let disk = after_power_cut(&disk);
    assert_eq!(open(&disk.fork(0)).dropped_tail(), None);

    let (path, offset) = place(start_of(4));
    disk.flip_byte(&path, offset + 50).unwrap();
    let log = open(&disk);
    assert_eq!(contents(&log), records(0..4));
    let dropped = log.dropped_tail().unwrap();
    assert_eq!((dropped.end, dropped.bytes), (start_of(4), 128));
    assert_eq!((&dropped.path, dropped.offset), (&path, offset));
}

#[test]
fn an_intact_log_in_recycled_segments_reports_no_dropped_tail() {
    let (disk, log) = new_log();
    for round in 0..100 {
        append_all(&log, &records(0..7));
        assert_eq!(open(&disk.fork(0)).dropped_tail(), None, "round {round}");
        log.trim_front(log.end()).unwrap();
    }
}

//! Reading and following.

use std::thread;
use std::time::Duration;

use pagecache::fs::{Fault, IoKind, Ios};
use wal::Durability::{Buffered, Sync, Written};
use wal::{LogError, Lsn};

use crate::support::*;

#[test]
fn a_reader_starts_at_any_record_and_stops_at_the_end_it_saw() {
    let (_disk, log) = new_log();
    append_all(&log.with_durability(Buffered), &records(0..40));
    let readers: Vec<_> = (0..=40).map(|first| log.read_from(start_of(first)).unwrap()).collect();
    log.append(b"later").unwrap();
    for (first, mut reader) in (0..).zip(readers) {
        for (index, bytes) in (first..).zip(records(first..40)) {
            let record = reader.next().unwrap().unwrap();
            assert_eq!(record.bytes(), bytes);
            assert_eq!((record.start(), record.end()), (start_of(index), start_of(index + 1)));
        }
        assert!(reader.next().unwrap().is_none());
    }
}

#[test]
fn a_bad_position_is_refused_and_not_called_damage() {
    let (_disk, log) = new_log();
    append_all(&log, &records(0..20));
    log.trim_front(start_of(2)).unwrap();
    for inside in (start_of(18).get() + 1..start_of(20).get()).filter(|n| n % 128 != 0) {
        let lsn = Lsn::new(inside);
        assert_fails!(log.read_from(lsn), LogError::InsideRecord { .. });
        assert_fails!(log.trim_front(lsn), LogError::InsideRecord { .. });
        assert_fails!(log.cut_back(lsn), LogError::InsideRecord { .. });
    }
    for lsn in [start_of(1), start_of(21), Lsn::new(u64::MAX)] {
        assert_fails!(log.read_from(lsn), LogError::OutOfRange { .. });
        assert_fails!(log.follow(lsn), LogError::OutOfRange { .. });
        assert_fails!(log.cut_back(lsn), LogError::OutOfRange { .. });
    }
    assert_fails!(log.trim_front(start_of(21)), LogError::OutOfRange { .. });
    append_all(&log, &records([20]));
    assert_eq!(contents(&log), records(2..21));
}

#[test]
fn a_follower_sees_only_what_is_synced() {
    let (_disk, log) = new_log();
    let mut follower = log.follow(log.start()).unwrap();
    let end = log.append_with(b"a", Written).unwrap();
    assert!(follower.next(Duration::from_millis(2)).unwrap().is_none());
    assert!(log.follow(log.start()).unwrap().next(Duration::ZERO).unwrap().is_none());
    log.wait(end, Sync).unwrap();
    assert_eq!(follower.next(Duration::ZERO).unwrap().unwrap().bytes(), b"a");
}

#[test]
fn a_follower_gets_every_record_and_then_the_close() {
    watchdog(|| {
        let (_disk, log) = new_log();
        let mut follower = log.follow(log.start()).unwrap();
        let writer = thread::spawn(move || append_all(&log, &records(0..200)));
        for bytes in records(0..200) {
            assert_eq!(follower.next(Duration::MAX).unwrap().unwrap().bytes(), bytes);
        }
        assert_fails!(follower.next(Duration::MAX), LogError::Closed);
        writer.join().unwrap();
    });
}

#[test]
fn a_reader_overtaken_by_a_trim_is_told_so() {
    let (_disk, log) = new_log();
    append_all(&log, &records(0..40));
    let [mut behind, mut ahead] = [3, 33].map(|first| log.read_from(start_of(first)).unwrap());
    log.trim_front(start_of(33)).unwrap();
    append_all(&log, &records(40..80));
    assert_fails!(behind.next(), LogError::OutOfRange { start, .. } if start == start_of(33));
    assert_eq!(ahead.next().unwrap().unwrap().bytes(), record(33, 120));
}

#[test]
fn after_a_cut_followers_before_it_go_on_and_those_past_it_are_told() {
    let (_disk, log) = new_log();
    append_all(&log, &records(0..10));
    let mut reader = log.read_from(start_of(4)).unwrap();
    let [mut before, mut past] = [3, 5].map(|first| log.follow(start_of(first)).unwrap());
    for follower in [&mut before, &mut past] {
        follower.next(Duration::ZERO).unwrap().unwrap();
    }
    log.cut_back(start_of(5)).unwrap();
    append_all(&log, &records(100..110));

    assert_fails!(past.next(PATIENCE), LogError::CutBack { to, .. } if to == start_of(5));
    for bytes in records([4, 100, 101]) {
        assert_eq!(before.next(PATIENCE).unwrap().unwrap().bytes(), bytes);
    }
    assert_eq!(reader.next().unwrap().unwrap().bytes(), record(4, 120));
    assert!(reader.next().unwrap().is_none());
}

#[test]
fn a_waiting_follower_is_woken_by_a_cut() {
    watchdog(|| {
        let (_disk, log) = new_log();
        append_all(&log, &records(0..10));
        let mut follower = log.follow(log.end()).unwrap();
        let waiting = thread::spawn(move || follower.next(Duration::MAX).map(drop));
        thread::sleep(Duration::from_millis(5));
        log.cut_back(start_of(5)).unwrap();
        assert_fails!(waiting.join().unwrap(), LogError::CutBack { .. });
    });
}

#[test]
fn a_cut_under_a_reader_that_is_starting_is_not_called_damage() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..10));
    let read = disk.pause(Ios::of(IoKind::Read));
    thread::scope(|scope| {
        let reader = scope.spawn(|| log.read_from(start_of(8)));
        read.wait();
        log.cut_back(start_of(4)).unwrap();
        append_all(&log, &records(100..102));
        read.resume();
        assert_fails!(reader.join().unwrap(), LogError::OutOfRange { .. });
    });
}

#[test]
fn a_trim_does_not_hide_a_cut_from_a_follower() {
    let (_disk, log) = new_log();
    append_all(&log, &records(0..10));
    let mut follower = log.follow(log.end()).unwrap();
    log.cut_back(start_of(5)).unwrap();
    append_all(&log, &records(100..110));
    log.cut_back(start_of(10)).unwrap();
    log.trim_front(start_of(10)).unwrap();
    assert_fails!(follower.next(Duration::ZERO), LogError::CutBack { .. });
}

#[test]
fn a_reader_gets_only_records_that_are_as_durable_as_its_handle() {
    let (disk, log) = new_log();
    log.append_with(b"record", Buffered).unwrap();
    for level in [Buffered, Written] {
        assert_eq!(contents(&log.with_durability(level)), [b"record"]);
    }
    assert!(log.synced() < log.end());
    assert_eq!(contents(&log), [b"record"]);
    assert_eq!(contents(&open(&after_power_cut(&disk))), [b"record"]);
}

#[test]
fn a_record_whose_sync_failed_is_not_read() {
    let (disk, log) = new_log();
    log.append(b"kept").unwrap();
    disk.inject(Ios::of(IoKind::Sync), Fault::Fail);
    log.append(b"in doubt").unwrap_err();
    assert_eq!(contents(&log), [b"kept"]);
}

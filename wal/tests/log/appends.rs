//! Records, groups, positions and durability levels.

use std::task::{Context, Waker};

use pagecache::LogFlush;
use pagecache::fs::{Fault, IoKind, Ios, SimDisk};
use wal::Durability::{Buffered, Sync, Written};
use wal::reference::Arm;
use wal::{FRAMING_BYTES, LogError, LogId, Lsn, RECORD_BYTES_MAX};

use crate::support::*;

fn records_of_every_length_come_back(arm: Option<Arm>) {
    let disk = SimDisk::new(0);
    let log = options_on(arm, &disk).durability(Buffered).open(DIR).unwrap();
    let all: Vec<_> = (0..1100).chain([2040, 2048, 9000]).map(|n| record(n, n as usize)).collect();
    append_all(&log, &all);
    assert!(contents(&log) == all);
    drop(log);
    assert!(contents(&open(&after_power_cut(&disk))) == all);
}

fn each_level_survives_what_it_promises(arm: Option<Arm>) {
    let disk = SimDisk::new(0);
    let log = options_on(arm, &disk).open(DIR).unwrap();
    assert_eq!(log.append(b"sync").unwrap(), log.synced());
    assert_eq!(log.with_durability(Written).append(b"written").unwrap(), log.written());
    assert_eq!(log.append_with(b"buffered", Buffered).unwrap(), log.end());
    assert!(log.synced() < log.written() && log.written() < log.end());

    assert_eq!(contents(&open(&disk.fork(0))), [&b"sync"[..], b"written"]);
    assert_eq!(contents(&open(&after_power_cut(&disk.fork(0)))), [b"sync"]);
    log.flush_to(log.end()).unwrap();
    assert_eq!(contents(&open(&after_power_cut(&disk))).len(), 3);
}

on_every_arm!(records_of_every_length_come_back, each_level_survives_what_it_promises);

#[test]
fn the_largest_record_is_kept_and_a_larger_one_refused() {
    let disk = SimDisk::new(0);
    let options = options(&disk).segment_bytes(16 << 20).ring_bytes(1 << 20);
    let (log, bytes) = (options.open(DIR).unwrap(), record(1, RECORD_BYTES_MAX + 1));
    assert_fails!(log.append(&bytes), LogError::TooLarge { .. });
    assert_fails!(log.append_group(&[b"first", &bytes[..]]), LogError::TooLarge { .. });
    log.append(&bytes[1..]).unwrap();
    log.append(b"after").unwrap();

    let log = open(&after_power_cut(&disk));
    let mut reader = log.read_from(log.start()).unwrap();
    assert!(reader.next().unwrap().unwrap().bytes() == &bytes[1..]);
    assert_eq!(reader.next().unwrap().unwrap().bytes(), b"after");
}

#[test]
fn a_group_may_be_empty_or_far_larger_than_the_ring() {
    let (disk, log) = new_log();
    assert_eq!(log.append_group(&[[0; 0]; 0]).unwrap(), Lsn::new(0));
    assert_eq!(log.append_group(&records(0..3000)).unwrap(), start_of(3000));
    assert!(contents(&open(&after_power_cut(&disk))) == records(0..3000));
}

#[test]
fn positions_depend_only_on_the_start_and_the_lengths() {
    let (id, start) = (LogId::new(7), Lsn::new((1 << 60) - 1000));
    for segment_bytes in [256, 1000, 1 << 20] {
        let (mut disk, mut expected) = (SimDisk::new(0), start.get());
        for len in [0, 5, 240, 3000, 1] {
            let options = options(&disk).segment_bytes(segment_bytes).create_at(id, start);
            let log = options.open(DIR).unwrap();
            expected += (FRAMING_BYTES + len) as u64;
            assert_eq!(log.append(&record(0, len)).unwrap().get(), expected);
            assert_eq!((log.id(), log.start()), (id, start));
            disk = after_power_cut(&disk);
        }
    }
}

#[test]
fn waiting_for_a_position_beyond_the_end_is_an_error() {
    let log = options(&SimDisk::new(0)).background(true).open(DIR).unwrap();
    let beyond = Lsn::new(log.append(b"a").unwrap().get() + 1);
    for level in [Sync, Written] {
        assert_fails!(log.wait(beyond, level), LogError::OutOfRange { .. });
        assert_fails!(block_on(log.wait_async(beyond, level)), LogError::OutOfRange { .. });
    }
    assert!(log.flush_to(beyond).is_err() && !log.is_poisoned());
}

#[test]
fn buffered_records_are_synced_unasked() {
    let disk = SimDisk::new(0);
    let log = options(&disk).background(true).open(DIR).unwrap();
    let end = log.append_with(b"a", Buffered).unwrap();
    wait_until(|| log.synced() == end);
    assert_eq!(contents(&open(&after_power_cut(&disk))), [b"a"]);
}

#[test]
fn a_future_resolves_at_its_level_with_or_without_a_background_thread() {
    watchdog(|| {
        for background in [true, false] {
            let log = options(&SimDisk::new(0)).background(background).open(DIR).unwrap();
            let end = log.append_with(b"a", Buffered).unwrap();
            block_on(log.wait_async(end, Written)).unwrap();
            assert_eq!(log.written(), end);
            block_on(log.wait_async(end, Sync)).unwrap();
            assert_eq!(log.synced(), end);
        }
    });
}

#[test]
fn a_future_does_not_block_and_learns_of_a_failure() {
    watchdog(|| {
        let disk = SimDisk::new(0);
        let log = options(&disk).background(true).open(DIR).unwrap();
        let sync = disk.pause(Ios::of(IoKind::Sync));
        let end = log.append_with(b"a", Buffered).unwrap();
        let mut futures = [log.wait_async(end, Sync), log.wait_async(end, Sync)].map(Box::pin);
        for future in &mut futures {
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        let [abandoned, awaited] = futures;
        drop(abandoned);
        sync.wait();
        disk.inject(Ios::of(IoKind::Sync), Fault::Fail);
        sync.resume();
        assert_fails!(block_on(awaited), LogError::Poisoned { cause: Some(_), .. });
    });
}

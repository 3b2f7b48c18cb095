//! A reader gets only records that are as durable as its handle.

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::{Durability, Log, LogOptions};

fn open(disk: &SimDisk) -> Log {
    let options = LogOptions::new().file_system(disk.file_system()).background(false);
    options.segment_bytes(8192).open("/log").unwrap()
}

fn count(log: &Log) -> usize {
    let mut reader = log.read_from(log.start()).unwrap();
    std::iter::from_fn(|| reader.next().ok()?.map(drop)).count()
}

#[test]
fn what_was_read_survives_a_power_cut() {
    let disk = SimDisk::new(1);
    let log = open(&disk);
    log.append_with(b"record", Durability::Buffered).unwrap();
    assert_eq!(count(&log.with_durability(Durability::Buffered)), 1);
    assert_eq!(count(&log.with_durability(Durability::Written)), 1);
    assert!(log.synced() < log.end());
    assert_eq!(count(&log), 1);
    disk.cut_power(Survivors::none());
    assert_eq!(count(&open(&disk.restart())), 1);
}

#[test]
fn a_record_whose_sync_failed_is_not_read() {
    let disk = SimDisk::new(1);
    let log = open(&disk);
    log.append(b"kept").unwrap();
    disk.inject(Ios::of(IoKind::Sync), Fault::Fail);
    log.append(b"in doubt").unwrap_err();
    assert_eq!(count(&log), 1);
}

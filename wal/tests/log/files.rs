//! Directories, locks, options and the file format.

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::{Durability, Log, LogError, LogId, LogOptions, Lsn};

use crate::support::*;

#[test]
fn a_log_lives_on_the_real_file_system() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("new/log");
    let log = LogOptions::new().segment_bytes(SEGMENT_BYTES).open(&dir).unwrap();
    std::fs::write(dir.join("notes.seg"), "not the log's").unwrap();
    log.append_group(&records(0..40)).unwrap();
    log.trim_front(start_of(20)).unwrap();
    log.cut_back(start_of(30)).unwrap();
    assert_fails!(Log::open(&dir), LogError::Locked { .. });
    log.close().unwrap();

    assert_eq!(contents(&Log::open(&dir).unwrap()), records(20..30));
    assert!(dir.join("notes.seg").exists());
    assert_fails!(Log::open(dir.join("notes.seg")), LogError::Io { .. });
}

#[test]
fn a_directory_has_one_writer_or_many_readers() {
    let (disk, writer) = new_log();
    let read_only = options(&disk).read_only(true);
    assert_fails!(options(&disk).open(DIR), LogError::Locked { .. });
    assert_fails!(options(&disk).salvage(DIR), LogError::Locked { .. });
    assert_fails!(read_only.open(DIR), LogError::Locked { .. });
    drop(writer);

    let _readers = [read_only.open(DIR).unwrap(), read_only.open(DIR).unwrap()];
    assert_fails!(options(&disk).open(DIR), LogError::Locked { .. });
}

#[test]
fn a_read_only_log_changes_nothing_even_after_a_crash() {
    let (disk, log) = new_log();
    append_all(&log.with_durability(Durability::Written), &records(0..20));
    let disk = disk.fork(0);
    let log = options(&disk).background(true).read_only(true).open(DIR).unwrap();
    assert_eq!((contents(&log), log.was_closed_cleanly()), (records(0..20), false));
    assert_fails!(log.append(b"a"), LogError::ReadOnly);
    assert_fails!(log.trim_front(start_of(1)), LogError::ReadOnly);
    assert_fails!(log.cut_back(start_of(1)), LogError::ReadOnly);
    log.close().unwrap();
    let syncs = Ios::of(IoKind::Sync).or(IoKind::SyncDir);
    assert_eq!(disk.count(Ios::changes()), disk.count(syncs));
}

#[test]
fn what_a_read_only_log_shows_after_a_kill_survives_a_power_cut() {
    let (disk, log) = new_log();
    append_all(&log.with_durability(Durability::Written), &records(0..20));
    let disk = disk.restart();
    assert_eq!(contents(&options(&disk).read_only(true).open(DIR).unwrap()), records(0..20));
    disk.cut_power(Survivors::none());
    assert_eq!(contents(&open(&disk.restart())), records(0..20));
}

#[test]
fn a_refused_open_creates_nothing() {
    let disk = SimDisk::new(0);
    for options in [options(&disk).create(false), options(&disk).read_only(true)] {
        assert_fails!(options.open(DIR), LogError::NotFound { .. });
    }
    let bad = [
        options(&disk).segment_bytes(0),
        options(&disk).segment_bytes(u64::MAX),
        options(&disk).ring_bytes(0),
        options(&disk).ring_bytes(usize::MAX),
        options(&disk).bytes_max(0),
        options(&disk).create_at(LogId::new(1), Lsn::new(u64::MAX)),
    ];
    for options in bad {
        assert_fails!(options.open(DIR), LogError::BadOption { .. });
    }
    assert_eq!(disk.count(Ios::changes()), 0);
}

/// The files of format 1, without their rows of zeros.
const FORMAT_2: &str = include_str!("format-2.txt");

#[test]
fn the_files_keep_their_format() {
    let disk = SimDisk::new(0);
    let log = options(&disk).create_at(LogId::new(0x0123_4567_89ab_cdef), Lsn::new(2030));
    let log = log.open(DIR).unwrap();
    log.append_group(&[&b"spans two segments"[..], b"", b"cut"]).unwrap();
    log.cut_back(Lsn::new(log.end().get() - 11)).unwrap();
    log.append(b"second epoch").unwrap();
    log.close().unwrap();

    let mut listing = String::new();
    for (bytes, path) in snapshot(&disk) {
        listing += &format!("{}, {} bytes\n", path.display(), bytes.len());
        for (row, bytes) in bytes.chunks(16).enumerate() {
            if bytes.iter().any(|&byte| byte != 0) {
                let hex: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
                listing += &format!("{:6}:{hex}\n", row * 16);
            }
        }
    }
    assert!(listing == FORMAT_2, "the format has changed to\n{listing}");
}

#[test]
fn directories_that_a_killed_process_created_are_made_durable() {
    const NESTED: &str = "/a/b/log";
    for n in 0..8 {
        let disk = SimDisk::new(0);
        disk.inject(Ios::changes().nth(n), Fault::Kill);
        options(&disk).open(NESTED).unwrap_err();
        let disk = disk.restart();
        options(&disk).open(NESTED).unwrap().append(b"a").unwrap();
        assert_eq!(contents(&options(&after_power_cut(&disk)).open(NESTED).unwrap()), [b"a"]);
    }
}

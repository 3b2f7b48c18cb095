//! A log takes the space that its load needs, and a lack of it only refuses appends.

use std::thread;
use std::time::{Duration, Instant};

use pagecache::fs::{IoKind, Ios, SimDisk};
use wal::{Durability, Log, LogError, LogOptions};

use crate::support::*;

fn default_sized(disk: &SimDisk) -> LogOptions {
    LogOptions::new().file_system(disk.file_system())
}

/// Appends until the log refuses, and returns what it took, with the refusal.
fn fill(log: &Log, first: u64) -> (Vec<Vec<u8>>, LogError) {
    let mut taken = Vec::new();
    loop {
        let (bytes, end) = (record(first + taken.len() as u64, 500), log.end());
        match log.append_with(&bytes, Durability::Buffered) {
            Ok(_) => taken.push(bytes),
            Err(error) => {
                assert_eq!((log.end(), log.is_poisoned()), (end, false), "{error}");
                log.wait(end, Durability::Sync).unwrap();
                return (taken, error);
            }
        }
    }
}

#[test]
fn a_full_disk_refuses_appends_until_the_log_is_trimmed() {
    for segment_bytes in [SEGMENT_BYTES, 20_000, 16 << 20] {
        for blocks in 7..40 {
            let disk = SimDisk::new(blocks);
            disk.set_capacity(blocks * 4096);
            let options = options(&disk).segment_bytes(segment_bytes);
            let mut log = options.open(DIR).unwrap();
            for round in 0..4 {
                let (taken, error) = fill(&log, round * 1000);
                assert!(error.is_disk_full() && !taken.is_empty(), "{blocks} blocks: {error}");
                if round == 2 {
                    log = options
                        .clone()
                        .file_system(after_power_cut(&disk).file_system())
                        .open(DIR)
                        .unwrap();
                }
                assert_eq!(contents(&log), taken);
                log.trim_front(log.end()).unwrap();
            }
        }
    }
}

#[test]
fn trimming_a_part_of_a_segment_makes_room() {
    let disk = SimDisk::new(0);
    disk.set_capacity(1 << 20);
    let log = default_sized(&disk).background(false).open(DIR).unwrap();
    let (first, _) = fill(&log, 0);
    log.trim_front(wal::Lsn::new(1000 * 508)).unwrap();
    let (second, _) = fill(&log, 10_000);
    assert!(second.len() > 980, "{}", second.len());
    assert_eq!(contents(&open(&after_power_cut(&disk))), [&first[1000..], &second].concat());
}

#[test]
fn a_lack_of_descriptors_refuses_the_append_that_needs_one() {
    let (disk, log) = new_log();
    log.append(b"first").unwrap();
    disk.limit_descriptors(0);
    assert_fails!(log.append(&record(0, 100_000)), LogError::Io { action: "open", .. });
    log.append(b"second").unwrap();
    disk.heal();
    log.append(&record(0, 100_000)).unwrap();
    let expected = [b"first".to_vec(), b"second".to_vec(), record(0, 100_000)];
    assert_eq!(contents(&open(&after_power_cut(&disk))), expected);
}

#[test]
fn a_log_starts_small_and_shrinks_when_its_load_ends() {
    let disk = SimDisk::new(0);
    let log = default_sized(&disk).segment_bytes(4 << 20).open(DIR).unwrap();
    log.append(b"first").unwrap();
    assert!(disk.used_bytes() < 100 << 10, "{}", disk.used_bytes());

    let append = |seed| log.append_with(&record(seed, 100_000), Durability::Buffered).unwrap();
    let last_but_one = (0..150).map(append).nth(148).unwrap();
    log.append(b"last").unwrap();
    log.trim_front(last_but_one).unwrap();
    wait_until(|| disk.used_bytes() < 100 << 10);
    log.append(b"after the rest").unwrap();
    assert_eq!(contents(&open(&after_power_cut(&disk))), [&b"last"[..], b"after the rest"]);
}

#[test]
fn a_panic_on_the_way_to_a_rest_poisons_the_log() {
    let disk = SimDisk::new(0);
    let log = default_sized(&disk).open(DIR).unwrap();
    log.append(b"first").unwrap();
    disk.before(Ios::of(IoKind::List).nth(0), |_, _| std::panic::resume_unwind(Box::new(())));
    // Otherwise it would take records that no thread is left to sync.
    wait_until(|| log.is_poisoned());
    assert_fails!(log.append_with(b"second", Durability::Buffered), LogError::Poisoned { .. });
}

#[test]
fn a_record_that_ends_a_rest_is_synced_unasked() {
    let disk = SimDisk::new(0);
    let log = default_sized(&disk).open(DIR).unwrap();
    log.append(b"first").unwrap();
    wait_until(|| disk.count(Ios::of(IoKind::SetSize)) > 0);
    let end = log.append_with(b"second", Durability::Buffered).unwrap();
    wait_until(|| log.synced() == end);
}

#[test]
fn shrinking_wipes_what_was_trimmed_or_cut() {
    let (disk, log) = new_log();
    let secret = b"a secret that must go".repeat(6)[..120].to_vec();
    append_all(&log, &vec![secret; 70]);
    log.trim_front(start_of(70)).unwrap();
    append_all(&log, &records(0..30));
    log.append(b"a secret at the end").unwrap();
    log.cut_back(start_of(100)).unwrap();
    log.shrink().unwrap();

    for (bytes, path) in snapshot(&disk) {
        assert!(!bytes.windows(6).any(|window| window == b"secret"), "{path:?}");
    }
    assert_eq!(contents(&open(&after_power_cut(&disk))), records(0..30));
}

#[test]
fn a_slow_trim_does_not_hold_up_the_timed_sync() {
    let disk = SimDisk::new(0);
    let log = default_sized(&disk).segment_bytes(1 << 18).spare_segments(0).open(DIR).unwrap();
    (0..8).for_each(|_| _ = log.append(&[1; 100_000]).unwrap());
    let pause = disk.pause(Ios::of(IoKind::Remove));
    thread::scope(|scope| {
        scope.spawn(|| log.trim_front(log.end()).unwrap());
        pause.wait();
        // Long enough for the background thread to want to shrink the log.
        thread::sleep(Duration::from_millis(1600));
        let end = log.append_with(b"late", Durability::Buffered).unwrap();
        let deadline = Instant::now() + Duration::from_secs(20);
        while log.synced() < end && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        let synced = log.synced();
        pause.resume();
        assert_eq!(synced, end);
    });
}

#[test]
fn a_follower_that_has_the_last_segment_open_keeps_no_trimmed_space() {
    let disk = SimDisk::new(0);
    disk.set_capacity(40 * 4096);
    let log = default_sized(&disk).background(false).open(DIR).unwrap();
    let (taken, _) = fill(&log, 0);
    let mut follower = log.follow(log.start()).unwrap();
    while follower.next(Duration::ZERO).unwrap().is_some() {}
    log.trim_front(log.end()).unwrap();

    let (again, _) = fill(&log, 1000);
    assert!(again.len() > taken.len() / 2, "{} after {}", again.len(), taken.len());
    assert_eq!(follower.next(Duration::ZERO).unwrap().unwrap().bytes(), again[0]);
}

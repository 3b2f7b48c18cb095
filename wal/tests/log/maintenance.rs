//! Trimming, cutting, the size limit and closing.

use std::thread;
use std::time::Duration;

use pagecache::fs::{IoKind, Ios, SimDisk};
use wal::Durability::{Buffered, Sync};
use wal::LogError;

use crate::support::*;

#[test]
fn a_log_trimmed_to_nothing_keeps_its_numbering() {
    for (count, closed) in [(5, true), (16, true), (16, false), (40, false)] {
        let (disk, log) = new_log();
        append_all(&log.with_durability(Buffered), &records(0..count));
        log.trim_front(log.end()).unwrap();
        log.trim_front(start_of(1)).unwrap();
        if closed {
            drop(log);
        }
        let log = open(&after_power_cut(&disk));
        assert_eq!((log.start(), log.end()), (start_of(count), start_of(count)));
        append_all(&log, &records([99]));
        assert_eq!(contents(&log), records([99]));
    }
}

#[test]
fn an_abandoned_first_append_hides_nothing() {
    struct Unfinished;
    impl AsRef<[u8]> for Unfinished {
        fn as_ref(&self) -> &[u8] {
            std::panic::resume_unwind(Box::new(()))
        }
    }
    let (disk, log) = new_log();
    thread::scope(|scope| scope.spawn(|| log.append_group(&[Unfinished])).join().unwrap_err());
    log.append(b"second").unwrap();
    drop(log);
    assert_eq!(contents(&open(&disk)), [b"second"]);
}

#[test]
fn a_trimmed_log_reuses_its_files_and_gives_the_spare_ones_back_on_close() {
    let (disk, log) = new_log();
    let round = |_| {
        append_all(&log, &records(0..24));
        log.trim_front(log.end()).unwrap();
        disk.count(Ios::of(IoKind::Create))
    };
    let files_created: Vec<_> = (0..20).map(round).collect();
    assert!(files_created[19] - files_created[3] <= 1, "for 24 segments: {files_created:?}");
    append_all(&log, &records(0..200));
    log.trim_front(log.end()).unwrap();
    assert_eq!(segment_files(&disk).len(), 3);
    log.close().unwrap();
    assert_eq!(segment_files(&disk).len(), 0);
}

#[test]
fn recovery_reads_only_the_header_of_a_spare_segment() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..200));
    log.trim_front(log.end()).unwrap();
    disk.kill();
    let disk = disk.restart();
    let spare = segment_files(&disk).into_iter().max().unwrap();
    assert!(spare > place(start_of(200)).0);
    let _log = open(&disk);
    assert_eq!(disk.count(Ios::of(IoKind::Read).path_contains(spare.to_str().unwrap())), 1);
}

#[test]
fn a_cut_inside_a_group_keeps_the_front_of_it() {
    let (disk, log) = new_log();
    log.append_group(&records(0..40)).unwrap();
    log.cut_back(start_of(7)).unwrap();
    assert_eq!([log.synced(), log.written(), log.end()], [start_of(7); 3]);
    assert_eq!(contents(&open(&after_power_cut(&disk))), records(0..7));
}

#[test]
fn a_full_log_refuses_appends_in_time_and_takes_them_after_a_trim() {
    let disk = SimDisk::new(0);
    let options = options(&disk).bytes_max(start_of(10).get()).full_timeout(Duration::ZERO);
    append_all(&options.open(DIR).unwrap(), &records(0..10));

    let log = options.open(DIR).unwrap();
    assert!(log.is_full());
    assert_fails!(log.append(b"more"), LogError::Full { limit: 1280, .. });
    log.trim_front(start_of(1)).unwrap();
    append_all(&log, &records([10]));
    assert_fails!(log.append_group(&[b"more"]), LogError::Full { .. });
    log.cut_back(start_of(10)).unwrap();
    append_all(&log, &records([11]));
    assert_eq!(contents(&log), records((1..10).chain([11])));
}

#[test]
fn writers_keep_pace_with_a_consumer_that_trims() {
    watchdog(|| {
        let options = options(&SimDisk::new(0)).bytes_max(start_of(20).get());
        let log = options.full_timeout(Duration::MAX).open(DIR).unwrap();
        let mut follower = log.follow(log.start()).unwrap();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| append_all(&log, &records(0..100)));
            }
            for _ in 0..400 {
                let end = follower.next(PATIENCE).unwrap().unwrap().end();
                // Each writer may be past the check when the log fills, and again as it is cleared.
                assert!(log.end().get() - log.start().get() <= start_of(20 + 2 * 4).get());
                log.trim_front(end).unwrap();
            }
        });
    });
}

#[test]
fn closing_or_poisoning_frees_a_writer_that_waits_for_room() {
    watchdog(|| {
        for closes in [true, false] {
            let options = options(&SimDisk::new(0)).bytes_max(1).full_timeout(Duration::MAX);
            let log = options.open(DIR).unwrap();
            log.append(b"fills it").unwrap();
            let writer = thread::spawn({
                let log = log.clone();
                move || log.append(b"waits")
            });
            thread::sleep(Duration::from_millis(5));
            if closes {
                log.close().unwrap()
            } else {
                log.poison()
            }
            let refusal = writer.join().unwrap().unwrap_err();
            assert_eq!(matches!(refusal, LogError::Closed), closes, "{refusal}");
            assert_eq!(matches!(refusal, LogError::Poisoned { .. }), !closes, "{refusal}");
        }
    });
}

#[test]
fn closing_syncs_everything_and_ends_every_handle() {
    let (disk, log) = new_log();
    let other = log.with_durability(Buffered);
    let end = other.append(b"a").unwrap();
    log.close().unwrap();
    other.close().unwrap();
    other.wait(end, Sync).unwrap();
    assert_fails!(other.append(b"b"), LogError::Closed);
    assert_fails!(other.trim_front(end), LogError::Closed);
    assert_fails!(other.read_from(end), LogError::Closed);
    assert_eq!(contents(&open(&after_power_cut(&disk))), [b"a"]);
}

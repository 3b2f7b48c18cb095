//! `Written` commits through the mapped file: they make no write, and survive what they promise to.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::thread;

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors, Unsynced};
use wal::Durability::{Buffered, Written};
use wal::{Log, LogError, LogOptions};

use crate::support::*;

/// Its mirror holds 32 of the usual records, which span two segments.
fn options(disk: &SimDisk) -> LogOptions {
    crate::support::options(disk).ring_bytes(16 << 10).durability(Written)
}

fn mirror_file(disk: &SimDisk) -> Option<PathBuf> {
    disk.files().into_iter().find(|path| path.extension() == Some("mirror".as_ref()))
}

fn segment_writes(disk: &SimDisk) -> u64 {
    disk.count(Ios::of(IoKind::Write).path_contains(".seg"))
}

/// A log whose `count` records are in its mirror, and nowhere else.
fn mirrored_log(seed: u64, count: u64) -> (SimDisk, Log) {
    let disk = SimDisk::new(seed);
    let log = options(&disk).open(DIR).unwrap();
    append_all(&log, &records(0..count));
    assert_eq!((log.written(), segment_writes(&disk)), (start_of(count), 0));
    (disk, log)
}

#[test]
fn written_commits_survive_a_kill_wherever_the_mirror_stands() {
    let (disk, log) = mirrored_log(0, 0);
    for count in 1..=100 {
        log.append(&record(count - 1, 120)).unwrap();
        let killed = disk.fork(0);
        let recovered = open(&killed);
        assert!(contents(&recovered) == records(0..count), "after {count}");
        assert_eq!((recovered.dropped_tail(), mirror_file(&killed)), (None, None));
    }
    assert!(segment_writes(&disk) < 20);
}

#[test]
fn a_written_commit_takes_the_buffered_ones_before_it_along() {
    let (disk, log) = mirrored_log(0, 1);
    append_all(&log.with_durability(Buffered), &records(1..9));
    assert_eq!(contents(&open(&disk.fork(0))), records(0..1));
    append_all(&log, &records(9..10));
    assert_eq!(contents(&open(&disk.fork(0))), records(0..10));
}

#[test]
fn a_kill_in_the_middle_of_a_copy_drops_its_group_whole() {
    for seed in 0..50 {
        let (disk, log) = mirrored_log(seed, 28);
        log.read_from(log.start()).unwrap();
        // The group wraps, so its copy has two parts.
        disk.inject(Ios::of(IoKind::WriteMapped).nth(seed % 2), Fault::Kill);
        log.append_group(&records(28..36)).unwrap_err();
        let found = contents(&open(&disk.restart()));
        assert!(found == records(0..28) || found == records(0..36), "seed {seed}");
    }
}

#[test]
fn a_power_cut_leaves_a_prefix_of_the_mirror() {
    let lengths = (0..100).map(|seed| {
        let (disk, _log) = mirrored_log(seed, 30);
        disk.cut_power(Survivors::random());
        let found = contents(&open(&disk.restart()));
        assert!(found == records(0..found.len() as u64), "seed {seed}");
        found.len()
    });
    let lengths: Vec<usize> = lengths.collect();
    assert!(lengths.contains(&0) && lengths.iter().any(|len| (1..30).contains(len)));
}

#[test]
fn a_read_only_open_shows_the_mirror_durably_and_changes_nothing() {
    let disk = mirrored_log(0, 30).0.restart();
    let before = snapshot(&disk);
    let log = options(&disk).read_only(true).open(DIR).unwrap();
    assert!(contents(&log) == records(0..30) && snapshot(&disk) == before);
    assert!(contents(&open(&after_power_cut(&disk))) == records(0..30));
}

#[test]
fn records_that_were_cut_do_not_revive_from_the_mirror() {
    let (disk, log) = mirrored_log(0, 20);
    log.cut_back(start_of(4)).unwrap();
    assert_eq!(log.written(), start_of(4));
    for count in [4, 8] {
        append_all(&log, &records(4..count));
        let recovered = open(&disk.fork(0));
        assert_eq!((contents(&recovered), recovered.dropped_tail()), (records(0..count), None));
    }
}

#[test]
fn an_open_says_what_it_dropped_of_a_damaged_mirror() {
    let disk = mirrored_log(0, 5).0.restart();
    let path = mirror_file(&disk).unwrap();
    disk.flip_byte(&path, start_of(3).get() + 50).unwrap();
    let log = open(&disk);
    let dropped = log.dropped_tail().unwrap();
    assert_eq!((contents(&log), dropped.end, dropped.bytes), (records(0..3), start_of(3), 256));
    assert_eq!((&dropped.path, dropped.offset), (&path, start_of(3).get()));
}

#[test]
fn the_mirror_hides_no_damage_to_synced_records() {
    let (disk, log) = mirrored_log(0, 5);
    log.append_with(b"synced", wal::Durability::Sync).unwrap();
    let (disk, (path, offset)) = (disk.restart(), place(start_of(2)));
    disk.flip_byte(path, offset + 50).unwrap();
    assert_fails!(options(&disk).open(DIR), LogError::Damaged { .. });
}

#[test]
fn a_poisoned_log_copies_no_more_and_keeps_what_it_had() {
    let (disk, log) = mirrored_log(0, 5);
    let end = log.append_with(b"too late", Buffered).unwrap();
    log.poison();
    assert_fails!(log.wait(end, Written), LogError::Poisoned { .. });
    log.shrink().unwrap_err();
    assert_eq!(contents(&log), records(0..5));
    log.close().unwrap_err();
    assert_eq!(contents(&open(&disk)), records(0..5));
}

#[test]
fn a_shrink_a_close_and_a_rest_remove_the_mirror_and_lose_nothing() {
    let enders: [fn(&Log, &SimDisk); 3] = [
        |log, _| log.shrink().unwrap(),
        |log, _| log.close().unwrap(),
        |_, disk| wait_until(|| mirror_file(disk).is_none()),
    ];
    for (end, background) in enders.into_iter().zip([false, false, true]) {
        let disk = SimDisk::new(0);
        let log = options(&disk).background(background).open(DIR).unwrap();
        append_all(&log, &records(0..5));
        assert!(disk.count(Ios::of(IoKind::Map)) > 0);
        end(&log, &disk);
        assert_eq!((mirror_file(&disk), contents(&open(&disk.fork(0)))), (None, records(0..5)));
    }
}

#[test]
fn commits_write_while_no_mirror_can_be_had() {
    let obstacles: [fn(&SimDisk); 4] = [
        |disk| _ = disk.inject(Ios::of(IoKind::Map), Fault::FailWith(ErrorKind::Unsupported)),
        |disk| _ = disk.inject(Ios::of(IoKind::Allocate).path_contains("mirror"), Fault::Fail),
        |disk| _ = disk.inject(Ios::of(IoKind::Create).path_contains("mirror"), Fault::Fail),
        |disk| disk.set_capacity(disk.used_bytes() + (48 << 10)),
    ];
    for (number, obstruct) in obstacles.into_iter().enumerate() {
        let disk = SimDisk::new(0);
        let log = options(&disk).open(DIR).unwrap();
        obstruct(&disk);
        append_all(&log, &records(0..10));
        assert_eq!((mirror_file(&disk), contents(&open(&disk.fork(0)))), (None, records(0..10)));

        disk.heal();
        append_all(&log, &records(10..50));
        assert_eq!(mirror_file(&disk).is_some(), number > 0, "only a refusal is for good");
    }
}

#[test]
fn a_log_can_be_told_to_map_nothing() {
    let disk = SimDisk::new(0);
    append_all(&options(&disk).mirror(false).open(DIR).unwrap(), &records(0..10));
    assert_eq!(disk.count(Ios::of(IoKind::Map)), 0);
}

#[test]
fn a_full_disk_takes_the_space_of_the_mirror_for_records() {
    let (disk, log) = mirrored_log(0, 5);
    disk.set_capacity(disk.used_bytes());
    let count = (5..).find(|&seed| log.append(&record(seed, 120)).is_err()).unwrap();
    assert_eq!((mirror_file(&disk), log.is_poisoned()), (None, false));
    assert!(contents(&open(&disk.restart())) == records(0..count));
}

#[test]
fn whatever_threads_were_told_is_written_survives_a_kill_beside_shrinks() {
    watchdog(|| {
        let disk = SimDisk::new(0);
        let log = options(&disk).segment_bytes(1 << 20).background(true).open(DIR).unwrap();
        let commit = |number: u64| {
            let end = log.append(&record(number, number as usize % 300)).unwrap();
            match number % 50 {
                0 => log.shrink().unwrap(),
                10 | 30 => assert!(open(&disk.fork(0)).end() >= end),
                _ => {}
            }
        };
        thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(|| (0..300).for_each(commit))));
        assert_eq!(contents(&open(&disk.restart())).len(), 1800);
    });
}

#[test]
fn older_control_files_are_noticed_when_only_the_mirror_has_the_later_epoch() {
    let (disk, log) = mirrored_log(0, 5);
    log.cut_back(start_of(4)).unwrap();
    let older = ["/log/control.0", "/log/control.1"].map(|it| (it, disk.contents(it).unwrap()));
    append_all(&log, &records(4..6));
    log.cut_back(start_of(5)).unwrap();
    append_all(&log, &records(5..7));
    let disk = disk.restart();
    older.iter().for_each(|(path, bytes)| disk.damage(path, 0, bytes).unwrap());
    assert_fails!(options(&disk).open(DIR), LogError::Damaged { .. });
}

#[test]
fn a_commit_counts_as_written_while_the_write_that_took_it_is_not_finished() {
    let disk = SimDisk::new(0);
    let log = options(&disk).segment_bytes(4 << 20).ring_bytes(4 << 20).open(DIR).unwrap();
    log.append(b"makes the mirror").unwrap();
    let end = log.append_with(&record(0, 600 << 10), Buffered).unwrap();
    // After so long a write, its leader secures more space.
    let pause = disk.pause(Ios::of(IoKind::Allocate));
    thread::scope(|scope| {
        scope.spawn(|| log.read_from(end).unwrap());
        pause.wait();
        let outcome = log.wait(end, Written).map(|()| log.written());
        log.poison();
        let readable = contents(&log).len();
        pause.resume();
        assert_eq!((outcome.unwrap(), readable), (end, 2));
    });
}

#[test]
fn a_shrink_in_the_middle_of_a_cut_succeeds() {
    let (disk, log) = mirrored_log(0, 5);
    log.wait(log.end(), wal::Durability::Sync).unwrap();
    let pause = disk.pause(Ios::of(IoKind::Sync).path_contains("control"));
    thread::scope(|scope| {
        scope.spawn(|| log.cut_back(start_of(2)).unwrap());
        pause.wait();
        let shrinking = scope.spawn(|| log.shrink());
        thread::sleep(std::time::Duration::from_millis(20));
        pause.resume();
        shrinking.join().unwrap().unwrap();
    });
    assert_eq!(mirror_file(&disk), None);
}

#[test]
fn a_write_that_fails_on_a_full_disk_is_not_taken_for_a_lack_of_space() {
    let (disk, log) = mirrored_log(0, 5);
    disk.set_capacity(disk.used_bytes());
    disk.inject(Ios::of(IoKind::Write).path_contains(".seg"), Fault::Fail);
    let error = log.append(&record(0, 1 << 20)).unwrap_err();
    assert!(log.is_poisoned() && !error.is_disk_full(), "{error}");
}

#[test]
fn a_log_whose_cut_has_failed_is_not_read_past_the_cut() {
    let (disk, log) = mirrored_log(0, 5);
    log.wait(log.end(), wal::Durability::Sync).unwrap();
    disk.inject(Ios::of(IoKind::Write).path_contains("control").nth(1), Fault::Fail);
    log.cut_back(start_of(2)).unwrap_err();
    assert_eq!(contents(&log), records(0..2));
}

#[test]
fn a_write_that_outlasts_a_poisoning_confuses_no_reader() {
    let (disk, log) = mirrored_log(0, 5);
    append_all(&log.with_durability(Buffered), &records(5..8));
    let pause = disk.pause(Ios::of(IoKind::Write).path_contains(".seg"));
    thread::scope(|scope| {
        scope.spawn(|| drop(log.read_from(log.start())));
        pause.wait();
        log.poison();
        scope.spawn(|| assert!(contents(&log).len() >= 5));
        thread::sleep(std::time::Duration::from_millis(20));
        pause.resume();
    });
    assert_eq!(contents(&log), records(0..8));
}

#[test]
fn an_interrupted_recovery_revives_nothing_that_lay_behind_the_gap_that_the_mirror_fills() {
    let (disk, log) = mirrored_log(0, 5);
    append_all(&log.with_durability(Buffered), &records(5..12));
    log.read_from(log.start()).unwrap();
    let disk = with_a_gap_in_the_segment(&disk);
    let forks = disk.fork_before(Ios::changes());
    assert!(contents(&open(&disk)) == records(0..5));
    for (number, fork) in forks.try_iter().enumerate().collect::<Vec<_>>() {
        assert_eq!(open(&fork.fork(0)).end(), start_of(5), "killed at {number}");
        for seed in 0..20 {
            let disk = fork.fork(seed);
            disk.cut_power(Survivors::random());
            assert_eq!(open(&disk.restart()).end(), start_of(5), "cut at {number}");
        }
    }
}

/// Cuts the power so that the first sector of records is lost from the segment, and nothing else.
fn with_a_gap_in_the_segment(disk: &SimDisk) -> SimDisk {
    let path = place(start_of(0)).0;
    disk.cut_power(Survivors::chosen(move |it| it != Unsynced::Sector { path: &path, index: 1 }));
    disk.restart()
}

#[test]
fn a_recovery_whose_sync_has_failed_leaves_the_same_end_to_the_next() {
    for seed in 0..30 {
        let (disk, log) = mirrored_log(seed, 5);
        append_all(&log.with_durability(Buffered), &records(5..12));
        log.read_from(log.start()).unwrap();
        let disk = with_a_gap_in_the_segment(&disk);
        disk.inject(Ios::of(IoKind::Sync).nth(0), Fault::Fail);
        options(&disk).open(DIR).unwrap_err();
        let segment_syncs = Ios::of(IoKind::Sync).path_contains(".seg");
        disk.inject(
            segment_syncs.nth(1),
            Fault::PowerCut(Survivors::sectors(place(start_of(0)).0, [0, 1])),
        );
        options(&disk).open(DIR).unwrap_err();
        assert_eq!(open(&disk.restart()).end(), start_of(5), "seed {seed}");
    }
}

#[test]
fn a_record_whose_end_wraps_onto_an_equal_byte_is_found_at_once() {
    let (disk, log) = mirrored_log(0, 0);
    // The first byte of its header is zero.
    log.append(&record(0, 256)).unwrap();
    log.read_from(log.start()).unwrap();
    append_all(&log, &records(0..29));
    let end = log.append(&[0; 113]).unwrap();
    assert_eq!((end.get(), open(&with_a_gap_in_the_segment(&disk)).end()), (4097, end));
}

#[test]
fn the_padding_of_a_write_that_the_mirror_replaces_is_no_dropped_tail() {
    let (disk, log) = mirrored_log(0, 0);
    (0..5).for_each(|seed| _ = log.append(&record(seed, 100)).unwrap());
    log.read_from(log.start()).unwrap();
    let recovered = open(&with_a_gap_in_the_segment(&disk));
    assert_eq!((recovered.end(), recovered.dropped_tail()), (log.end(), None));
}

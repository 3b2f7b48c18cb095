//! Checkpoints bound the log, and stay out of the writers' way.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use pagecache::{BODY_BYTES, Body};
use wal::{BadOp, LogError, Redo, Store, StoreError, StoreFile};

use crate::support::*;
use crate::workload::State;

fn log_bytes_on(disk: &SimDisk) -> usize {
    snapshot(disk, ".seg").iter().map(|(_, bytes)| bytes.len()).sum()
}

fn fill(store: &Store, file: &StoreFile, number: u32, bytes: usize) -> Result<(), StoreError> {
    let mut change = store.change();
    let held = change.latch(file, page(number))?;
    change.write(held, 0, &[7; BODY_BYTES][..bytes]);
    change.commit().map(drop)
}

#[test]
fn checkpoints_by_size_bound_the_log_and_the_recovery() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).checkpoint_bytes(10_000), 4);
    for round in 0..5000 {
        add(&buffered(&store), &file, &[(round % 4, 1)]).unwrap();
        assert!(store.stats().recovery_bytes < 10_200);
    }
    assert!(store.stats().checkpoints >= 10);
    assert!(log_bytes_on(&disk) < 50_000);
}

#[test]
fn page_images_do_not_bring_on_checkpoints() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).checkpoint_bytes(10_000), 20);
    (0..20).for_each(|number| fill(&store, &file, number, BODY_BYTES).unwrap());
    store.checkpoint().unwrap();
    let before = store.stats();
    (0..20).for_each(|number| fill(&store, &file, number, 1).unwrap());
    assert!(store.stats().image_bytes - before.image_bytes > 160_000);
    assert_eq!(store.stats().checkpoints, before.checkpoints);
}

#[test]
fn filling_newly_allocated_pages_brings_on_half_as_many_checkpoints() {
    let (store, file) = store_with(&options(&SimDisk::new(0)).checkpoint_bytes(400_000), 0);
    let before = store.stats().checkpoints;
    for _ in 0..500 {
        let mut change = store.change();
        let (_, held) = change.allocate(&file).unwrap();
        change.write(held, 0, &[7; BODY_BYTES]);
        change.commit().unwrap();
    }
    assert!((4..=5).contains(&(store.stats().checkpoints - before)), "{:?}", store.stats());
}

#[test]
fn the_background_thread_checkpoints_by_size_and_by_time() {
    let by_size = |disk: &SimDisk| options(disk).checkpoint_bytes(1000);
    let by_time = |disk: &SimDisk| options(disk).checkpoint_interval(Duration::from_millis(5));
    for options in [by_size, by_time] {
        let disk = SimDisk::new(0);
        let (store, file) = store_with(&options(&disk).background(true), 1);
        fill(&store, &file, 0, 2000).unwrap();
        wait_until("a checkpoint has run", || store.stats().recovery_bytes == 0);
        let (store, file) = open(&reboot(&disk, Survivors::none()));
        assert_eq!((store.stats().records_replayed, file.read(page(0)).unwrap()[0]), (0, 7));
    }
}

#[test]
fn writers_go_on_while_a_checkpoint_waits_for_the_disk() {
    for stuck in [IoKind::Write, IoKind::Sync] {
        let (disk, store, file) = new_store(2);
        add(&store, &file, &[(0, 1)]).unwrap();
        let pause = disk.pause(Ios::of(stuck).path_contains(".pages"));
        thread::scope(|scope| {
            scope.spawn(|| store.checkpoint().unwrap());
            pause.wait();
            (0..100).for_each(|_| _ = add(&store, &file, &[(0, 1), (1, 1)]).unwrap());
            pause.resume();
        });
        assert_eq!(store.stats().writer_pauses, 0);
        let (_store, file) = open(&reboot(&disk, Survivors::random()));
        assert_eq!([get(&file, 0), get(&file, 1), file.tally(TOTAL)], [101, 100, 201]);
    }
}

#[test]
fn a_checkpoint_cannot_come_between_a_change_and_its_record() {
    /// Changes the page, and then gives the test two turns before the record is appended.
    struct Halting(Arc<Barrier>);
    impl Redo for Halting {
        fn apply(&self, op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), BadOp> {
            let applied = Stir.apply(op, page, source);
            (0..2).for_each(|_| _ = self.0.wait());
            applied
        }
    }
    let (disk, turn) = (SimDisk::new(0), Arc::new(Barrier::new(2)));
    let (store, file) = store_with(&options(&disk).redo(KIND, Halting(Arc::clone(&turn))), 1);
    add(&store, &file, &[(0, 1)]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| stir(&buffered(&store), &file, 0, b"op").unwrap());
        turn.wait();
        scope.spawn(|| store.checkpoint().unwrap());
        thread::sleep(Duration::from_millis(50));
        turn.wait();
    });
    let expected = *file.read(page(0)).unwrap();
    assert_eq!(*open(&reboot(&disk, Survivors::all())).1.read(page(0)).unwrap(), expected);
}

#[test]
fn the_log_is_trimmed_only_after_the_pages_and_the_control_file_are_synced() {
    for file_name in [".pages", "db/control"] {
        let (disk, store, file) = new_store(1);
        let start = store.position();
        add(&store, &file, &[(0, 1)]).unwrap();
        disk.inject(Ios::of(IoKind::Sync).path_contains(file_name), Fault::Fail);
        store.checkpoint().unwrap_err();
        disk.heal();
        let (store, file) = open(&reboot(&disk, Survivors::none()));
        assert_eq!((get(&file, 0), store.ship(start).is_ok()), (1, true));
        store.checkpoint().unwrap();
        assert_eq!(store.records().unwrap().count(), 0);
    }
}

#[test]
fn the_first_commit_after_a_checkpoint_syncs() {
    // The second checkpoint in a row is idle, and the longest op enters a new segment.
    for (checkpoints, bytes) in [(1, 1), (2, 1), (1, 9000)] {
        let (disk, store, file) = new_store(2);
        add(&buffered(&store), &file, &[(0, 1)]).unwrap();
        (0..checkpoints).for_each(|_| store.checkpoint().unwrap());
        stir(&store, &file, 1, &vec![7; bytes]).unwrap();
        let committed = State::of(&store).unwrap();
        assert!(State::of(&open(&reboot(&disk, Survivors::none())).0).unwrap() == committed);
    }
}

#[test]
fn the_first_commit_after_a_checkpoint_is_synced_before_its_pages_are_written() {
    let (disk, store, file) = new_store(2);
    store.checkpoint().unwrap();
    add(&buffered(&store), &file, &[(0, 1), (1, 1)]).unwrap();
    store.pool().flush().unwrap();
    let (_store, file) = open(&reboot(&disk, Survivors::none()));
    assert_eq!([get(&file, 0), get(&file, 1), file.tally(TOTAL)], [1, 1, 2]);
}

#[test]
fn writers_slow_down_and_then_stop_if_checkpoints_fall_behind() {
    let disk = SimDisk::new(0);
    let options = options(&disk).log(log().full_timeout(Duration::from_millis(1)));
    let (store, file) = store_with(&options.background(true).checkpoint_bytes(5000), 1);
    let pause = disk.pause(Ios::of(IoKind::Sync).path_contains(".pages"));
    fill(&store, &file, 0, 6000).unwrap();
    pause.wait();
    (0..5).for_each(|_| fill(&store, &file, 0, 2000).unwrap());
    assert_eq!(store.stats().writer_pauses, 2);
    assert_fails!(fill(&store, &file, 0, 2000), StoreError::CheckpointOverdue { .. });
    pause.resume();
    wait_until("checkpoints have caught up", || store.stats().recovery_bytes == 0);
    fill(&store, &file, 0, 2000).unwrap();
}

#[test]
fn a_writer_that_waits_for_a_checkpoint_goes_on_after_it() {
    let limits = [(5000, u64::MAX), (u64::MAX, 20_000)];
    for (background, (bytes, limit)) in
        [false, true].into_iter().flat_map(|b| limits.map(|l| (b, l)))
    {
        let disk = SimDisk::new(0);
        let options = options(&disk).log(log().bytes_max(limit)).checkpoint_bytes(bytes);
        let (store, file) = store_with(&options.background(background), 1);
        let pause = disk.pause(Ios::of(IoKind::Sync).path_contains(".pages"));
        thread::scope(|scope| {
            scope.spawn(|| store.checkpoint().unwrap());
            pause.wait();
            scope.spawn(|| (0..6).for_each(|_| fill(&store, &file, 0, 8000).unwrap()));
            wait_until("the writer is held back", || store.stats().writer_pauses >= 3);
            assert!(store.stats().log_bytes < 6 * 8000);
            pause.resume();
        });
        assert!(store.stats().log_bytes > 6 * 8000);
    }
}

#[test]
fn a_log_that_is_full_on_open_is_trimmed_although_nothing_is_left_to_recover() {
    for background in [false, true] {
        let (disk, store, file) = new_store(1);
        store.keep_log("standby", store.position()).unwrap();
        (0..3).for_each(|_| fill(&store, &file, 0, 8000).unwrap());
        store.close().unwrap();
        let options = options(&disk).log(log().bytes_max(20_000)).background(background);
        let store = options.open(DIR).unwrap();
        assert_eq!(store.stats().recovery_bytes, 0);
        let reopened_at = store.position();
        add(&store, &store.file("main").unwrap(), &[(0, 1)]).unwrap();
        assert_fails!(
            store.ship(wal::Lsn::new(reopened_at.get() - 1)),
            StoreError::LogUnavailable { .. }
        );
        assert_eq!(store.kept_log()["standby"], None);
    }
}

#[test]
fn a_log_with_a_size_limit_stays_within_it() {
    for background in [false, true] {
        let disk = SimDisk::new(0);
        let options = options(&disk).log(log().bytes_max(64 << 10)).background(background);
        let (store, file) = store_with(&options, 20);
        store.keep_log("a standby that never comes", store.position()).unwrap();
        for round in 0..300 {
            fill(&store, &file, round % 20, 3000).unwrap();
            let kept: u64 = store.records().unwrap().flatten().map(|record| record.bytes()).sum();
            assert!(kept < 71 << 10, "{kept}");
        }
    }
}

#[test]
fn a_full_log_refuses_a_change_before_it_begins() {
    let disk = SimDisk::new(0);
    let log = log().bytes_max(20_000).full_timeout(Duration::from_millis(1));
    let (store, file) = store_with(&options(&disk).log(log), 1);
    let pause = disk.pause(Ios::of(IoKind::Sync).path_contains(".pages"));
    thread::scope(|scope| {
        scope.spawn(|| store.checkpoint().unwrap());
        pause.wait();
        let outcome = (0..10).try_for_each(|_| fill(&store, &file, 0, 8000));
        assert_fails!(outcome, StoreError::Log(LogError::Full { .. }));
        pause.resume();
    });
    add(&store, &file, &[(0, 1)]).unwrap();
}

#[test]
fn a_failed_background_checkpoint_stops_the_store_and_says_why() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).background(true).checkpoint_bytes(1000), 1);
    disk.inject(Ios::of(IoKind::Sync).path_contains(".pages"), Fault::Fail);
    fill(&store, &file, 0, 2000).unwrap();
    wait_until("the store stops", || !store.is_writable());
    assert_fails!(store.close(), StoreError::Poisoned { cause, .. } if cause.contains(".pages"));
}

#[test]
fn a_recovered_store_is_checkpointed_without_a_further_commit() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    let options = options(&disk.restart()).checkpoint_interval(Duration::from_millis(5));
    let store = options.background(true).open(DIR).unwrap();
    wait_until("a checkpoint has run", || store.stats().recovery_bytes == 0);
}

#[test]
fn the_background_thread_runs_no_checkpoint_before_one_is_due() {
    let (store, file) = store_with(&options(&SimDisk::new(0)).background(true), 1);
    fill(&store, &file, 0, 2000).unwrap();
    thread::sleep(Duration::from_millis(50));
    assert_eq!(store.stats().checkpoints, 0);
}

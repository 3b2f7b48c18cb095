//! Many writers beside checkpoints, backups, a standby and crashes. They move amounts between
//! pages, so any state that shows part of a commit has a sum other than zero.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use pagecache::BODY_BYTES;
use pagecache::fs::{SimDisk, Survivors};
use wal::{Durability, Logging, Store, StoreError, StoreFile, StoreOptions, Tally};

use crate::standby::STANDBY;
use crate::support::*;
use crate::workload::State;

const PAGES: u32 = 48;
const WRITERS: u64 = 8;
const COMMITS: Tally = Tally::new(3);

fn busy(disk: &SimDisk) -> StoreOptions {
    let options = options(disk).background(true).checkpoint_bytes(20_000).checking(true);
    options.pool(pool(32).frame_wait(WATCHDOG)).log(log().segment_bytes(64 << 10))
}

fn transfer(store: &Store, file: &StoreFile, rng: &mut fastrand::Rng) -> Result<(), StoreError> {
    let from = rng.u32(..PAGES - 1);
    let mut change = store.change();
    for (number, amount) in [(from, -5), (rng.u32(from + 1..PAGES), 5)] {
        let held = change.latch(file, page(number))?;
        let sum = number_in(change.page(held)) + amount;
        change.write(held, BODY_BYTES - 8, &sum.to_le_bytes());
    }
    change.tally(file, COMMITS, 1);
    change.commit().map(drop)
}

fn sum(store: &Store) -> i64 {
    let file = store.file("main").unwrap();
    (0..PAGES).map(|number| get(&file, number)).sum()
}

/// Runs `beside` while the writers go on, and returns how many commits were acknowledged.
fn with_writers(store: &Store, file: &StoreFile, beside: impl FnOnce()) -> i64 {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (stopped, commits) = (&AtomicBool::new(false), &AtomicI64::new(0));
    thread::scope(|scope| {
        let _stop = Stop(stopped);
        for mut rng in (0..WRITERS).map(fastrand::Rng::with_seed) {
            scope.spawn(move || {
                while !stopped.load(Ordering::Relaxed) && transfer(store, file, &mut rng).is_ok() {
                    commits.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        beside();
    });
    commits.load(Ordering::Relaxed)
}

fn wait_for_checkpoints(store: &Store, count: u64) {
    let goal = store.stats().checkpoints + count;
    wait_until("checkpoints have run", || store.stats().checkpoints >= goal);
}

#[test]
fn a_power_cut_under_many_writers_keeps_every_acknowledged_commit() {
    for seed in 0..5 {
        let disk = SimDisk::new(seed);
        let (store, file) = store_with(&busy(&disk), PAGES);
        let acknowledged = with_writers(&store, &file, || {
            wait_for_checkpoints(&store, 2);
            disk.cut_power(Survivors::random());
        });
        let (store, file) = open(&disk.restart());
        assert_eq!(sum(&store), 0);
        assert!((acknowledged..=acknowledged + WRITERS as i64).contains(&file.tally(COMMITS)));
    }
}

#[test]
fn closing_under_many_writers_keeps_exactly_the_acknowledged_commits() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&busy(&disk).durability(Durability::Buffered), PAGES);
    let acknowledged = with_writers(&store, &file, || {
        wait_for_checkpoints(&store, 2);
        store.close().unwrap();
    });
    let store = options(&reboot(&disk, Survivors::none())).read_only(true).open(DIR).unwrap();
    assert_eq!((sum(&store), store.files()[0].tally(COMMITS)), (0, acknowledged));
}

#[test]
fn a_standby_from_an_online_backup_shows_only_whole_commits() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&busy(&disk).durability(Durability::Buffered), PAGES);
    let mut standby = None;
    thread::scope(|scope| {
        with_writers(&store, &file, || {
            wait_for_checkpoints(&store, 1);
            store.keep_log("standby", store.position()).unwrap();
            let from = store.backup(STANDBY).unwrap();
            let opened = busy(&disk).pool(pool(64)).open_standby(STANDBY).unwrap();
            let (applier, stream) = (opened.clone(), store.ship(from).unwrap().follow());
            scope.spawn(move || applier.apply(stream).unwrap());
            let its_file = opened.store().file("main").unwrap();
            while opened.store().stats().checkpoints < 3 {
                let other = store.create_file("other", KIND, Logging::Logged).unwrap();
                other.grow_to(2).unwrap();
                store.remove_file(&other).unwrap();
                let all: Vec<_> = (0..PAGES).map(|at| its_file.read(page(at)).unwrap()).collect();
                assert_eq!(all.iter().map(|body| number_in(body)).sum::<i64>(), 0);
            }
            standby = Some(opened);
        });
        store.close().unwrap();
    });
    let standby = standby.unwrap();
    assert!(standby.store().stats().pages_checked > 0);
    assert!(State::of(standby.store()).unwrap() == State::of(&open(&disk).0).unwrap());
}

#[test]
fn large_changes_take_turns_and_never_exhaust_the_pool() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&busy(&disk).durability(Durability::Buffered), 128);
    let large_changes = |first: u32| {
        for _ in 0..20 {
            let mut change = store.change();
            change.reserve(16).unwrap();
            for number in first..first + 16 {
                let held = change.latch(&file, page(number)).unwrap();
                change.stage(held, &[b"op"]);
                thread::yield_now();
            }
            change.tally(&file, COMMITS, 1);
            change.commit().unwrap();
        }
    };
    thread::scope(|scope| (0..8).for_each(|at| _ = scope.spawn(move || large_changes(at * 16))));
    assert_eq!(file.tally(COMMITS), 160);
}

//! Nothing that a thread holds switches back-pressure off.

use std::thread;
use std::time::Duration;

use pagecache::fs::SimDisk;
use wal::{LogError, Store, StoreError, StoreFile, StoreOptions};

use crate::support::*;

const LIMIT: u64 = 64 << 10;
/// Many times the limit.
const COMMITS: usize = 300;

/// A store whose checkpoints keep its log near [`LIMIT`], by size or by trigger.
fn limited() -> [(Store, StoreFile); 2] {
    let limits: [fn(StoreOptions) -> StoreOptions; 2] = [
        |options| options.log(log().bytes_max(LIMIT)),
        |options| options.checkpoint_bytes(LIMIT / 2),
    ];
    limits.map(|limit| store_with(&limit(options(&SimDisk::new(1))), 2))
}

fn fill(store: &Store, file: &StoreFile) -> Result<(), StoreError> {
    let mut change = store.change();
    let held = change.latch(file, page(0))?;
    change.write(held, 0, &[7; 4000]);
    change.commit().map(drop)
}

#[track_caller]
fn assert_bounded(store: &Store) {
    assert!(store.stats().recovery_bytes < LIMIT + (16 << 10));
}

#[track_caller]
fn assert_refused(outcome: Result<(), StoreError>) {
    assert_fails!(
        outcome,
        StoreError::Log(LogError::Full { .. }) | StoreError::CheckpointOverdue { .. }
    );
}

#[test]
fn an_idle_change_or_one_to_another_store_leaves_a_writer_paced() {
    let (_disk, other, other_file) = new_store(1);
    let mut elsewhere = other.change();
    elsewhere.latch(&other_file, page(0)).unwrap();
    for (store, file) in limited() {
        let (_idle, mut released) = (store.change(), store.change());
        let held = released.latch(&file, page(1)).unwrap();
        released.release(held);
        (0..COMMITS).for_each(|_| fill(&store, &file).unwrap());
        assert_bounded(&store);
    }
}

#[test]
fn a_writer_that_first_tries_to_latch_without_waiting_is_paced() {
    for (store, file) in limited() {
        for _ in 0..COMMITS {
            let mut change = store.change();
            let held = change.latch_now(&file, file.locate(page(0)));
            let held = held.unwrap_or_else(|| change.latch(&file, page(0)).unwrap());
            change.write(held, 0, &[7; 4000]);
            change.commit().unwrap();
        }
        assert_bounded(&store);
    }
}

#[test]
fn a_change_that_lets_go_between_its_steps_is_paced() {
    for (store, file) in limited() {
        let mut change = store.change();
        for _ in 0..COMMITS {
            let held = change.latch(&file, page(0)).unwrap();
            change.write(held, 0, &[7; 4000]);
            change.commit_step().unwrap();
            change.release(held);
        }
        assert_bounded(&store);
    }
}

#[test]
fn a_thread_that_holds_a_page_is_refused_at_the_limit_until_it_lets_go() {
    let (_disk, other, other_file) = new_store(1);
    let mut elsewhere = other.change();
    elsewhere.latch(&other_file, page(0)).unwrap();
    for (store, file) in limited() {
        let mut holder = store.change();
        holder.latch(&file, page(1)).unwrap();
        assert_refused((0..COMMITS).try_for_each(|_| fill(&store, &file)));
        assert_bounded(&store);
        drop(holder);
        fill(&store, &file).unwrap();
    }
}

#[test]
fn steps_without_end_are_refused() {
    for (store, file) in limited() {
        let mut change = store.change();
        let held = change.latch(&file, page(0)).unwrap();
        assert_refused((0..COMMITS).try_for_each(|_| {
            change.write(held, 0, &[7; 4000]);
            change.commit_step().map(drop)
        }));
        drop(change);
        fill(&store, &file).unwrap();
    }
}

#[test]
fn a_reservation_counts_whatever_else_its_thread_has_begun() {
    let (_disk, store, file) = new_store(1);
    let (_idle, mut large) = (store.change(), store.change());
    large.reserve(store.change_pages_max()).unwrap();
    assert_fails!(store.change().reserve(1), StoreError::WouldDeadlock { .. });
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut holder = store.change();
            holder.latch(&file, page(0)).unwrap();
            assert_fails!(store.change().reserve(1), StoreError::WouldDeadlock { .. });
        });
    });
    drop(large);
    let (mut first, mut second) = (store.change(), store.change());
    first.reserve(1).and(second.reserve(1)).unwrap();
}

#[test]
fn a_change_of_a_few_steps_may_finish_however_low_the_limits_are() {
    for (store, file) in limited() {
        let mut change = store.change();
        let held = change.latch(&file, page(0)).unwrap();
        for _ in 0..2 * LIMIT / 4000 {
            change.write(held, 0, &[7; 4000]);
            change.commit_step().unwrap();
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn freed_frames_wake_one_waiter_however_many_queue() {
    const WAITERS: usize = 32;
    const RELEASES: usize = 100;
    let sleeps = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<usize>().unwrap()
    };
    let (_disk, store, _file) = new_store(1);
    let mut large = store.change();
    large.reserve(store.change_pages_max() - 1).unwrap();
    let wait = || {
        let before = sleeps();
        store.change().reserve(2).unwrap();
        sleeps() - before
    };
    let all_sleeps: usize = thread::scope(|scope| {
        let waiters = [(); WAITERS].map(|()| scope.spawn(wait));
        for _ in 0..RELEASES {
            thread::sleep(Duration::from_millis(1));
            store.change().reserve(1).unwrap();
        }
        drop(large);
        waiters.map(|waiter| waiter.join().unwrap()).iter().sum()
    });
    assert!(all_sleeps < WAITERS * RELEASES / 4, "{all_sleeps}");
}

#[test]
fn a_waiting_reservation_is_held_to_the_pool_as_it_is_now() {
    let (store, _file) = store_with(&options(&SimDisk::new(1)).pool(pool(64)), 1);
    let (quarter, mut first, mut second) =
        (store.change_pages_max() / 2, store.change(), store.change());
    first.reserve(quarter).and(second.reserve(quarter)).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| store.change().reserve(1).unwrap());
        thread::sleep(Duration::from_millis(20));
        store.pool().resize(32 * pagecache::PAGE_BYTES).unwrap();
        drop(first);
        thread::sleep(Duration::from_millis(20));
        let was_admitted = waiter.is_finished();
        drop(second);
        assert!(!was_admitted);
    });
}

#[test]
fn a_reservation_waits_for_its_frames_and_gives_them_all_back() {
    let (_disk, store, _file) = new_store(1);
    let (all, mut large) = (store.change_pages_max(), store.change());
    large.reserve(all).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| store.change().reserve(1).unwrap());
        thread::sleep(Duration::from_millis(20));
        assert!(!waiter.is_finished());
        drop(large);
    });
    let (mut first, mut second) = (store.change(), store.change());
    first.reserve(all - 1).and(second.reserve(1)).unwrap();
    drop(first);
    store.change().reserve(all - 1).unwrap();
}

//! What a store reports of its commits and syncs.

use std::thread;

use pagecache::fs::{IoKind, Ios};
use wal::Durability;

use crate::long_workload::OUTCOMES;
use crate::support::*;

#[test]
fn commits_count_once_each_and_steps_and_failures_do_not() {
    let (disk, store, file) = new_store(2);
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| bump(&file, 0, 1).unwrap())));
    assert_eq!(store.stats().commits, 3);

    let mut change = file.change();
    let held = change.latch(&file, page(0)).unwrap();
    change.write(held, 0, b"a step");
    change.commit_step().unwrap();
    change.write(held, usize::MAX, b"refused");
    change.commit().unwrap_err();
    file.change().commit().unwrap();
    assert_eq!(store.stats().commits, 3);

    for outcome in OUTCOMES {
        let long = store.long_change().unwrap();
        let own = long.join(&file).unwrap();
        (0..2).for_each(|number| _ = bump(&own, number, 1).unwrap());
        outcome.end(long);
        assert_eq!(store.stats().commits, 4, "{outcome:?}");
    }
    store.count_conflict();
    assert_eq!(store.stats().conflicts, 1);
    let stats = open(&disk.restart()).0.stats();
    assert_eq!((stats.commits, stats.conflicts), (0, 0));
}

#[test]
fn the_durable_position_and_the_syncs_move_only_with_a_sync() {
    let (_disk, store, file) = new_store(1);
    let synced = bump(&file, 0, 1).unwrap();
    let before = store.stats();
    let written = bump(&file.with_durability(Durability::Written), 0, 1).unwrap();
    assert_eq!((store.stats().durable_position, store.stats().syncs), (synced, before.syncs));
    (0..2).for_each(|_| store.wait(written, Durability::Sync).unwrap());
    assert_eq!((store.stats().durable_position, store.stats().syncs), (written, before.syncs + 1));
}

#[test]
fn a_slow_sync_shows_in_the_total_and_the_longest() {
    let (disk, store, file) = new_store(1);
    let before = store.stats();
    disk.before(Ios::of(IoKind::Sync).path_contains(".seg"), |_, _| thread::sleep(A_WHILE));
    (0..2).for_each(|_| _ = bump(&file, 0, 1).unwrap());
    let after = store.stats();
    assert!(after.sync_time - before.sync_time >= 2 * A_WHILE);
    assert!(after.sync_time_max >= A_WHILE && after.sync_time_max <= after.sync_time - A_WHILE);
}

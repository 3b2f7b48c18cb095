//! Lookups and changes interleaved with changes and resizes. Here a table has two locks. With up
//! to twenty frames it has two buckets, and with forty it has four.

use loom::thread;

use crate::{BufTable, FrameId, SizeError, TableOptions};

/// Its first word chooses the bucket and the lock. All keys have one fingerprint.
type Key = [u32; 3];
type Table = BufTable<Key, fn(&Key) -> u64>;

const STAYS: Key = [0, 0, 0];
const MOVES: Key = [2, 0, 0];

fn frame(number: u32) -> FrameId {
    FrameId::new(number)
}

/// Runs `writer` beside `reader` on a table with `keys` in its first frames, then `after`.
fn check<W: 'static, R: 'static>(
    preemptions: usize,
    (frames, keys): (usize, Vec<Key>),
    writer: fn(&Table) -> W,
    reader: impl Fn(&Table) -> R + Copy + Send + Sync + 'static,
    after: impl Fn(&Table, W, R) + Send + Sync + 'static,
) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(preemptions), 20_000);
    model.check(move || {
        let hash: fn(&Key) -> u64 = |key| key[0].into();
        let table = TableOptions::new(frames).frames_max(40).hasher(hash).build().unwrap();
        for (key, number) in keys.iter().zip(0..) {
            table.insert(key, frame(number)).unwrap();
        }
        let handle = table.clone();
        let reading = thread::spawn(move || reader(&handle));
        let written = writer(&table);
        after(&table, written, reading.join().unwrap());
    });
}

/// Checks that the last of the keys is found, whatever `writer` is doing.
fn last_key_is_found(frames: usize, keys: Vec<Key>, writer: fn(&Table)) {
    let (key, holder) = (keys[keys.len() - 1], frame(keys.len() as u32 - 1));
    for find in [Table::lookup, Table::hint] {
        let reader = move |table: &Table| find(table, &key);
        // A thread that only reads needs no preemption: loom shows it each stale value in turn.
        check(0, (frames, keys.clone()), writer, reader, move |table, (), found| {
            assert_eq!((found, table.lookup(&key)), (Some(holder), Some(holder)));
        });
    }
}

fn colliding(count: u32) -> Vec<Key> {
    (0..count).map(|number| [0, number, 0]).collect()
}

#[test]
fn a_key_is_found_while_its_bucket_splits() {
    last_key_is_found(20, vec![MOVES], |table| table.resize(40).unwrap());
    last_key_is_found(20, vec![MOVES, STAYS], |table| table.resize(40).unwrap());
}

#[test]
fn a_key_is_found_while_its_bucket_is_merged_and_released() {
    last_key_is_found(40, vec![MOVES], |table| table.resize(20).unwrap());
}

#[test]
fn a_key_is_found_though_the_table_returns_to_its_old_size() {
    last_key_is_found(20, vec![MOVES], |table| {
        [40, 20].iter().for_each(|&n| table.resize(n).unwrap())
    });
    last_key_is_found(40, vec![MOVES], |table| {
        [20, 40].iter().for_each(|&n| table.resize(n).unwrap())
    });
}

#[test]
fn a_key_is_found_while_it_moves_to_an_overflow_bucket() {
    last_key_is_found(40, colliding(12), |table| {
        assert_eq!(table.insert(&[0, 99, 0], frame(12)), Ok(None));
    });
}

#[test]
fn a_key_is_found_while_its_overflow_bucket_is_freed() {
    last_key_is_found(40, colliding(13), |table| assert!(table.remove(&STAYS, frame(0))));
}

#[test]
fn halves_of_two_keys_are_not_taken_for_a_third() {
    last_key_is_found(20, vec![[0, 1, 1], [0, 1, 2]], |table| {
        assert!(table.remove(&[0, 1, 1], frame(0)));
        assert_eq!(table.insert(&[0, 2, 2], frame(0)), Ok(None));
    });
}

#[test]
fn changes_during_a_split_are_kept() {
    let replace = |table: &Table| {
        assert!(table.remove(&MOVES, frame(0)));
        assert_eq!(table.insert(&[2, 1, 1], frame(0)), Ok(None));
    };
    check(
        3,
        (20, vec![MOVES]),
        |table| table.resize(40).unwrap(),
        replace,
        |table, (), ()| {
            assert_eq!((table.lookup(&MOVES), table.lookup(&[2, 1, 1])), (None, Some(frame(0))));
        },
    );
}

#[test]
fn an_insert_and_a_shrink_cannot_both_have_a_frame() {
    let insert = |table: &Table| table.insert(&MOVES, frame(1)).is_ok();
    check(
        3,
        (2, Vec::new()),
        |table| table.resize(1),
        insert,
        |table, shrunk, inserted| {
            assert_eq!(inserted, matches!(shrunk, Err(SizeError::FrameInUse { .. })));
            assert_eq!(table.lookup(&MOVES), inserted.then_some(frame(1)));
        },
    );
}

#[test]
fn halves_of_two_keys_are_not_taken_for_a_third_when_another_lock_reuses_the_frame() {
    // The lookup starts last, so that loom runs it after both writers and shows it stale values.
    let evict = |table: &Table| {
        let handle = table.clone();
        let reading = thread::spawn(move || handle.lookup(&[0, 1, 2]));
        assert!(table.remove(&[0, 1, 1], frame(0)));
        reading.join().unwrap()
    };
    let reuse = |table: &Table| table.insert(&[1, 2, 2], frame(0)).is_ok();
    check(1, (20, vec![[0, 1, 1]]), evict, reuse, |table, found, reused| {
        assert_eq!((found, table.lookup(&[0, 1, 1])), (None, None));
        assert_eq!(table.lookup(&[1, 2, 2]), reused.then_some(frame(0)));
    });
}

#[test]
fn inserts_under_different_locks_cannot_both_have_a_frame() {
    check(
        3,
        (20, Vec::new()),
        |table| table.insert(&[0, 1, 1], frame(0)).is_ok(),
        |table| table.insert(&[1, 2, 2], frame(0)).is_ok(),
        |table, first, second| {
            assert_ne!(first, second);
            assert_eq!(table.lookup(&[0, 1, 1]), first.then_some(frame(0)));
            assert_eq!(table.lookup(&[1, 2, 2]), second.then_some(frame(0)));
        },
    );
}

#[test]
fn a_key_is_not_overwritten_by_the_one_that_another_lock_had_in_its_frame() {
    let come_and_go = |table: &Table| {
        if table.insert(&[0, 1, 1], frame(0)).is_ok() {
            assert!(table.remove(&[0, 1, 1], frame(0)));
        }
    };
    let reuse = |table: &Table| table.insert(&[1, 2, 2], frame(0)).is_ok();
    check(3, (20, Vec::new()), come_and_go, reuse, |table, (), reused| {
        assert_eq!(table.lookup(&[1, 2, 2]), reused.then_some(frame(0)));
    });
}

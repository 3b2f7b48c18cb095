//! Lookups and changes interleaved with changes and resizes. Here a table has two queues.

use loom::thread;

use crate::{BufTable, FrameId, SizeError, TableOptions};

/// The lowest bit of its first word chooses the queue, and the next the bucket in a large table. All
/// keys have one fingerprint.
type Key = [u32; 3];
type Table = BufTable<Key, fn(&Key) -> u64>;

/// The frames of a table of two buckets, and of one of four.
const SMALL: usize = 14;
const LARGE: usize = 26;

const STAYS: Key = [0, 0, 0];
const MOVES: Key = [2, 0, 0];

/// Undoes what the table does to a hash, so that a model can say where its keys lie.
const UNSPREAD: u32 = 0xebb3_4377;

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
        let hash: fn(&Key) -> u64 = |key| key[0].reverse_bits().wrapping_mul(UNSPREAD).into();
        let table = TableOptions::new(frames).frames_max(LARGE).hasher(hash).build().unwrap();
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
fn a_key_is_found_while_a_sweep_moves_it_up() {
    last_key_is_found(SMALL, vec![MOVES], |table| table.resize(LARGE).unwrap());
    last_key_is_found(SMALL, vec![MOVES, STAYS], |table| table.resize(LARGE).unwrap());
}

#[test]
fn a_key_is_found_while_a_sweep_moves_it_down_and_releases_its_slot() {
    last_key_is_found(LARGE, vec![MOVES], |table| table.resize(SMALL).unwrap());
}

#[test]
fn a_key_is_found_though_the_table_returns_to_its_old_size() {
    last_key_is_found(SMALL, vec![MOVES], |table| {
        [LARGE, SMALL].iter().for_each(|&n| table.resize(n).unwrap())
    });
    last_key_is_found(LARGE, vec![MOVES], |table| {
        [SMALL, LARGE].iter().for_each(|&n| table.resize(n).unwrap())
    });
}

#[test]
fn a_key_is_found_while_it_moves_to_an_overflow_bucket() {
    last_key_is_found(LARGE, colliding(12), |table| {
        assert_eq!(table.insert(&[0, 99, 0], frame(12)), Ok(None));
    });
}

#[test]
fn a_key_is_found_while_its_overflow_bucket_is_freed() {
    last_key_is_found(LARGE, colliding(13), |table| assert!(table.remove(&STAYS, frame(0))));
}

#[test]
fn a_key_in_an_overflow_bucket_is_found_beside_a_lock_that_changes_nothing() {
    let lose_a_race = |table: &Table| table.insert(&STAYS, frame(20));
    check(
        2,
        (LARGE, colliding(13)),
        lose_a_race,
        |table| table.lookup(&[0, 12, 0]),
        |_, lost, found| {
            assert_eq!((lost, found), (Ok(Some(frame(0))), Some(frame(12))));
        },
    );
}

#[test]
fn halves_of_two_keys_are_not_taken_for_a_third() {
    last_key_is_found(SMALL, vec![[0, 1, 1], [0, 1, 2]], |table| {
        assert!(table.remove(&[0, 1, 1], frame(0)));
        assert_eq!(table.insert(&[0, 2, 2], frame(0)), Ok(None));
    });
}

#[test]
fn changes_during_a_sweep_are_kept() {
    let replace = |table: &Table| {
        assert!(table.remove(&MOVES, frame(0)));
        assert_eq!(table.insert(&[2, 1, 1], frame(0)), Ok(None));
    };
    check(
        3,
        (SMALL, vec![MOVES]),
        |table| table.resize(LARGE).unwrap(),
        replace,
        |table, (), ()| {
            assert_eq!((table.lookup(&MOVES), table.lookup(&[2, 1, 1])), (None, Some(frame(0))));
        },
    );
}

#[test]
fn changes_during_a_sweep_down_are_kept() {
    let replace = |table: &Table| {
        assert!(table.remove(&[1, 0, 0], frame(0)));
        assert_eq!(table.insert(&[1, 1, 1], frame(0)), Ok(None));
    };
    let shrink = |table: &Table| table.resize(SMALL).unwrap();
    check(2, (LARGE, vec![[1, 0, 0], MOVES]), shrink, replace, |table, (), ()| {
        let found = [[1, 0, 0], [1, 1, 1], MOVES].map(|key| table.lookup(&key));
        assert_eq!(found, [None, Some(frame(0)), Some(frame(1))]);
    });
}

#[test]
fn of_two_loaders_of_one_page_exactly_one_wins() {
    let [first, second]: [fn(&Table) -> _; 2] =
        [|table| table.insert(&STAYS, frame(0)), |table| table.insert(&STAYS, frame(1))];
    check(3, (SMALL, Vec::new()), first, second, |table, first, second| {
        let winner = table.lookup(&STAYS);
        assert!([[Ok(None), Ok(winner)], [Ok(winner), Ok(None)]].contains(&[first, second]));
        assert_eq!((winner.is_some(), table.len()), (true, 1));
    });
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
    check(1, (SMALL, vec![[0, 1, 1]]), evict, reuse, |table, found, reused| {
        assert_eq!((found, table.lookup(&[0, 1, 1])), (None, None));
        assert_eq!(table.lookup(&[1, 2, 2]), reused.then_some(frame(0)));
    });
}

#[test]
fn inserts_under_different_locks_cannot_both_have_a_frame() {
    check(
        3,
        (SMALL, Vec::new()),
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
    check(3, (SMALL, Vec::new()), come_and_go, reuse, |table, (), reused| {
        assert_eq!(table.lookup(&[1, 2, 2]), reused.then_some(frame(0)));
    });
}

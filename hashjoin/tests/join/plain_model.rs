//! Plain rows against nested loops.

use std::sync::Mutex;

use hashjoin::plain::{Key, Plain, Rows};
use hashjoin::{Builder, Join, JoinOptions, Stats};

use crate::model::{Case, batches, quickcheck, rows_of, sorted};

on_every_arm!(
    integer_keys_agree_with_nested_loops,
    byte_keys_agree_with_nested_loops,
    rows_inserted_singly_are_found_singly,
    a_table_regrows_after_an_underestimate,
);

fn check<K: Key + ?Sized>(
    case: &Case,
    arm: &JoinOptions,
    push: impl Fn(&mut Rows<K>, u32, u64),
) -> Stats {
    let mut rng = fastrand::Rng::with_seed(case.seed);
    let (input_rows, batch_rows) = ([7, 500, 20_000][rng.usize(..3)], [5, 8192][rng.usize(..2)]);
    let join = case.plain_join::<K>(case.options(arm).batch_rows(batch_rows));
    let [left, right] = [&case.left, &case.right].map(|keys| batches(keys, input_rows, &push));
    let rows = Mutex::new(Vec::new());
    let stats = join.run(left, right, |matches| {
        assert!((1..=batch_rows).contains(&matches.len()));
        rows.lock().unwrap().extend(rows_of(&matches));
        Ok(())
    });
    let (stats, rows) = (stats.unwrap(), rows.into_inner().unwrap());
    assert_eq!(stats.build_rows + stats.probe_rows, (case.left.len() + case.right.len()) as u64);
    assert_eq!(stats.output_rows, rows.len() as u64);
    case.assert_gives(rows);
    stats
}

fn integer_keys_agree_with_nested_loops(arm: JoinOptions) {
    quickcheck(150, |case| {
        let stride = [1, -0x1234_5678_9abc_def1][case.seed as usize / 2 % 2];
        let key = |key: u32| (i64::from(key) - 50).wrapping_mul(stride);
        check(case, &arm, |rows, id, value| rows.push(&key(id), value))
    });
}

fn byte_keys_agree_with_nested_loops(arm: JoinOptions) {
    let key = |key: u32| format!("{key}.").repeat(key as usize % 3 + usize::from(key > 0));
    quickcheck(80, |case| check::<str>(case, &arm, |rows, id, value| rows.push(&key(id), value)));
}

/// The sizes lie around a group of 32, a chunk of 682 and a first piece of 4,096.
fn rows_inserted_singly_are_found_singly(arm: JoinOptions) {
    let arm = arm.expected_build_rows(1 << 16);
    for rows in [0, 1, 31, 32, 33, 681, 682, 683, 4096, 4097, 6000] {
        let mut numbers = Join::plain::<i64>(arm.clone()).unwrap().builder();
        let mut texts = Join::plain::<str>(arm.clone()).unwrap().builder();
        for row in 0..rows {
            numbers.insert(&(row as i64 / 2 * 1000), row).unwrap();
            texts.insert(&format!("key {}", row / 2), row).unwrap();
        }
        numbers.insert_null(7).unwrap();
        texts.insert_null(7).unwrap();
        let (numbers, texts) = (numbers.finish().unwrap(), texts.finish().unwrap());
        assert_eq!(numbers.stats().build_rows, rows + 1);
        assert_eq!(texts.get("").unwrap().count(), 0);
        for key in 0..rows + 2 {
            let expected: Vec<_> = (2 * key..rows.min(2 * key + 2)).collect();
            assert_eq!(sorted(numbers.get(&(key as i64 * 1000)).unwrap().collect()), expected);
            assert_eq!(sorted(texts.get(&format!("key {key}")).unwrap().collect()), expected);
        }
    }
}

fn a_table_regrows_after_an_underestimate(arm: JoinOptions) {
    const ROWS: u64 = 150_000;
    for threads in [1, 3] {
        let first = Join::plain::<i64>(arm.clone().expected_build_rows(1 << 16)).unwrap().builder();
        let mut builders: Vec<_> = (1..threads).map(|_| first.fork()).collect();
        builders.push(first);
        let table = std::thread::scope(|scope| {
            let fill = |(first, mut builder): (u64, Builder<Plain<i64>>)| {
                scope.spawn(move || {
                    for row in (first..ROWS).step_by(threads) {
                        builder.insert(&(row as i64 * 77), row).unwrap();
                    }
                    builder.close().unwrap()
                })
            };
            let fillers: Vec<_> = (0..).zip(builders).map(fill).collect();
            let linkers: Vec<_> = fillers.into_iter().flat_map(|it| it.join().unwrap()).collect();
            let [linker] = linkers.try_into().expect("only the last to close gets it");
            for helper in (1..threads).map(|_| linker.clone()) {
                scope.spawn(|| helper.finish().unwrap());
            }
            linker.finish().unwrap()
        });
        assert!((0..ROWS).all(|row| table.get(&(row as i64 * 77)).unwrap().eq([row])));
    }
}

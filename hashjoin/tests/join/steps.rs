//! Callers with a scheduler of their own.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hashjoin::plain::{Matches, Plain};
use hashjoin::{Error, Join, JoinKind, JoinOptions, Prober, Side, Step, Table};

use crate::model::{Case, Row, TINY_BUDGET, integer_batches, keys, rows_of};

on_every_arm!(
    workers_may_arrive_late_and_leave_early_in_every_step,
    probers_of_one_table_do_not_see_each_others_matches,
);

fn pull(rows: &mut Vec<Row>, mut next: impl FnMut() -> hashjoin::Result<Option<Matches>>) {
    while let Some(matches) = next().unwrap() {
        rows.extend(rows_of(&matches));
    }
}

fn full_join(budget: Option<usize>) -> Case {
    let (left, right) =
        (keys((0..9000).map(|row| row / 2 * 9)), keys((0..1500).map(|row| row * 30)));
    Case { kind: JoinKind::Full, budget, extra_threads: 1, left, right, ..Case::default() }
}

/// Every batch and every task goes to a new worker, which leaves once another has come.
fn workers_may_arrive_late_and_leave_early_in_every_step(arm: JoinOptions) {
    for case in [None, Some(TINY_BUDGET)].map(full_join) {
        let mut builder = case.plain_join(case.options(&arm)).builder();
        for batch in integer_batches(&case.left) {
            builder.push(batch.unwrap()).unwrap();
            drop(builder.fork());
            let late = builder.fork();
            assert!(std::mem::replace(&mut builder, late).close().unwrap().is_none());
        }
        let linker = builder.close().unwrap().unwrap();
        while linker.clone().step().unwrap() {}
        let (table, mut rows) = (linker.table().unwrap(), Vec::new());
        assert_eq!(linker.finish().unwrap().stats().spilled_bytes > 0, case.budget.is_some());

        let mut prober = table.prober();
        for batch in integer_batches(&case.right) {
            prober.push(batch.unwrap()).unwrap();
            pull(&mut rows, || prober.next_batch());
            drop(prober.fork());
            let late = prober.fork();
            assert!(std::mem::replace(&mut prober, late).close().unwrap().is_none());
        }
        let mut early = prober.close().unwrap().unwrap();
        rows.extend(rows_of(&early.next_batch().unwrap().unwrap()));
        let mut late = early.fork();
        pull(&mut rows, || late.next_batch());
        drop(late);
        pull(&mut rows, || early.next_batch());
        case.assert_gives(rows);
    }
}

fn probe(table: &Table<Plain<i64>>, keys: &[Option<u32>]) -> Vec<Row> {
    let (mut prober, mut rows) = (table.prober(), Vec::new());
    integer_batches(keys).into_iter().for_each(|batch| prober.push(batch.unwrap()).unwrap());
    pull(&mut rows, || prober.next_batch());
    let mut remainder = prober.close().unwrap().unwrap();
    pull(&mut rows, || remainder.next_batch());
    rows
}

fn probers_of_one_table_do_not_see_each_others_matches(arm: JoinOptions) {
    for case in [None, Some(TINY_BUDGET)].map(full_join) {
        let mut builder = case.plain_join(case.options(&arm)).builder();
        integer_batches(&case.left)
            .into_iter()
            .for_each(|rows| builder.push(rows.unwrap()).unwrap());
        let table = builder.finish().unwrap();
        case.assert_gives(probe(&table, &case.right));
        std::thread::scope(|scope| {
            for right in [keys(0..100), keys(100..300)] {
                let (case, table) = (Case { right, ..case.clone() }, &table);
                scope.spawn(move || case.assert_gives(probe(table, &case.right)));
            }
        });
    }
}

#[test]
fn a_step_returns_although_the_filter_rejects_everything() {
    let join = Join::plain_filtered::<i64>(JoinOptions::new(), |_, _| false).unwrap();
    let (mut builder, hot) = (join.builder(), vec![1; 1_000_000]);
    builder.insert_slice(&hot, &vec![0; hot.len()]).unwrap();
    let mut prober = builder.finish().unwrap().prober();
    prober.push_slice(&hot, &vec![0; hot.len()]).unwrap();
    assert!((0..10).all(|_| matches!(prober.step(), Ok(Step::Working))));
}

fn prober(kind: JoinKind) -> Prober<Plain<i64>> {
    let mut builder = Join::plain::<i64>(JoinOptions::new().kind(kind)).unwrap().builder();
    builder.insert(&1, 0).unwrap();
    builder.finish().unwrap().prober()
}

#[test]
fn a_fork_that_is_dropped_with_rows_fails_those_that_need_them() {
    let builder = Join::plain::<i64>(JoinOptions::new()).unwrap().builder();
    builder.fork().insert(&1, 1).unwrap();
    assert!(matches!(builder.finish(), Err(Error::Abandoned)));

    let [inner, anti] = [JoinKind::Inner, JoinKind::Anti(Side::Left)].map(prober);
    inner.fork().push_slice(&[1], &[1]).unwrap();
    anti.fork().push_slice(&[1], &[1]).unwrap();
    assert!(inner.close().is_ok());
    assert!(matches!(anti.close(), Err(Error::Abandoned)));
}

#[test]
fn calls_out_of_turn_are_refused() {
    let builder = Join::plain::<i64>(JoinOptions::new()).unwrap().builder();
    let _open = builder.fork();
    assert!(matches!(builder.finish(), Err(Error::Invalid(_))));

    let mut unpulled = prober(JoinKind::Inner);
    assert!(matches!(unpulled.push_slice(&[1, 2], &[1]), Err(Error::Invalid(_))));
    unpulled.push_slice(&[1], &[1]).unwrap();
    assert!(matches!(unpulled.close(), Err(Error::Invalid(_))));
}

#[test]
fn a_join_does_not_go_on_without_the_rows_that_a_panic_cost() {
    for budget in [usize::MAX, TINY_BUDGET] {
        let options = JoinOptions::new().budget_bytes(budget);
        let join = Join::plain_filtered::<i64>(options, |_, _| panic!("filter")).unwrap();
        let mut builder = join.builder();
        (0..20_000).for_each(|key| builder.insert(&key, 0).unwrap());
        let mut prober = builder.finish().unwrap().prober();
        prober.push_slice(&[1], &[1]).unwrap();
        let after = if catch_unwind(AssertUnwindSafe(|| prober.next_batch())).is_err() {
            prober.next_batch()
        } else {
            let mut remainder = prober.close().unwrap().unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| remainder.next_batch())).is_err());
            remainder.next_batch()
        };
        assert!(matches!(after, Err(Error::Abandoned)));
    }
}

#[test]
fn matches_come_in_the_order_of_the_build_rows_if_one_thread_made_the_table() {
    for spread in [1, 40, 1 << 40] {
        let mut builder = Join::plain::<i64>(JoinOptions::new().seed(1)).unwrap().builder();
        (0..100_000).for_each(|row| builder.insert(&(row % 500 * spread), row as u64).unwrap());
        let (mut prober, mut rows) = (builder.finish().unwrap().prober(), Vec::new());
        prober.push_slice(&[7 * spread, 3 * spread], &[0, 1]).unwrap();
        pull(&mut rows, || prober.next_batch());
        assert!(rows.len() == 400 && rows.is_sorted_by_key(|&(left, right, _)| (right, left)));
    }
}

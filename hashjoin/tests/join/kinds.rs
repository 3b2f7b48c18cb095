//! What each kind of join returns, and in what order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashjoin::{Join, JoinKind, JoinOptions, Side};

use crate::model::{Case, KINDS, Row, TINY_BUDGET, integer_batches, keys, rows_of, run};

on_every_arm!(
    not_in_differs_from_not_exists_on_nulls,
    one_null_in_one_partition_empties_not_in,
    output_follows_the_probe_rows_and_then_the_build_rows,
    a_hot_key_on_both_sides_of_a_semi_join_is_not_quadratic,
);

fn not_in_differs_from_not_exists_on_nulls(arm: JoinOptions) {
    let outer = [Some(1), Some(2), None];
    for build_side in [Side::Left, Side::Right] {
        let survivors = |kind: fn(Side) -> JoinKind, inner: &[Option<u32>]| -> Vec<_> {
            let options = arm.clone().kind(kind(Side::Left)).build_side(build_side);
            let (rows, _) = run(&Join::plain(options).unwrap(), &outer, inner).unwrap();
            rows.iter().map(|row| outer[row.0.unwrap() as usize]).collect()
        };
        assert_eq!(survivors(JoinKind::Anti, &[Some(2), None]), [Some(1), None]);
        assert_eq!(survivors(JoinKind::NullAwareAnti, &[Some(2), None]), []);
        assert_eq!(survivors(JoinKind::NullAwareAnti, &[Some(2)]), [Some(1)]);
        assert_eq!(survivors(JoinKind::Anti, &[]), outer);
        assert_eq!(survivors(JoinKind::NullAwareAnti, &[]), outer);
    }
}

#[test]
fn the_filter_of_not_in_judges_null_keys_unless_told_not_to() {
    let survivors = |filters_null_keys, inner: &[Option<u32>]| {
        let options = JoinOptions::new().kind(JoinKind::NullAwareAnti(Side::Left));
        let join = Join::plain_filtered(options.filters_null_keys(filters_null_keys), |_, _| false);
        run(&join.unwrap(), &[Some(1), None], inner).unwrap().0.len()
    };
    assert_eq!([true, false].map(|filters| survivors(filters, &[Some(1)])), [2, 1]);
    assert_eq!([true, false].map(|filters| survivors(filters, &[Some(1), None])), [2, 0]);
}

fn one_null_in_one_partition_empties_not_in(arm: JoinOptions) {
    let (left, mut right) = (keys(0..12_000), keys(6_000..18_000));
    let survivors = |right: &[Option<u32>], build_side| {
        let options = arm.clone().kind(JoinKind::NullAwareAnti(Side::Left)).threads(2);
        let options = options.build_side(build_side).budget_bytes(2 * TINY_BUDGET);
        let (rows, stats) = run(&Join::plain(options).unwrap(), &left, right).unwrap();
        assert!(stats.spilled_bytes > 0);
        rows.len()
    };
    assert_eq!([Side::Left, Side::Right].map(|side| survivors(&right, side)), [6_000; 2]);
    right.push(None);
    assert_eq!([Side::Left, Side::Right].map(|side| survivors(&right, side)), [0; 2]);
}

fn output_follows_the_probe_rows_and_then_the_build_rows(arm: JoinOptions) {
    let left = keys((0..3000).map(|row| row * 7 % 1100));
    let right = keys((0..2500).map(|row| 500 + row * 13 % 900));
    for (kind, filtered) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let case =
            Case { kind, filtered, left: left.clone(), right: right.clone(), ..Case::default() };
        let join = case.plain_join(case.options(&arm).batch_rows(100));
        let batches = join.stream(integer_batches(&left), integer_batches(&right));
        let rows: Vec<Row> =
            batches.flat_map(|it| rows_of(&it.unwrap()).collect::<Vec<_>>()).collect();
        let place = |&(build, probe, _): &Row| (probe.is_none(), probe.or(build));
        assert!(rows.is_sorted_by_key(place), "{case:?}");
        case.assert_gives(rows);
    }
}

/// Without the short cuts these are 40 billion candidates each.
fn a_hot_key_on_both_sides_of_a_semi_join_is_not_quadratic(arm: JoinOptions) {
    let hot = vec![Some(5); 200_000];
    for side in [Side::Left, Side::Right] {
        let options = arm.clone().kind(JoinKind::Semi(side)).nulls_equal(true);
        assert_eq!(run(&Join::plain(options).unwrap(), &hot, &hot).unwrap().0.len(), hot.len());
    }
    let calls = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&calls);
    let join = Join::plain_filtered(arm.kind(JoinKind::Semi(Side::Right)), move |left, _| {
        counted.fetch_add(1, Relaxed);
        left % 4 == 2
    });
    assert_eq!(run(&join.unwrap(), &hot, &hot).unwrap().0.len(), hot.len());
    assert!(calls.load(Relaxed) <= 4 * hot.len() as u64);
}

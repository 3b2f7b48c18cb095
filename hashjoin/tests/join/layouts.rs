//! The layout is chosen from the keys, and a table offers a filter of them.

use std::sync::Arc;

use hashjoin::arrow::arrow_array::UInt32Array;
use hashjoin::plain::Plain;
use hashjoin::{Join, JoinKind, JoinOptions, Layout, Side, Table};

use crate::arrow_model::check;
use crate::model::{Case, TINY_BUDGET, keys, run};

on_every_arm!(the_key_filter_passes_every_key_and_few_others);

fn table(options: JoinOptions, keys: impl IntoIterator<Item = i64>) -> Table<Plain<i64>> {
    let mut builder = Join::plain::<i64>(options).unwrap().builder();
    builder.push(keys.into_iter().zip(0..).collect()).unwrap();
    builder.finish().unwrap()
}

#[test]
fn the_layout_follows_from_the_keys() {
    let layout = |key: fn(i64) -> i64| {
        let table = table(JoinOptions::new().seed(1), (0..20_000).map(key));
        assert!((0..20_000).all(|row| table.get(&key(row)).unwrap().any(|it| it == row as u64)));
        table.stats().layout.unwrap()
    };
    assert_eq!(layout(|row| row * 1000), Layout::Unique);
    assert_eq!(layout(|row| 5_000 - row), Layout::Dense);
    assert_eq!(layout(|row| i64::MAX - row), Layout::Dense);
    assert_eq!(layout(|row| [i64::MIN + row, i64::MAX - row][row as usize % 2]), Layout::Unique);
    assert_eq!(layout(|row| row / 10 * 10_000), Layout::Unchained);
    assert_eq!(layout(|row| row / 10), Layout::DenseUnchained);
    assert_eq!(layout(|row| row * 7 - 50_000), Layout::Ranked);
    assert_eq!(layout(|row| i64::MAX - row * 400), Layout::Ranked);
    assert_eq!(layout(|row| row / 10 * 70), Layout::RankedUnchained);
    // A single repeat, which only shows as the last row goes in.
    assert_eq!(layout(|row| row % 19_999 * 1000), Layout::Unchained);
    assert_eq!(layout(|row| row % 19_999), Layout::DenseUnchained);
    assert_eq!(layout(|row| row % 19_999 * 7), Layout::RankedUnchained);
}

#[test]
fn a_ranked_table_matches_its_keys_and_none_beside_or_beyond_them() {
    for (copies, layout) in [(1, Layout::Ranked), (2, Layout::RankedUnchained)] {
        // Enough range for several slices, which threads rank in any order.
        let left = keys((0..30_000 * copies).map(|row| 990 + row / copies * 165));
        let mut right = keys((0..100_000).map(|row| row * 55));
        right[21] = None;
        let join = Join::plain(JoinOptions::new().threads(2).seed(1)).unwrap();
        let (mut rows, stats) = run(&join, &left, &right).unwrap();
        rows.sort_unstable();
        assert_eq!(stats.layout, Some(layout));
        let copies = u64::from(copies);
        let pairs = (0..30_000 * copies).map(|row| (Some(row), Some(18 + row / copies * 3), None));
        assert!(rows.into_iter().eq(pairs.filter(|pair| pair.1 != Some(21))));
    }
}

#[test]
fn an_index_without_padding_takes_at_most_42_bytes_a_row() {
    for stride in [1, 7, 95, 400, 1 << 30] {
        let bytes = |pads| {
            let keys = (0..17_000).map(|row| row * stride);
            table(JoinOptions::new().pads_index(pads), keys).footprint().unwrap().index_bytes
        };
        assert!((8 * 17_000..=42 * 17_000).contains(&bytes(false)), "{stride}");
        assert!(bytes(true) <= 42 * 17_000 + (2 << 20), "{stride}");
    }
}

#[test]
fn a_large_table_loses_no_match_once_probes_go_through_its_filter() {
    let left = keys((0..200_000).map(|row| row * 1000));
    let right = keys((0..500_000).map(|row| row * 300));
    let (rows, _) = run(&Join::plain(JoinOptions::new().seed(1)).unwrap(), &left, &right).unwrap();
    assert!(rows.into_iter().eq((0..50_000).map(|hit| (Some(hit * 3), Some(hit * 10), None))));
}

fn the_key_filter_passes_every_key_and_few_others(arm: JoinOptions) {
    for (stride, budget) in
        [(2, usize::MAX), (9, usize::MAX), (1000, usize::MAX), (1000, TINY_BUDGET)]
    {
        let keys = (-2000..4000).map(|key| key * stride);
        let table = table(arm.clone().budget_bytes(budget), keys.clone());
        assert_eq!(table.stats().spilled_bytes > 0, budget == TINY_BUDGET);
        assert_eq!(table.footprint().is_none(), budget == TINY_BUDGET);
        let filter = table.key_filter().unwrap().unwrap();
        assert_eq!(filter.range(), Some(-2000 * stride..=3999 * stride));
        assert!(keys.clone().all(|key| filter.may_contain(&key)));
        assert!(keys.filter(|key| filter.may_contain(&(key + 1))).count() < 6000 / 25);
    }
    assert_eq!(table(arm.clone(), [3, -8]).key_filter().unwrap().unwrap().range(), Some(-8..=3));
    assert_eq!(table(arm, []).key_filter().unwrap().unwrap().range(), None);
}

#[test]
fn there_is_no_key_filter_where_dropping_probe_rows_changes_the_answer() {
    use JoinKind::{Anti, Full, Mark, NullAwareAnti, Right};
    let (build, probe) = (Side::Left, Side::Right);
    for kind in [Right, Full, Anti(probe), Mark(probe), NullAwareAnti(probe), NullAwareAnti(build)]
    {
        assert!(table(JoinOptions::new().kind(kind), [1]).key_filter().unwrap().is_none());
    }
}

#[test]
fn the_range_of_unsigned_keys_may_span_the_sign_bit() {
    let mut builder = Join::plain::<u64>(JoinOptions::new().nulls_equal(true)).unwrap().builder();
    builder.insert_slice(&[u64::MAX, 3], &[0, 0]).unwrap();
    let filter = builder.finish().unwrap().key_filter().unwrap().unwrap();
    assert_eq!(filter.range(), Some(3..=u64::MAX));
}

#[test]
fn only_a_table_that_nobody_can_ask_for_repeats_drops_them() {
    for (gap, with_runs, without) in [
        (1, Layout::DenseUnchained, Layout::Dense),
        (70, Layout::RankedUnchained, Layout::Ranked),
        (10_000, Layout::Unchained, Layout::Unique),
    ] {
        let left = keys((0..3_000).map(|row| row % 1_000 * gap));
        let right = keys((500..1_500).map(|row| row * gap));
        let column = |keys: &[Option<u32>]| vec![Arc::new(UInt32Array::from(keys.to_vec())) as _];
        for (kind, filtered, layout) in [
            (JoinKind::Semi(Side::Right), false, without),
            (JoinKind::Anti(Side::Right), false, without),
            (JoinKind::Mark(Side::Right), false, without),
            (JoinKind::Semi(Side::Right), true, with_runs),
            (JoinKind::Semi(Side::Left), false, with_runs),
        ] {
            let (left, right) = (left.clone(), right.clone());
            let case = Case { kind, filtered, left, right, extra_threads: 1, ..Case::default() };
            let stats =
                check(&case, &JoinOptions::new(), column(&case.left), column(&case.right), 1);
            assert_eq!(stats.layout, Some(layout), "{case:?}");
        }
    }
    let plain = table(JoinOptions::new().kind(JoinKind::Semi(Side::Right)), [7, 7, 7]);
    assert_eq!(plain.get(&7).unwrap().count(), 3);
}

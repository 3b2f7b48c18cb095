//! Narrow payloads live in the table, and come out of it as they went in.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::*;
use hashjoin::arrow::arrow_schema::DataType::FixedSizeBinary;
use hashjoin::plain::Rows;
use hashjoin::{Error, Join, JoinKind, JoinOptions, Side};

use crate::arrow_model::{check, numbered};
use crate::arrow_payload::{integers, some};
use crate::model::{Case, TINY_BUDGET, keys};

/// Booleans, NULLs, and binaries of each width up to 8. All are slices, at an odd offset.
fn narrow_columns(rows: i32) -> Vec<ArrayRef> {
    let (all, rng) = (0..rows + 3, &mut Rng::with_seed(1));
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(all.clone().map(|row| some(row).map(|_| rng.bool())).collect::<BooleanArray>()),
        Arc::new(all.clone().map(|_| Some(rng.bool())).collect::<BooleanArray>()),
        Arc::new(BooleanArray::from(vec![true; all.len()])),
        Arc::new(BooleanArray::from(vec![false; all.len()])),
        Arc::new(NullArray::new(all.len())),
    ];
    for width in 0..=8 {
        // Eight random bytes leave no bit for NULL.
        let values = all.clone().map(|row| {
            (width == 8 || some(row).is_some()).then(|| rng.u64(..).to_le_bytes()[..width].to_vec())
        });
        let binaries = FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, width as i32);
        columns.push(Arc::new(binaries.unwrap()));
    }
    columns.iter().map(|column| column.slice(3, rows as usize)).collect()
}

#[test]
fn booleans_and_short_binaries_live_in_the_table() {
    for payload in narrow_columns(1000) {
        let batch = numbered(vec![integers(1000), payload.clone()]);
        let spec = JoinSpec::new(batch.schema(), batch.schema()).on(0, 0).select([(Side::Left, 1)]);
        let mut builder = spec.plan(JoinOptions::new()).unwrap().builder();
        builder.push(batch.clone()).unwrap();
        let table = builder.finish().unwrap();
        assert_eq!(table.footprint().unwrap().rows_bytes, 0, "{}", payload.data_type());
        let mut prober = table.prober();
        prober.push(batch).unwrap();
        assert_eq!(prober.next_batch().unwrap().unwrap().column(0), &payload);
    }
}

#[test]
fn booleans_and_short_binaries_come_through_outer_joins_and_spills() {
    let columns = narrow_columns(4000).into_iter().zip(narrow_columns(200));
    // The model's `take` loses the length of binaries without a width.
    let has_width = |it: &ArrayRef| *it.data_type() != FixedSizeBinary(0);
    for (seed, (left, right)) in (0..).zip(columns.filter(|(left, _)| has_width(left))) {
        for (kind, budget) in [(JoinKind::Right, None), (JoinKind::Full, Some(TINY_BUDGET))] {
            let probes = (0..200).map(|row| row * 23);
            let case = Case { kind, budget, seed, ..Case::default() };
            let case = Case { left: keys(0..4000), right: keys(probes.clone()), ..case };
            let probes = Arc::new(Int32Array::from_iter_values(probes.map(|key| key as i32)));
            let (left, right) =
                (vec![integers(4000), left.clone()], vec![probes as _, right.clone()]);
            let stats = check(&case, &JoinOptions::new().seed(seed), left, right, 1);
            assert_eq!(stats.spilled_bytes > 0, budget.is_some());
        }
    }
}

/// The ranges lie on both sides of what fits beside a row's number.
#[test]
fn plain_values_of_any_range_come_through_a_join_that_tracks_build_rows() {
    const ROWS: u64 = 4096;
    let ranges = [0, 1, (1 << 52) - 1, 1 << 52, u64::MAX >> 1, u64::MAX];
    for (base, range) in
        [0, 7, 1 << 63, u64::MAX - 5].into_iter().flat_map(|it| ranges.map(|range| (it, range)))
    {
        for budget in [usize::MAX, TINY_BUDGET] {
            let value =
                move |key: u64| base.wrapping_add([0, range, key.min(range)][key as usize % 3]);
            let options = JoinOptions::new().kind(JoinKind::Full).budget_bytes(budget).seed(1);
            let join = Join::plain_filtered(options, move |left, key| left == value(key)).unwrap();
            let left: Rows<u64> = (0..ROWS).map(|key| (key, value(key))).collect();
            let right: Rows<u64> = (ROWS / 2..=ROWS).map(|key| (key, key)).collect();
            let rows = Mutex::new(Vec::new());
            let stats = join.run::<Error>([Ok(left)], [Ok(right)], |matches| {
                rows.lock().unwrap().extend(matches.iter().map(|row| (row.left, row.right)));
                Ok(())
            });
            assert_eq!(stats.unwrap().spilled_bytes > 0, budget == TINY_BUDGET);
            let row = |key| ((key < ROWS).then(|| value(key)), (key >= ROWS / 2).then_some(key));
            let mut due: Vec<_> = (0..=ROWS).map(row).collect();
            let mut rows = rows.into_inner().unwrap();
            due.sort_unstable();
            rows.sort_unstable();
            assert!(rows == due, "{range} from {base} in {budget}");
        }
    }
}

//! The reference arms use PostgreSQL's chained table, however their rows arrive. The other tests
//! would pass even if they did not, since every arm returns the same rows.

use std::sync::Arc;

use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::cast::AsArray;
use hashjoin::arrow::arrow_array::types::UInt64Type;
use hashjoin::arrow::arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use hashjoin::plain::Rows;
use hashjoin::reference::Arm;
use hashjoin::{Error, Join, JoinKind, JoinOptions, Layout};

use crate::model::{TINY_BUDGET, keys, run};

const KEYS: u64 = 5000;
const ROWS: u64 = 3 * KEYS;

/// A row goes to the head of its chain, so a key's rows come newest first. A run has them oldest
/// first.
fn rows_of_key_zero(arm: Arm) -> [u64; 3] {
    if arm == Arm::Tuned { [0, KEYS, 2 * KEYS] } else { [2 * KEYS, KEYS, 0] }
}

fn check_plain_rows(arm: Arm) {
    let options = JoinOptions::new().seed(1).reference(arm);
    for (way, options) in [
        ("as they arrive", options.clone().expected_build_rows(ROWS as u32)),
        ("again after an underestimate", options.clone()),
        ("at the end, with marks", options.clone().kind(JoinKind::Left)),
        ("at the end, under a budget", options.budget_bytes(64 << 20)),
    ] {
        let mut builder = Join::plain::<u64>(options).unwrap().builder();
        builder.push((0..ROWS).map(|row| (row % KEYS, row)).collect::<Rows<u64>>()).unwrap();
        let table = builder.finish().unwrap();
        let is_chained = arm != Arm::Tuned;
        assert_eq!(table.get(&0).unwrap().collect::<Vec<_>>(), rows_of_key_zero(arm), "{way}");
        assert_eq!(table.stats().layout == Some(Layout::Chained), is_chained, "{way}");
        let row_bytes = table.footprint().unwrap().index_bytes / ROWS as usize;
        assert_eq!(row_bytes >= 48, is_chained, "{way}");
    }
}

fn check_record_batches(arm: Arm) {
    let batch = |rows: u64| {
        let column = |modulus| UInt64Array::from_iter_values((0..rows).map(|row| row % modulus));
        let columns = [("key", KEYS), ("row", ROWS)];
        RecordBatch::try_from_iter(
            columns.map(|(name, of)| (name, Arc::new(column(of)) as ArrayRef)),
        )
    };
    let (build, probe) = (batch(ROWS).unwrap(), batch(1).unwrap());
    let spec = JoinSpec::new(build.schema(), probe.schema()).on(0, 0);
    let join = spec.plan(JoinOptions::new().seed(1).reference(arm)).unwrap();
    let output = join.stream::<Error>([Ok(build)], [Ok(probe)]).next().unwrap().unwrap();
    assert_eq!(output.column(1).as_primitive::<UInt64Type>().values()[..], rows_of_key_zero(arm));
}

fn check_spilled_partitions(arm: Arm) {
    let options = JoinOptions::new().seed(1).reference(arm).budget_bytes(TINY_BUDGET);
    let side = keys(0..ROWS as u32);
    let (_, stats) = run(&Join::plain(options).unwrap(), &side, &side).unwrap();
    assert!(stats.spilled_bytes > 0);
    assert_eq!(stats.layout == Some(Layout::Chained), arm != Arm::Tuned);
}

macro_rules! on_arm {
    ($module:ident, $arm:ident) => {
        mod $module {
            #[test]
            fn rows_are_chained_in_a_reference_arm_alone() {
                super::check_plain_rows(super::Arm::$arm);
                super::check_record_batches(super::Arm::$arm);
                super::check_spilled_partitions(super::Arm::$arm);
            }
        }
    };
}
on_arm!(baseline, Baseline);
on_arm!(patched, Patched);
on_arm!(tuned, Tuned);

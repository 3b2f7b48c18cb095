//! Record batches against nested loops.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::cast::AsArray;
use hashjoin::arrow::arrow_array::types::UInt64Type;
use hashjoin::arrow::arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use hashjoin::{JoinKind, JoinOptions, Side, Stats};

use crate::arrow_keys::{KEY_TYPES, KeyType};
use crate::model::{Case, Row, filter, quickcheck};

on_every_arm!(record_batches_agree_with_nested_loops);

fn record_batches_agree_with_nested_loops(arm: JoinOptions) {
    quickcheck(120, |case| {
        let mut rng = Rng::with_seed(!case.seed);
        let is_composite = rng.u8(..3) == 0 && !matches!(case.kind, JoinKind::NullAwareAnti(_));
        let types = [(); 2].map(|()| KEY_TYPES[rng.usize(..KEY_TYPES.len())]);
        let types = &types[..1 + usize::from(is_composite)];
        let count = types.iter().map(|it| u64::from(it.count)).product::<u64>();
        let narrow = |keys: &[Option<u32>]| -> Vec<_> {
            keys.iter().map(|key| key.map(|key| (u64::from(key) % count) as u32)).collect()
        };
        let mut case =
            Case { left: narrow(&case.left), right: narrow(&case.right), ..case.clone() };
        if count < 1000 {
            case.left.truncate(300);
            case.right.truncate(300);
        }
        let keys = |keys: &[Option<u32>], side| key_columns(types, keys, side, case.nulls_equal);
        check(
            &case,
            &arm,
            keys(&case.left, Side::Left),
            keys(&case.right, Side::Right),
            types.len(),
        )
    });
}

/// Spreads each key over the columns. Unless NULLs are equal, one NULL column makes a key NULL.
fn key_columns(
    types: &[KeyType],
    keys: &[Option<u32>],
    side: Side,
    all_null: bool,
) -> Vec<ArrayRef> {
    let mut divisor = 1;
    let column = |(at, of): (usize, &KeyType)| {
        let part = |(row, key): (usize, &Option<u32>)| match key {
            Some(key) => Some((u64::from(*key) / divisor % u64::from(of.count)) as u32),
            None => (!all_null && row % types.len() != at).then_some(0),
        };
        let parts: Vec<_> = keys.iter().enumerate().map(part).collect();
        divisor *= u64::from(of.count);
        (of.column)(&parts, side)
    };
    types.iter().enumerate().map(column).collect()
}

/// The columns, and after them the row number.
pub fn numbered(mut columns: Vec<ArrayRef>) -> RecordBatch {
    columns.push(Arc::new(UInt64Array::from_iter_values(0..columns[0].len() as u64)));
    let named =
        columns.into_iter().enumerate().map(|(at, column)| (format!("c{at}"), column, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

/// Slices of any length, some of them empty.
fn slices(all: &RecordBatch, rng: &mut Rng) -> Vec<hashjoin::Result<RecordBatch>> {
    let (mut slices, mut start, len_max) = (Vec::new(), 0, [60, 1000, 50_000][rng.usize(..3)]);
    while start < all.num_rows() {
        let len = rng.usize(..len_max).saturating_sub(5).min(all.num_rows() - start);
        slices.push(Ok(all.slice(start, len)));
        start += len;
    }
    slices
}

/// Joins on the first `keys` columns, and checks the rows and the contents of every column.
pub fn check(
    case: &Case,
    arm: &JoinOptions,
    left: Vec<ArrayRef>,
    right: Vec<ArrayRef>,
    keys: usize,
) -> Stats {
    let (left, right, rng) = (numbered(left), numbered(right), &mut Rng::with_seed(case.seed));
    let mut spec =
        (0..keys).fold(JoinSpec::new(left.schema(), right.schema()), |it, at| it.on(at, at));
    if case.filtered {
        let numbers =
            [(Side::Left, left.num_columns() - 1), (Side::Right, right.num_columns() - 1)];
        spec = spec.filter(numbers, |pairs| {
            let [left, right] =
                [0, 1].map(|at| pairs.column(at).as_primitive::<UInt64Type>().values());
            // NULL must count as false.
            let verdict = |(&left, &right)| filter(left, right).then_some(true);
            Ok(left.iter().zip(right).map(verdict).collect::<BooleanArray>())
        });
    }
    let join = spec.plan(case.options(arm).batch_rows(700)).unwrap();
    let rows = Mutex::new(Vec::new());
    let stats = join.run(slices(&left, rng), slices(&right, rng), |batch| {
        assert!(batch.schema() == join.schema() && (1..=700).contains(&batch.num_rows()));
        rows.lock().unwrap().extend(rows_of(case, &batch, &left, &right));
        Ok(())
    });
    let stats = stats.unwrap_or_else(|error| panic!("{error}: {case:?}: {}", left.schema()));
    case.assert_gives(rows.into_inner().unwrap());
    stats
}

fn rows_of(case: &Case, batch: &RecordBatch, left: &RecordBatch, right: &RecordBatch) -> Vec<Row> {
    use JoinKind::{Anti, Mark, NullAwareAnti, Semi};
    let mut columns = batch.columns();
    let [left, right] = [(Side::Left, left), (Side::Right, right)].map(|(side, source)| {
        if let Semi(only) | Anti(only) | Mark(only) | NullAwareAnti(only) = case.kind
            && only != side
        {
            return UInt64Array::new_null(batch.num_rows());
        }
        let own = columns.split_off(..source.num_columns()).unwrap();
        let numbers = own[own.len() - 1].as_primitive::<UInt64Type>();
        for (got, all) in own.iter().zip(source.columns()) {
            got.to_data().validate_full().unwrap();
            assert!(holds(got, all, numbers), "{case:?}: wrong {}: {got:?}", got.data_type());
        }
        numbers.clone()
    });
    let mark = |row| columns.first().map(|marks| marks.as_boolean().value(row));
    left.iter()
        .zip(&right)
        .enumerate()
        .map(|(row, (left, right))| (left, right, mark(row)))
        .collect()
}

/// Whether `got` is the rows `numbers` of `all`.
fn holds(got: &ArrayRef, all: &ArrayRef, numbers: &UInt64Array) -> bool {
    use arrow_select::take::take;
    if numbers.null_count() == 0 && *got == take(all, numbers, None).unwrap() {
        return true;
    }
    // Arrow's `take` and `==` do not cope with the NULLs and slices of every type.
    let nulls = got.logical_nulls();
    let one = |array, row: u64| take(array, &UInt64Array::from(vec![row]), None).unwrap();
    numbers.iter().enumerate().all(|(row, number)| match number {
        Some(number) => one(got, row as u64) == one(all, number),
        None => nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)),
    })
}

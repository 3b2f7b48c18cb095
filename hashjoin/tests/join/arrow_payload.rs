//! Columns that are not keys.

use std::sync::Arc;

use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::builder::*;
use hashjoin::arrow::arrow_array::cast::AsArray;
use hashjoin::arrow::arrow_array::types::*;
use hashjoin::arrow::arrow_array::*;
use hashjoin::arrow::arrow_buffer::OffsetBuffer;
use hashjoin::arrow::arrow_schema::{ArrowError, DataType, Field, UnionFields};
use hashjoin::{Error, JoinKind, JoinOptions, Side};

use crate::arrow_model::{check, numbered};
use crate::model::{Case, TINY_BUDGET, keys};

pub fn some(row: i32) -> Option<i32> {
    (row % 7 != 3).then_some(row)
}

fn text(row: i32) -> Option<String> {
    some(row).map(|row| format!("longer than a view holds: {}", row % 100))
}

pub fn integers(rows: i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(0..rows))
}

fn pairs(rows: i32) -> impl Iterator<Item = Option<[Option<i32>; 2]>> {
    (0..rows).map(|row| some(row).map(|row| [some(row + 1), Some(row)]))
}

pub fn views(rows: i32) -> ArrayRef {
    Arc::new((0..rows).map(text).collect::<StringViewArray>())
}

fn small_dictionary(rows: i32) -> ArrayRef {
    let keys: Int8Array = (0..rows).map(|row| some(row).map(|row| (row % 100) as i8)).collect();
    Arc::new(DictionaryArray::new(keys, views(100)))
}

pub fn structure(inner: ArrayRef) -> ArrayRef {
    Arc::new(StructArray::try_from(vec![("inner", inner)]).unwrap())
}

fn map(rows: i32) -> ArrayRef {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for row in 0..rows {
        map.keys().append_value(row.to_string());
        map.values().append_option(some(row + 1));
        map.append(true).unwrap();
    }
    Arc::new(map.finish())
}

fn union(mut union: UnionBuilder, rows: i32) -> ArrayRef {
    for row in 0..rows {
        match row % 3 {
            0 => union.append::<Int32Type>("whole", row).unwrap(),
            _ => union.append::<Float64Type>("real", row.into()).unwrap(),
        }
    }
    Arc::new(union.build().unwrap())
}

/// It has more values than its keys can name.
fn overfull_dictionary(rows: i32) -> ArrayRef {
    let keys: Int8Array = (0..rows).map(|row| some(row).map(|row| (row % 128) as i8)).collect();
    Arc::new(DictionaryArray::new(keys, integers(200)))
}

pub fn field_of(array: &ArrayRef) -> Arc<Field> {
    Arc::new(Field::new("inner", array.data_type().clone(), true))
}

pub fn lists_of_two(items: ArrayRef) -> ArrayRef {
    let offsets = OffsetBuffer::from_repeated_length(2, items.len() / 2);
    Arc::new(ListArray::new(field_of(&items), offsets, items, None))
}

pub fn union_of(child: ArrayRef, is_dense: bool) -> ArrayRef {
    let rows = child.len() as i32;
    let children = vec![child, integers(rows)];
    let fields: UnionFields = [3, 5].into_iter().zip(children.iter().map(field_of)).collect();
    let ids = (0..rows).map(|row| if row % 3 == 0 { 5 } else { 3 }).collect();
    let offsets = is_dense.then(|| (0..rows).collect());
    Arc::new(UnionArray::try_new(fields, ids, offsets, children).unwrap())
}

/// One run of 16-bit ends for each value, whose field does not have Arrow's usual name.
pub fn runs_of(values: ArrayRef) -> ArrayRef {
    let ends = Int16Array::from_iter_values(1..=values.len() as i16);
    let ends_field = Arc::new(Field::new("run_ends", DataType::Int16, false));
    let data = RunArray::try_new(&ends, &values).unwrap().into_data().into_builder();
    make_array(
        data.data_type(DataType::RunEndEncoded(ends_field, field_of(&values))).build().unwrap(),
    )
}

const PAYLOADS: &[fn(i32) -> ArrayRef] = &[
    |rows| Arc::new(NullArray::new(rows as usize)),
    |rows| {
        Arc::new((0..rows).map(|row| some(row).map(|row| row % 3 == 0)).collect::<BooleanArray>())
    },
    |rows| Arc::new((0..rows).map(|row| some(row).map(|row| row as i8)).collect::<Int8Array>()),
    |rows| Arc::new((0..rows).map(|row| some(row).map(|_| 5)).collect::<Int64Array>()),
    |rows| {
        Arc::new(Int64Array::from_iter_values(
            (0..rows).map(|row| [i64::MIN, i64::MAX][row as usize % 2]),
        ))
    },
    |rows| {
        Arc::new((0..rows).map(|row| some(row).map(|row| -row as f32)).collect::<Float32Array>())
    },
    |rows| Arc::new(Decimal128Array::from_iter_values(0..rows.into())),
    |rows| Arc::new(TimestampSecondArray::from_iter_values(0..rows.into()).with_timezone("+01:00")),
    |rows| Arc::new((0..rows).map(text).collect::<StringArray>()),
    views,
    small_dictionary,
    |rows| Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(pairs(rows))),
    |rows| Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>(pairs(rows))),
    |rows| Arc::new(ListViewArray::from_iter_primitive::<Int32Type, _, _>(pairs(rows))),
    |rows| Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(pairs(rows), 2)),
    |rows| {
        let (items, offsets) =
            (views(2 * rows), OffsetBuffer::from_repeated_length(2, rows as usize));
        let item = Field::new_list_field(items.data_type().clone(), true);
        Arc::new(ListArray::new(Arc::new(item), offsets, items, None))
    },
    |rows| structure(views(rows)),
    |rows| structure(small_dictionary(rows)),
    map,
    |rows| union(UnionBuilder::new_sparse(), rows),
    |rows| union(UnionBuilder::new_dense(), rows),
    |rows| {
        let ends = Int32Array::from_iter_values((1..=rows / 10).map(|run| run * 10));
        Arc::new(RunArray::try_new(&ends, &integers(rows / 10)).unwrap())
    },
];

#[test]
fn payload_of_any_type_comes_through_in_memory_and_through_a_spill() {
    for (seed, payload) in (0..).zip(PAYLOADS) {
        for (kind, budget) in [(JoinKind::Right, None), (JoinKind::Full, Some(TINY_BUDGET * 5 / 4))]
        {
            let (left, right) = (keys(0..4000), keys((0..200).map(|row| row * 23)));
            let case = Case { kind, budget, left, right, seed, ..Case::default() };
            let right: ArrayRef =
                Arc::new(Int32Array::from_iter_values((0..200).map(|row| row * 23)));
            let (left, right) = (vec![integers(4000), payload(4000)], vec![right, payload(200)]);
            let stats = check(&case, &JoinOptions::new().seed(seed), left, right, 1);
            assert_eq!(stats.spilled_bytes > 0, budget.is_some());
        }
    }
}

#[test]
fn dictionaries_that_together_outgrow_their_keys_make_smaller_batches() {
    let batch = |first: i32| {
        let values: StringViewArray =
            (first..first + 100).map(|row| Some(row.to_string())).collect();
        let words = DictionaryArray::new(Int8Array::from_iter_values(0..100), Arc::new(values));
        let key = Int32Array::from_iter_values(first..first + 100);
        numbered(vec![Arc::new(key), Arc::new(words.clone()), structure(Arc::new(words))])
    };
    let probe = numbered(vec![integers(3000)]);
    let spec = JoinSpec::new(batch(0).schema(), probe.schema()).on(0, 0);
    for budget in [usize::MAX, 2 * TINY_BUDGET] {
        let join = spec.plan(JoinOptions::new().budget_bytes(budget)).unwrap();
        let mut rows = 0;
        for output in
            join.stream::<Error>((0..90).map(|it| Ok(batch(it * 100))), [Ok(probe.clone())])
        {
            use cast::AsArray;
            let output = output.unwrap();
            let keys = output.column(0).as_primitive::<Int32Type>().values();
            for words in [output.column(1), output.column(2).as_struct().column(0)] {
                let words = words.as_dictionary::<Int8Type>();
                let texts = words
                    .keys_iter()
                    .map(|key| words.values().as_string_view().value(key.unwrap()));
                assert!(texts.eq(keys.iter().map(i32::to_string)));
            }
            rows += output.num_rows();
        }
        assert_eq!(rows, 3000);
    }
}

#[test]
fn narrow_columns_live_in_the_table_and_their_batches_are_let_go() {
    let is_held = |payload: ArrayRef| {
        let batch = numbered(vec![integers(1000), payload.clone()]);
        let spec = JoinSpec::new(batch.schema(), batch.schema()).on(0, 0);
        let bytes = payload.to_data().buffers()[0].clone();
        drop(payload);
        let mut builder = spec.plan(JoinOptions::new()).unwrap().builder();
        builder.push(batch).unwrap();
        let _table = builder.finish().unwrap();
        bytes.strong_count() > 1
    };
    assert!(!is_held(Arc::new(
        (0..1000).map(|row| some(row).map(i64::from)).collect::<Int64Array>()
    )));
    assert!(is_held(views(1000)));
}

#[test]
fn selected_columns_come_in_their_order_and_may_be_none() {
    let batch = numbered(vec![integers(50), views(50)]);
    let spec = JoinSpec::new(batch.schema(), batch.schema()).on(0, 0);
    let select = |columns: &[(Side, usize)]| {
        let join = spec.clone().select(columns.to_vec()).plan(JoinOptions::new()).unwrap();
        join.stream::<Error>([Ok(batch.clone())], [Ok(batch.clone())]).next().unwrap().unwrap()
    };
    assert_eq!(select(&[(Side::Left, 1), (Side::Right, 0)]), batch.project(&[1, 0]).unwrap());
    assert_eq!((select(&[]).num_columns(), select(&[]).num_rows()), (0, 50));
}

#[test]
fn a_filter_that_fails_or_miscounts_fails_the_join() {
    let batch = numbered(vec![integers(5)]);
    let filters: [fn(&RecordBatch) -> _; 2] =
        [|_| Err(ArrowError::DivideByZero), |_| Ok(BooleanArray::from(vec![true]))];
    for filter in filters {
        let spec = JoinSpec::new(batch.schema(), batch.schema()).on(0, 0).filter([], filter);
        let join = spec.plan(JoinOptions::new()).unwrap();
        let mut stream = join.stream([Ok(batch.clone())], [Ok(batch.clone())]);
        assert!(matches!(stream.next(), Some(Err(Error::Arrow(_)))));
        assert!(stream.next().is_none());
    }
}

/// Joins rows that have `payload` with themselves in reverse, and with as many unmatched rows.
fn join_reversed(payload: &ArrayRef, options: JoinOptions) -> Result<Vec<RecordBatch>, Error> {
    let rows = payload.len() as i32;
    let reversed = Int32Array::from_iter_values((0..rows).rev().map(|row| row * 2));
    let left = numbered(vec![integers(rows), payload.clone()]);
    let right = numbered(vec![Arc::new(reversed), payload.clone()]);
    let join = JoinSpec::new(left.schema(), right.schema()).on(0, 0).plan(options)?;
    join.stream([Ok(left)], [Ok(right)]).collect()
}

#[test]
fn types_that_arrows_kernels_mishandle_come_through() {
    use cast::AsArray;
    const ROWS: i32 = 3000;
    let words = overfull_dictionary(ROWS);
    let pairs = overfull_dictionary(2 * ROWS);
    let entries = StructArray::from(vec![
        (Arc::new(Field::new("key", DataType::Int32, false)), integers(2 * ROWS)),
        (field_of(&pairs), pairs.clone()),
    ]);
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let offsets = OffsetBuffer::from_repeated_length(2, ROWS as usize);
    let no_items = ListArray::new_null(field_of(&words), 0).values().clone();
    let no_bytes = FixedSizeBinaryArray::new_null(0, ROWS as usize).into_data().into_builder();
    let payloads: [ArrayRef; 10] = [
        structure(words.clone()),
        lists_of_two(pairs.clone()),
        Arc::new(ListViewArray::from(lists_of_two(pairs.clone()).as_list::<i32>().clone())),
        Arc::new(FixedSizeListArray::new(field_of(&pairs), 2, pairs, None)),
        Arc::new(MapArray::new(entry, offsets, entries, None, false)),
        union_of(words.clone(), false),
        union_of(words.clone(), true),
        runs_of(integers(ROWS)),
        make_array(no_bytes.nulls(None).build().unwrap()),
        Arc::new(
            FixedSizeListArray::try_new_with_length(
                field_of(&words),
                0,
                no_items,
                None,
                ROWS as usize,
            )
            .unwrap(),
        ),
    ];
    for payload in payloads {
        for budget in [usize::MAX, TINY_BUDGET * 5 / 4] {
            let case = format!("{} in {budget}", payload.data_type());
            let options = JoinOptions::new().kind(JoinKind::Full).budget_bytes(budget);
            let batches = join_reversed(&payload, options).expect(&case);
            assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 4500, "{case}");
            for side in batches.iter().flat_map(|batch| batch.columns().chunks(3)) {
                side[1].to_data().validate_full().expect(&case);
                let numbers = side[2].as_primitive::<UInt64Type>();
                for (row, number) in numbers.iter().enumerate().step_by(7) {
                    let due = number.map(|number| shown(&payload, number as usize));
                    assert!(due.is_none_or(|due| due == shown(&side[1], row)), "{case}");
                }
            }
        }
    }
}

/// The integers within a row, whatever their encoding.
pub fn shown(array: &ArrayRef, row: usize) -> Vec<Option<i32>> {
    use cast::AsArray;
    let all = |items: ArrayRef| (0..items.len()).flat_map(|item| shown(&items, item)).collect();
    match array.data_type() {
        _ if array.is_null(row) => vec![None],
        DataType::Int32 => vec![Some(array.as_primitive::<Int32Type>().value(row))],
        DataType::Utf8View => {
            array.as_string_view().value(row).bytes().map(|byte| Some(byte.into())).collect()
        }
        DataType::Dictionary(..) => {
            let one = array.slice(row, 1);
            let words = one.as_any_dictionary();
            shown(words.values(), words.normalized_keys()[0])
        }
        DataType::RunEndEncoded(..) => {
            let runs = array.as_run::<Int16Type>();
            shown(runs.values(), runs.get_physical_index(row))
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().flat_map(|column| shown(column, row)).collect()
        }
        DataType::List(_) => all(array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => all(array.as_list::<i64>().value(row)),
        DataType::LargeListView(_) => all(array.as_list_view::<i64>().value(row)),
        DataType::ListView(_) => all(array.as_list_view::<i32>().value(row)),
        DataType::FixedSizeList(..) => all(array.as_fixed_size_list().value(row)),
        DataType::Map(..) => all(Arc::new(array.as_map().value(row))),
        DataType::Union(..) => all(array.as_union().value(row)),
        _ => Vec::new(),
    }
}

#[test]
fn output_batches_are_no_longer_than_their_run_ends_can_count() {
    let runs = numbered(vec![integers(1), runs_of(integers(1))]);
    for (key, build_side) in [(0, Side::Left), (0, Side::Right), (1, Side::Right)] {
        let many = numbered(vec![Arc::new(Int32Array::from(vec![key; 40_000]))]);
        let options = JoinOptions::new().kind(JoinKind::Right).build_side(build_side);
        let spec = JoinSpec::new(runs.schema(), many.schema()).on(0, 0);
        let join = spec.plan(options.batch_rows(40_000)).unwrap();
        let stats = join.run::<Error>([Ok(runs.clone())], [Ok(many)], |_| Ok(())).unwrap();
        assert_eq!(stats.output_rows, 40_000);
    }
}

#[test]
fn strings_behind_views_count_towards_the_budget_wherever_they_are() {
    let giant: ArrayRef = Arc::new(StringViewArray::from(vec!["x".repeat(1 << 20); 2]));
    let list_view =
        ListViewArray::new(field_of(&giant), vec![0].into(), vec![2].into(), giant.clone(), None);
    for payload in [runs_of(giant.clone()), union_of(giant, true), Arc::new(list_view)] {
        let outcome = join_reversed(&payload, JoinOptions::new().budget_bytes(1 << 20));
        assert!(matches!(outcome, Err(Error::BudgetTooSmall { .. })), "{}", payload.data_type());
    }
}

#[test]
fn wide_integers_that_fit_in_half_take_half_the_disk_and_come_back_the_same() {
    let spilled_bytes = |extremes: [i64; 2]| {
        let value = |key: i64| extremes[key as usize % 2];
        let keys = Arc::new(Int64Array::from_iter_values(0..50_000)) as ArrayRef;
        let values = Arc::new(Int64Array::from_iter_values((0..50_000).map(value))) as ArrayRef;
        let rows = RecordBatch::try_from_iter([("key", keys), ("value", values)]).unwrap();
        let spec = JoinSpec::new(rows.schema(), rows.schema()).on(0, 0);
        let join = spec.plan(JoinOptions::new().budget_bytes(2 << 20)).unwrap();
        let check = |batch: RecordBatch| {
            let column = |at: usize| batch.column(at).as_primitive::<Int64Type>().values();
            let due = || column(0).iter().map(|&key| value(key));
            assert!(due().eq(column(1).iter().copied()) && due().eq(column(3).iter().copied()));
            Ok::<_, hashjoin::Error>(())
        };
        let stats = join.run([Ok(rows.clone())], [Ok(rows)], check).unwrap();
        assert_eq!(stats.output_rows, 50_000);
        stats.spilled_bytes
    };
    let (min, max) = (i64::from(i32::MIN), i64::from(i32::MAX));
    let halved = spilled_bytes([min, max]);
    assert!(halved > 0);
    assert!(spilled_bytes([min - 1, max]).min(spilled_bytes([min, max + 1])) > halved / 3 * 4);
}

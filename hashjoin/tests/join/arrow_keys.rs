//! The types that can be keys, and those that cannot.

use std::sync::Arc;

use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::types::*;
use hashjoin::arrow::arrow_array::*;
use hashjoin::arrow::arrow_buffer::{ArrowNativeType, IntervalDayTime, i256};
use hashjoin::arrow::arrow_schema::{DataType, Field, Schema};
use hashjoin::{Error, JoinKind, JoinOptions, Side};

use crate::arrow_model::{check, numbered};
use crate::model::{Case, TINY_BUDGET};

#[derive(Clone, Copy)]
pub struct KeyType {
    /// How many keys it can tell apart.
    pub count: u32,
    pub column: fn(&[Option<u32>], Side) -> ArrayRef,
}

const MANY: u32 = u32::MAX;

fn primitive<T: ArrowPrimitiveType>(keys: &[Option<u32>], value: fn(u32) -> T::Native) -> ArrayRef {
    Arc::new(keys.iter().map(|key| key.map(value)).collect::<PrimitiveArray<T>>())
}

/// Wraps into the negative numbers, where the type has them.
fn wrapping<T: ArrowPrimitiveType>(keys: &[Option<u32>], _: Side) -> ArrayRef {
    primitive::<T>(keys, |key| T::Native::usize_as((key as usize).wrapping_sub(100)))
}

fn texts(keys: &[Option<u32>]) -> impl Iterator<Item = Option<String>> {
    keys.iter()
        .map(|key| key.map(|key| format!("{key}é").repeat(key as usize % 4 + usize::from(key > 0))))
}

/// With its values reversed, and NULLs both among its keys and among its values.
fn dictionary(keys: &[Option<u32>], values: fn(&[Option<u32>], Side) -> ArrayRef) -> ArrayRef {
    let reversed: Vec<_> = keys.iter().rev().copied().collect();
    let place = |row: usize| {
        (keys[row].is_some() || row.is_multiple_of(2)).then_some((keys.len() - 1 - row) as u32)
    };
    let places: UInt32Array = (0..keys.len()).map(place).collect();
    Arc::new(DictionaryArray::new(places, values(&reversed, Side::Left)))
}

fn strings(keys: &[Option<u32>], _: Side) -> ArrayRef {
    Arc::new(texts(keys).collect::<StringArray>())
}

const fn of(count: u32, column: fn(&[Option<u32>], Side) -> ArrayRef) -> KeyType {
    KeyType { count, column }
}

pub const KEY_TYPES: &[KeyType] = &[
    of(1 << 8, wrapping::<Int8Type>),
    of(1 << 8, wrapping::<UInt8Type>),
    of(1 << 16, wrapping::<Int16Type>),
    of(1 << 16, wrapping::<UInt16Type>),
    of(MANY, wrapping::<Int32Type>),
    of(MANY, wrapping::<UInt32Type>),
    of(MANY, wrapping::<Int64Type>),
    of(MANY, wrapping::<UInt64Type>),
    of(1 << 10, |keys, _| {
        primitive::<Float16Type>(keys, |key| ArrowNativeType::usize_as(key as usize))
    }),
    of(1 << 24, |keys, _| primitive::<Float32Type>(keys, |key| key as f32 - 100.0)),
    of(MANY, |keys, _| primitive::<Float64Type>(keys, |key| f64::from(key) / 4.0 - 9.0)),
    of(MANY, wrapping::<Decimal32Type>),
    of(MANY, wrapping::<Decimal64Type>),
    of(MANY, |keys, _| primitive::<Decimal128Type>(keys, |key| i128::from(key) << 70)),
    of(MANY, |keys, _| primitive::<Decimal256Type>(keys, |key| i256::from_parts(1, key.into()))),
    of(MANY, wrapping::<Date32Type>),
    of(MANY, wrapping::<Date64Type>),
    of(MANY, wrapping::<Time32SecondType>),
    of(MANY, wrapping::<Time64NanosecondType>),
    of(MANY, wrapping::<TimestampMicrosecondType>),
    of(MANY, wrapping::<DurationSecondType>),
    of(MANY, |keys, _| {
        primitive::<IntervalDayTimeType>(keys, |key| IntervalDayTime::new(key as i32, 1))
    }),
    of(2, |keys, _| {
        Arc::new(keys.iter().map(|key| key.map(|it| it == 1)).collect::<BooleanArray>())
    }),
    of(MANY, strings),
    of(MANY, |keys, _| Arc::new(texts(keys).collect::<LargeStringArray>())),
    of(MANY, |keys, _| Arc::new(texts(keys).collect::<StringViewArray>())),
    of(MANY, |keys, _| Arc::new(texts(keys).collect::<BinaryArray>())),
    of(MANY, |keys, side| match side {
        Side::Left => Arc::new(texts(keys).collect::<LargeBinaryArray>()),
        Side::Right => Arc::new(texts(keys).collect::<BinaryViewArray>()),
    }),
    of(MANY, |keys, _| {
        let values = keys.iter().map(|key| key.map(u32::to_be_bytes));
        Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, 4).unwrap())
    }),
    of(MANY, |keys, _| dictionary(keys, strings)),
    of(MANY, |keys, _| dictionary(keys, wrapping::<Int64Type>)),
    of(MANY, |keys, side| match side {
        Side::Left => dictionary(keys, strings),
        Side::Right => Arc::new(texts(keys).collect::<StringViewArray>()),
    }),
];

#[test]
fn every_key_type_joins_in_memory_and_through_a_spill() {
    for (seed, of) in (0..).zip(KEY_TYPES) {
        let key = |row: u32| (row % 97 != 5).then_some(row % of.count.min(2000));
        for budget in [None, Some(TINY_BUDGET)] {
            let (left, right) = ((0..4000).map(key).collect(), (0..8).map(key).collect());
            let (kind, nulls_equal) = (JoinKind::Right, seed % 2 == 0);
            let case = Case { kind, nulls_equal, budget, left, right, seed, ..Case::default() };
            let left = vec![(of.column)(&case.left, Side::Left)];
            let right = vec![(of.column)(&case.right, Side::Right)];
            let stats = check(&case, &JoinOptions::new().seed(seed), left, right, 1);
            assert_eq!(stats.spilled_bytes > 0, budget.is_some());
        }
    }
}

#[test]
fn zeros_are_equal_and_nans_are_equal_and_each_side_keeps_its_bits() {
    let values = [
        0.0,
        -0.0,
        f64::NAN,
        -f64::NAN,
        f64::from_bits(0x7ffc << 48),
        f64::INFINITY,
        f64::NEG_INFINITY,
    ];
    let classes = [0, 0, 1, 1, 1, 2, 3].map(Some).to_vec();
    let case = Case { left: classes.clone(), right: classes, ..Case::default() };
    let narrow = Float32Array::from_iter_values(values.map(|value| value as f32));
    let half =
        narrow.unary::<_, Float16Type>(<Float16Type as ArrowPrimitiveType>::Native::from_f32);
    let columns: [ArrayRef; 3] =
        [Arc::new(Float64Array::from(values.to_vec())), Arc::new(narrow), Arc::new(half)];
    for column in columns {
        check(&case, &JoinOptions::new(), vec![column.clone()], vec![column], 1);
    }
}

/// Joins columns whose rows have these values, of which `None` is a NULL.
fn check_by_value<T: PartialEq>(sides: [&(ArrayRef, Vec<Option<T>>); 2]) {
    let all = || sides.iter().flat_map(|(_, values)| values);
    let class = |value: &Option<T>| {
        value.as_ref().and(all().position(|other| other == value)).map(|first| first as u32)
    };
    let [left, right] = sides.map(|(_, values)| values.iter().map(class).collect::<Vec<_>>());
    for (nulls_equal, key_count) in [(false, 1), (true, 1), (false, 2)] {
        let (left, right) = (left.clone(), right.clone());
        let case = Case { kind: JoinKind::Full, nulls_equal, left, right, ..Case::default() };
        let [left, right] = sides.map(|(column, _)| vec![column.clone(); key_count]);
        check(&case, &JoinOptions::new(), left, right, key_count);
    }
}

/// The least and greatest integers of each width, as far as the type holds them, and a NULL.
fn extremes<T: ArrowPrimitiveType<Native: TryFrom<i128> + Into<i128>>>()
-> (ArrayRef, Vec<Option<i128>>) {
    let around = |bits: u32| [-(1i128 << bits), (1 << bits) - 1, 1 << bits];
    let numbers = [0, 7, 8, 15, 16, 31, 32, 63, 64].into_iter().flat_map(around);
    let held = numbers.filter_map(|number| T::Native::try_from(number).ok());
    let column: PrimitiveArray<T> = held.map(Some).chain([None]).collect();
    let values = column.iter().map(|value| value.map(Into::into)).collect();
    (Arc::new(column), values)
}

#[test]
fn integers_of_any_two_types_are_joined_by_value() {
    let columns = [
        extremes::<Int8Type>(),
        extremes::<UInt8Type>(),
        extremes::<Int16Type>(),
        extremes::<UInt16Type>(),
        extremes::<Int32Type>(),
        extremes::<UInt32Type>(),
        extremes::<Int64Type>(),
        extremes::<UInt64Type>(),
    ];
    for left in &columns {
        columns.iter().for_each(|right| check_by_value([left, right]));
    }
}

#[test]
fn decimals_of_one_scale_and_floats_are_joined_by_value_at_any_width() {
    fn of_scale_2<T: DecimalType<Native: TryFrom<i128> + Into<i128>>>()
    -> (ArrayRef, Vec<Option<i128>>) {
        let (column, values) = extremes::<T>();
        let column = cast::as_primitive_array::<T>(&column).clone();
        (Arc::new(column.with_precision_and_scale(T::MAX_PRECISION, 2).unwrap()), values)
    }
    let decimals = [
        of_scale_2::<Decimal32Type>(),
        of_scale_2::<Decimal64Type>(),
        of_scale_2::<Decimal128Type>(),
    ];
    // A tenth is another number at each width.
    let wide = Float64Array::from(vec![-0.0, 0.5, 0.1, f64::NAN, f64::NEG_INFINITY]);
    let narrow = wide.unary::<_, Float32Type>(|value| value as f32);
    let half = wide.unary::<_, Float16Type>(<Float16Type as ArrowPrimitiveType>::Native::from_f64);
    let floats = [(Arc::new(wide) as ArrayRef, 64), (Arc::new(narrow), 32), (Arc::new(half), 16)]
        .map(|(column, tenth)| (column, [0, 1, tenth, 2, 3].map(Some).to_vec()));
    for columns in [decimals, floats] {
        for left in &columns {
            columns.iter().for_each(|right| check_by_value([left, right]));
        }
    }
}

fn spec(left: DataType, right: DataType) -> JoinSpec {
    let schema = |of| Arc::new(Schema::new(vec![Field::new("key", of, false)]));
    JoinSpec::new(schema(left), schema(right))
}

#[test]
fn bad_keys_and_columns_are_refused_when_the_join_is_planned() {
    use DataType::{Binary, Date32, Decimal128, Float64, Int32, Int64, Utf8};
    let refusal = |spec: JoinSpec| spec.plan(JoinOptions::new()).unwrap_err();
    for (left, right) in
        [(Int32, Date32), (Int64, Float64), (Utf8, Binary), (Decimal128(9, 2), Decimal128(9, 3))]
    {
        assert!(matches!(refusal(spec(left, right).on(0, 0)), Error::KeyMismatch { key: 0, .. }));
    }
    let list = DataType::new_list(Int32, true);
    assert!(matches!(refusal(spec(list.clone(), list).on(0, 0)), Error::UnsupportedKey(_)));
    let integers = spec(Int32, Int32);
    assert!(matches!(refusal(integers.clone()), Error::Invalid(_)));
    let missing = refusal(integers.clone().on(0, 1));
    assert!(matches!(missing, Error::NoSuchColumn { side: Side::Right, column: 1, .. }));

    let not_in = JoinOptions::new().kind(JoinKind::NullAwareAnti(Side::Left));
    for spec in [integers.clone().on(0, 0).on(0, 0), integers.on(0, 0).select([(Side::Right, 0)])] {
        assert!(matches!(spec.plan(not_in.clone()), Err(Error::Invalid(_))));
    }
}

#[test]
fn a_batch_of_another_schema_is_refused_and_the_build_goes_on() {
    let join = spec(DataType::Int32, DataType::Int32).on(0, 0).plan(JoinOptions::new()).unwrap();
    let batch = |column| RecordBatch::try_from_iter([("key", column)]).unwrap();
    let [good, null] = [Some(1), None].map(|key| wrapping::<Int32Type>(&[key], Side::Left));
    let mut builder = join.builder();
    for bad in [batch(strings(&[Some(1)], Side::Left)), batch(null), numbered(vec![good.clone()])] {
        assert!(matches!(builder.push(bad), Err(Error::SchemaMismatch { side: Side::Left, .. })));
    }
    builder.push(batch(good)).unwrap();
    assert_eq!(builder.finish().unwrap().stats().build_rows, 1);
}

#[test]
fn the_key_filter_has_each_columns_range_and_tests_whole_keys() {
    let columns = |keys: &[Option<u32>]| {
        let types =
            [wrapping::<Int16Type>, wrapping::<UInt64Type>, wrapping::<Decimal128Type>, strings];
        types.map(|column| column(keys, Side::Left)).to_vec()
    };
    let batch = numbered(columns(&[Some(99), None, Some(105), Some(101), Some(40)]));
    let spec =
        (0..4).fold(JoinSpec::new(batch.schema(), batch.schema()), |spec, at| spec.on(at, at));
    let mut builder = spec.plan(JoinOptions::new().seed(1)).unwrap().builder();
    builder.push(batch).unwrap();
    let filter = builder.finish().unwrap().key_filter().unwrap().unwrap();

    let (signed, unsigned) = (columns(&[Some(40), Some(105)]), columns(&[Some(101), Some(99)]));
    let ranges = [&signed[0], &unsigned[1], &unsigned[2]].map(|range| Some(range.clone()));
    assert_eq!([0, 1, 2].map(|key| filter.range(key)), ranges);
    assert_eq!([3, 4].map(|key| filter.range(key)), [None, None]);

    let scanned = columns(&[Some(105), Some(100), None]);
    assert_eq!(filter.may_contain(&scanned).unwrap(), BooleanArray::from(vec![true, false, false]));
    assert!(matches!(
        filter.may_contain(&scanned[..3]),
        Err(Error::SchemaMismatch { column: 3, .. })
    ));
}

#[test]
fn a_large_table_of_strings_matches_the_same_rows_whether_or_not_its_keys_are_short() {
    const ROWS: u64 = 70_000;
    let batch = |numbers: &[u64], key: &dyn Fn(u64) -> String| {
        let keys: StringArray = numbers.iter().map(|&n| (n % 11 != 0).then(|| key(n))).collect();
        let numbers: ArrayRef = Arc::new(UInt64Array::from(numbers.to_vec()));
        let columns = [("key", Arc::new(keys) as ArrayRef, true), ("number", numbers, false)];
        RecordBatch::try_from_iter_with_nullable(columns)
    };
    for (longest, threads) in [(31, 1), (31, 3), (32, 1)] {
        // The probe side also has keys longer than any that were built.
        let width = |n: u64| if n < ROWS { n % (longest + 1) } else { n % 50 } as usize;
        let key = |n: u64| format!("{n:.>0$}", width(n));
        let batches = |numbers: Vec<u64>| -> Vec<_> {
            numbers.chunks(9000).map(|numbers| Ok(batch(numbers, &key)?)).collect()
        };
        let schema = batch(&[], &key).unwrap().schema();
        let spec = JoinSpec::new(schema.clone(), schema).on(0, 0);
        let join = spec.plan(JoinOptions::new().threads(threads)).unwrap();
        let (build, probe) = (batches((0..ROWS).collect()), batches((0..2 * ROWS).rev().collect()));
        let found = std::sync::Mutex::new(Vec::new());
        let sink = |output: RecordBatch| {
            let numbers = |at| cast::as_primitive_array::<UInt64Type>(output.column(at)).values();
            assert_eq!(numbers(1), numbers(3));
            found.lock().unwrap().extend_from_slice(numbers(1));
            Ok::<_, Error>(())
        };
        join.run(build, probe, sink).unwrap();
        let mut found = found.into_inner().unwrap();
        found.sort_unstable();
        assert!(found.into_iter().eq((0..ROWS).filter(|n| n % 11 != 0)), "{longest} bytes");
    }
}

//! Columns of any type, made of numbers. Equal numbers give equal values.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{
    ArrayRef, AsArray, FixedSizeListArray, Float64Array, Int64Array, ListArray, StringArray,
    StructArray, UInt32Array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use fastrand::Rng;

/// Fills most of a dictionary with 8-bit keys, so that two such outgrow them.
const NARROW_VALUES: u32 = 100;
const ODD_FLOATS: [f64; 6] = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn random_type(rng: &mut Rng) -> DataType {
    random_type_within(rng, 2)
}

fn random_type_within(rng: &mut Rng, depth: u32) -> DataType {
    use DataType as T;
    match rng.u8(..if depth == 0 { 7 } else { 10 }) {
        0 => pick(rng, &[T::Int8, T::Int32, T::UInt16, T::UInt64, T::Boolean]),
        1 => pick(rng, &[T::Int64, T::Date32, T::Timestamp(TimeUnit::Millisecond, None)]),
        2 => pick(rng, &[T::Float32, T::Float64, T::Decimal128(20, 2)]),
        3 => pick(rng, &[T::Utf8, T::LargeUtf8, T::Binary]),
        4 => pick(rng, &[T::Utf8View, T::BinaryView]),
        5 | 6 => T::Dictionary(
            Box::new(pick(rng, &[T::Int8, T::Int8, T::UInt16, T::Int32])),
            Box::new(pick(rng, &[T::Utf8, T::Utf8, T::Utf8View, T::Int64, T::Float64])),
        ),
        7 => T::new_list(random_type_within(rng, depth - 1), true),
        8 => T::new_fixed_size_list(random_type_within(rng, depth - 1), 2, true),
        _ => T::Struct(
            ["x", "y"]
                .map(|name| Field::new(name, random_type_within(rng, depth - 1), true))
                .to_vec()
                .into(),
        ),
    }
}

/// How many numbers surely give different values.
pub fn distinct_values(of: &DataType) -> u32 {
    match of {
        DataType::Boolean => 2,
        DataType::Int8 => NARROW_VALUES,
        DataType::UInt16 => 1 << 16,
        DataType::Dictionary(keys, _) => distinct_values(keys).min(20_000),
        DataType::List(item) | DataType::FixedSizeList(item, _) => {
            distinct_values(item.data_type())
        }
        DataType::Struct(fields) => distinct_values(fields[0].data_type()),
        _ => 1 << 24,
    }
}

/// Each call makes dictionaries of its own.
pub fn column(of: &DataType, numbers: &[Option<u32>]) -> Result<ArrayRef> {
    let nulls = || Some(numbers.iter().map(Option::is_some).collect::<NullBuffer>());
    let each = || numbers.iter().map(|number| number.map(|it| it % distinct_values(of)));
    let plain: ArrayRef = match of {
        DataType::Struct(fields) => {
            let seconds: Vec<_> = each().map(|number| number.and_then(second)).collect();
            let x = column(fields[0].data_type(), numbers)?;
            let y = column(fields[1].data_type(), &seconds)?;
            return Ok(Arc::new(StructArray::try_new(fields.clone(), vec![x, y], nulls())?));
        }
        DataType::FixedSizeList(item, size) => {
            let items: Vec<_> =
                each().flat_map(|number| [number, number.and_then(second)]).collect();
            let items = column(item.data_type(), &items)?;
            return Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls())?));
        }
        DataType::List(item) => {
            let len = |number: Option<u32>| number.map_or(0, |it| it.min(1 + it % 2) as usize);
            let items = each().flat_map(|it| [it, it.and_then(second)].into_iter().take(len(it)));
            let items = column(item.data_type(), &items.collect::<Vec<_>>())?;
            let offsets = OffsetBuffer::from_lengths(each().map(len));
            return Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls())?));
        }
        DataType::Dictionary(keys, values) => {
            let numbered = DataType::Dictionary(keys.clone(), Box::new(DataType::UInt32));
            let numbered = cast(&each().collect::<UInt32Array>(), &numbered)?;
            let dictionary = numbered.as_any_dictionary();
            let used =
                dictionary.values().as_any().downcast_ref::<UInt32Array>().expect("just cast");
            return Ok(dictionary.with_values(column(values, &used.iter().collect::<Vec<_>>())?));
        }
        _ if of.is_floating() => {
            let float =
                |it: u32| ODD_FLOATS.get(it as usize).copied().unwrap_or(f64::from(it) / 2.0);
            Arc::new(each().map(|number| number.map(float)).collect::<Float64Array>())
        }
        _ if of.is_string() || of.is_binary() => {
            let text = |it: u32| format!("{it}é").repeat(1 + it as usize % 7);
            Arc::new(each().map(|number| number.map(text)).collect::<StringArray>())
        }
        _ => Arc::new(each().map(|number| number.map(i64::from)).collect::<Int64Array>()),
    };
    Ok(cast(&plain, of)?)
}

/// The number of a second field or item.
fn second(number: u32) -> Option<u32> {
    (!number.is_multiple_of(5)).then_some(number / 3)
}

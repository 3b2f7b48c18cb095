//! Columns of up to 8 bytes a value, to numbers and back.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::DataType;

use super::lanes;
use crate::Result;
use crate::extent::Extent;

/// A build column that may be packed. It shares the column's memory.
#[derive(Debug)]
pub struct NarrowColumn {
    values: Values,
    pub extent: Extent<i64>,
}

#[derive(Debug)]
enum Values {
    Lanes(Buffer, usize),
    /// Read as big-endian, so that a common prefix takes no bits.
    Binaries(Buffer, usize),
    Booleans(BooleanBuffer),
    /// Of a type that has only one value.
    Empty,
}

impl NarrowColumn {
    pub fn new(array: &dyn Array) -> Option<Self> {
        let values = match array.data_type() {
            DataType::Null | DataType::FixedSizeBinary(0) => Values::Empty,
            DataType::Boolean => Values::Booleans(array.as_boolean().values().clone()),
            &DataType::FixedSizeBinary(width @ 1..=8) => {
                Values::Binaries(lanes::raw(array, width as usize), width as usize)
            }
            other => {
                let width = other.primitive_width().filter(|&width| width <= 8)?;
                Values::Lanes(lanes::raw(array, width), width)
            }
        };
        let (mut narrow, mut numbers) = (Self { values, extent: Extent(None) }, Vec::new());
        for start in (0..array.len()).step_by(1024) {
            narrow.numbers(start..array.len().min(start + 1024), &mut numbers);
            narrow.extent.add(Extent::of(numbers.iter().map(|&number| number as i64)));
        }
        Some(narrow)
    }

    /// Replaces the contents of `into` with a number for each of `rows`.
    pub fn numbers(&self, rows: Range<usize>, into: &mut Vec<u64>) {
        into.clear();
        match &self.values {
            Values::Lanes(bytes, width) => {
                lanes::widen(&bytes[rows.start * width..rows.end * width], *width, into);
            }
            Values::Binaries(bytes, width) => {
                let number = |it: &[u8]| it.iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
                into.extend(bytes[rows.start * width..rows.end * width].chunks(*width).map(number));
            }
            Values::Booleans(bits) => into.extend(rows.map(|row| u64::from(bits.value(row)))),
            Values::Empty => into.resize(rows.len(), 0),
        }
    }
}

/// The column that [`NarrowColumn::numbers`] would give these numbers for.
#[inline]
pub fn column(
    data_type: &DataType,
    numbers: impl ExactSizeIterator<Item = u64>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let len = numbers.len();
    let bytes = match data_type {
        DataType::Null => return Ok(new_null_array(data_type, len)),
        DataType::Boolean => numbers.map(|it| it != 0).collect::<BooleanBuffer>().into_inner(),
        &DataType::FixedSizeBinary(width) => {
            let mut bytes = Vec::with_capacity(len * width as usize);
            numbers.for_each(|it| bytes.extend_from_slice(&it.to_be_bytes()[8 - width as usize..]));
            Buffer::from_vec(bytes)
        }
        other => lanes::narrow(numbers, other.primitive_width().unwrap_or_default()),
    };
    lanes::array(data_type, len, bytes, nulls)
}

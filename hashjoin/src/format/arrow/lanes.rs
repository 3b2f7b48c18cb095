//! Primitive columns as bare numbers of some width, which avoids a copy of the code for each type.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::Result;

/// The bytes of a column whose values have this width.
pub fn raw(array: &dyn Array, width: usize) -> Buffer {
    let data = array.to_data();
    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
}

/// Appends numbers of 1, 2, 4 or 8 bytes, with their signs extended.
pub fn widen(bytes: &[u8], width: usize, into: &mut Vec<u64>) {
    macro_rules! widen {
        ($lane:ty) => {
            into.extend(bytes.as_chunks().0.iter().map(|&lane| <$lane>::from_ne_bytes(lane) as u64))
        };
    }
    match width {
        1 => widen!(i8),
        2 => widen!(i16),
        4 => widen!(i32),
        _ => widen!(i64),
    }
}

/// The low 1, 2, 4 or 8 bytes of each number.
#[inline]
pub fn narrow(numbers: impl Iterator<Item = u64>, width: usize) -> Buffer {
    match width {
        1 => Buffer::from_vec(numbers.map(|number| number as u8).collect()),
        2 => Buffer::from_vec(numbers.map(|number| number as u16).collect()),
        4 => Buffer::from_vec(numbers.map(|number| number as u32).collect()),
        _ => Buffer::from_vec(numbers.collect()),
    }
}

/// Whether all these 8-byte numbers would come back from 4 bytes through [`widen`].
pub fn fit_in_halves(bytes: &[u8]) -> bool {
    let excess = |&lane| u64::from_ne_bytes(lane).wrapping_add(1 << 31) >> 32;
    bytes.as_chunks().0.iter().fold(0, |all, lane| all | excess(lane)) == 0
}

/// Appends the low half of each 8-byte number.
pub fn append_halves(bytes: &[u8], into: &mut Vec<u8>) {
    into.extend(
        bytes
            .as_chunks()
            .0
            .iter()
            .flat_map(|&lane| (u64::from_ne_bytes(lane) as u32).to_ne_bytes()),
    );
}

/// A column of a primitive type.
pub fn array(
    data_type: &DataType,
    len: usize,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(len).add_buffer(values).nulls(nulls);
    Ok(make_array(data.align_buffers(true).build()?))
}

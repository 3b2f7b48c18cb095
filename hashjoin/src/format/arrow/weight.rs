//! The bytes that an array's rows would take on their own. Arrow's figures count whole buffers,
//! however little of them a slice or a view uses.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_schema::{DataType, UnionMode};

use super::gather::inner_types;
use super::key_column::ByteValues;

/// What an array takes whatever its rows: its handle, those of its buffers, their padding, and its
/// description in a spilled block.
const ARRAY_OVERHEAD_BYTES: usize = 384;

pub fn overhead_bytes(data_type: &DataType) -> usize {
    ARRAY_OVERHEAD_BYTES + inner_types(data_type).into_iter().map(overhead_bytes).sum::<usize>()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub bytes: usize,
    /// Of the widest row.
    pub row_bytes: usize,
}

impl Weight {
    pub fn of_all<A: AsRef<dyn Array>>(arrays: impl IntoIterator<Item = A>) -> Self {
        arrays.into_iter().map(|array| Self::of(array.as_ref())).fold(Self::default(), Self::plus)
    }

    pub fn fixed(len: usize, width: usize) -> Self {
        Self { bytes: len * width + len.div_ceil(8), row_bytes: width + 1 }
    }

    fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, row_bytes: self.row_bytes + other.row_bytes }
    }

    fn of(array: &dyn Array) -> Self {
        let len = array.len();
        if let Some(width) = array.data_type().primitive_width() {
            return Self::fixed(len, width);
        }
        let Some(values) = ByteValues::new(array) else {
            return Self::of_contents(array).plus(Self::fixed(len, 0));
        };
        let handle = match values {
            ByteValues::Small(_) => 4,
            ByteValues::Large(_) | ByteValues::Fixed(..) => 8,
            ByteValues::View(_) | ByteValues::Dictionary(..) => 16,
        };
        let contents = match &values {
            ByteValues::View(array) => Self::of_rows(array.lengths().map(|len| len as usize)),
            _ => Self::of_rows((0..len).map(|row| values.get(row).len())),
        };
        contents.plus(Self::fixed(len, handle))
    }

    fn of_contents(array: &dyn Array) -> Self {
        use DataType as T;
        let len = array.len();
        match array.data_type() {
            T::Struct(_) => Self::of_all(array.as_struct().columns()),
            T::List(_) => {
                Self::of_lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
            }
            T::LargeList(_) => {
                Self::of_lists(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
            }
            T::Map(..) => Self::of_lists(array.as_map().offsets(), array.as_map().entries()),
            &T::FixedSizeList(_, size) => {
                let items = Self::of(array.as_fixed_size_list().values());
                Self { row_bytes: items.bytes.min(items.row_bytes * size as usize), ..items }
            }
            T::ListView(_) => Self::of_each(len, |row| array.as_list_view::<i32>().value(row)),
            T::LargeListView(_) => Self::of_each(len, |row| array.as_list_view::<i64>().value(row)),
            T::Union(_, UnionMode::Dense) => Self::of_each(len, |row| array.as_union().value(row)),
            T::Union(fields, UnionMode::Sparse) => {
                let children = fields.iter().map(|(id, _)| array.as_union().child(id));
                Self::of_all(children).plus(Self::fixed(len, 1))
            }
            T::RunEndEncoded(ends, _) => match ends.data_type() {
                T::Int16 => Self::of_runs::<Int16Type>(array),
                T::Int32 => Self::of_runs::<Int32Type>(array),
                _ => Self::of_runs::<Int64Type>(array),
            },
            T::Dictionary(..) => Self::of_dictionary(array),
            _ => Self::fixed(len, 1),
        }
    }

    fn of_rows(row_bytes: impl Iterator<Item = usize>) -> Self {
        row_bytes.fold(Self::default(), |sum, bytes| Self {
            bytes: sum.bytes + bytes,
            row_bytes: sum.row_bytes.max(bytes),
        })
    }

    /// Rows that point to their values. A value counts for each row that has it, since a copy in
    /// another order may not share it.
    fn of_each(len: usize, value: impl Fn(usize) -> ArrayRef) -> Self {
        Self::of_rows((0..len).map(|row| Self::of(&value(row)).bytes)).plus(Self::fixed(len, 16))
    }

    fn of_runs<R: RunEndIndexType>(array: &dyn Array) -> Self {
        let runs = array.as_run::<R>();
        Self::of_each(runs.len(), |row| runs.values().slice(runs.get_physical_index(row), 1))
    }

    fn of_dictionary(array: &dyn Array) -> Self {
        let (len, dictionary) = (array.len(), array.as_any_dictionary());
        let values = dictionary.values();
        if let Some(width) = values.data_type().primitive_width().or(values.is_empty().then_some(0))
        {
            return Self::fixed(len, width + 8);
        }
        let keys = dictionary.normalized_keys();
        Self::of_each(len, |row| values.slice(keys[row], usize::from(array.is_valid(row))))
    }

    fn of_lists<O: OffsetSizeTrait>(offsets: &[O], items: &dyn Array) -> Self {
        let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        let items = Self::of(&items.slice(first, last - first));
        let longest = offsets.windows(2).map(|ends| (ends[1] - ends[0]).as_usize()).max();
        let row_bytes = items.bytes.min(items.row_bytes * longest.unwrap_or(0));
        Self { row_bytes, ..items }.plus(Self::fixed(offsets.len(), size_of::<O>()))
    }
}

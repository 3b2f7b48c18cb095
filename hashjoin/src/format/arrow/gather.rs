//! Copies rows out of many arrays, where Arrow's own kernels would panic or copy too much.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryViewType, ByteViewType, StringViewType};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, UInt32Array, downcast_primitive,
    make_array, new_null_array,
};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use pagecache::memory::prefetch;

use super::dictionary;
use super::nested::Selection;
use crate::Result;
use crate::index::AHEAD;

/// The types directly inside a type.
pub fn inner_types(data_type: &DataType) -> Vec<&DataType> {
    use DataType as T;
    match data_type {
        T::List(item) | T::LargeList(item) | T::ListView(item) | T::LargeListView(item) => {
            vec![item.data_type()]
        }
        T::FixedSizeList(item, _) | T::Map(item, _) | T::RunEndEncoded(_, item) => {
            vec![item.data_type()]
        }
        T::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        T::Union(fields, _) => fields.iter().map(|(_, field)| field.data_type()).collect(),
        T::Dictionary(_, values) => vec![values],
        _ => Vec::new(),
    }
}

pub fn has_dictionary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(..))
        || inner_types(data_type).into_iter().any(has_dictionary)
}

/// Whether a copy of some rows may still point into the buffers of all.
pub fn shares_buffers(data_type: &DataType) -> bool {
    use DataType as T;
    matches!(data_type, T::Utf8View | T::BinaryView | T::ListView(_) | T::LargeListView(_))
        || matches!(data_type, T::Dictionary(..))
        || inner_types(data_type).into_iter().any(shares_buffers)
}

/// Whether Arrow's kernels mishandle the type or one within it. They join whole dictionaries and
/// panic on full ones, rename the fields of runs, and lose the length of rows without a width.
pub fn needs_own_kernel(data_type: &DataType) -> bool {
    use DataType as T;
    matches!(data_type, T::Dictionary(..) | T::RunEndEncoded(..))
        || matches!(data_type, T::FixedSizeBinary(0) | T::FixedSizeList(_, 0))
        || inner_types(data_type).into_iter().any(needs_own_kernel)
}

/// A column of NULLs. An overflow error asks for fewer rows.
pub fn nulls(data_type: &DataType, len: usize) -> Result<ArrayRef> {
    if needs_own_kernel(data_type) {
        return gather(&[&new_null_array(data_type, 1)], &vec![(0, 0); len]);
    }
    Ok(new_null_array(data_type, len))
}

/// The rows at `places`, each an array and a row in it. An overflow error asks for fewer rows.
pub fn gather(arrays: &[&dyn Array], places: &[(usize, usize)]) -> Result<ArrayRef> {
    match arrays[0].data_type() {
        DataType::Dictionary(..) => dictionary::gather(arrays, places, gather),
        other if needs_own_kernel(other) => {
            Selection { arrays, places, gather_child: gather }.copy()
        }
        DataType::Utf8View => gather_views::<StringViewType>(arrays, places),
        DataType::BinaryView => gather_views::<BinaryViewType>(arrays, places),
        other => {
            macro_rules! gather_as {
                ($type:ty) => {
                    gather_primitives::<$type>(arrays, places)
                };
            }
            downcast_primitive!(other => (gather_as), _ => Ok(interleave(arrays, places)?))
        }
    }
}

/// Arrow's kernel overlaps only as many cache misses as the processor sees ahead by itself.
fn gather_primitives<T: ArrowPrimitiveType>(
    arrays: &[&dyn Array],
    places: &[(usize, usize)],
) -> Result<ArrayRef> {
    let typed = || arrays.iter().map(|array| array.as_primitive::<T>());
    if typed().any(|array| array.null_count() > 0) {
        return Ok(interleave(arrays, places)?);
    }
    let columns: Vec<&[T::Native]> = typed().map(|array| &array.values()[..]).collect();
    let fetch =
        |&(array, row): &(usize, usize)| prefetch(columns[array].as_ptr().wrapping_add(row));
    places.iter().take(AHEAD).for_each(fetch);
    let value = |(at, &(array, row)): (usize, &(usize, usize))| {
        places.get(at + AHEAD).into_iter().for_each(fetch);
        columns[array][row]
    };
    let values = PrimitiveArray::<T>::new(places.iter().enumerate().map(value).collect(), None);
    Ok(Arc::new(values.with_data_type(arrays[0].data_type().clone())))
}

/// Arrow's kernel branches on each view, and so would wait for one cache miss after another.
fn gather_views<T: ByteViewType>(
    arrays: &[&dyn Array],
    places: &[(usize, usize)],
) -> Result<ArrayRef> {
    let views: Vec<_> = arrays.iter().map(|it| it.as_byte_view::<T>().views().as_ptr()).collect();
    places.iter().for_each(|&(array, row)| prefetch(views[array].wrapping_add(row)));
    Ok(interleave(arrays, places)?)
}

/// The rows of one array.
pub fn pick(array: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef> {
    let data_type = array.data_type();
    let take_works = matches!(data_type, DataType::Dictionary(..)) || !needs_own_kernel(data_type);
    // For a slice of lists, `take` reserves room for the items of the whole array.
    if take_works && !data_type.is_nested() {
        return Ok(take(array, rows, None)?);
    }
    gather(&[array], &places_of(rows))
}

/// Like [`pick`], but the copy holds nothing beyond its rows.
pub fn pick_owned(array: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef> {
    if shares_buffers(array.data_type()) {
        return gather_owned(&[array], &places_of(rows));
    }
    pick(array, rows)
}

fn places_of(rows: &UInt32Array) -> Vec<(usize, usize)> {
    rows.values().iter().map(|&row| (0, row as usize)).collect()
}

/// Like [`gather`], but the copy holds nothing beyond its rows.
pub fn gather_owned(arrays: &[&dyn Array], places: &[(usize, usize)]) -> Result<ArrayRef> {
    trim(gather(arrays, places)?)
}

/// A copy that holds nothing beyond its rows.
pub fn to_owned(array: &dyn Array) -> Result<ArrayRef> {
    gather_owned(&[array], &(0..array.len()).map(|row| (0, row)).collect::<Vec<_>>())
}

fn trim(array: ArrayRef) -> Result<ArrayRef> {
    let array = match array.data_type() {
        DataType::Dictionary(..) => dictionary::drop_unused(&array, gather)?,
        DataType::Utf8View => return Ok(Arc::new(array.as_string_view().gc())),
        DataType::BinaryView => return Ok(Arc::new(array.as_binary_view().gc())),
        other if !shares_buffers(other) => return Ok(array),
        _ => array,
    };
    let data = array.to_data();
    let trim_child = |child: &ArrayData| Ok(trim(make_array(child.clone()))?.to_data());
    let children = data.child_data().iter().map(trim_child).collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

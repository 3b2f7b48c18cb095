//! Copies rows out of dictionary arrays.

use std::sync::Arc;

use ahash::AHashMap;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array, new_empty_array};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use arrow_select::interleave::interleave;

use super::key_column::ByteValues;
use super::lanes;
use super::nested::Gather;
use crate::Result;

/// The rows at `places`. If the arrays share a dictionary, so does the copy: Arrow's kernels can
/// always put such copies together again, but may overflow or panic on separate dictionaries.
pub fn gather(
    arrays: &[&dyn Array],
    places: &[(usize, usize)],
    gather_values: Gather,
) -> Result<ArrayRef> {
    let dictionaries = || arrays.iter().map(|array| array.as_any_dictionary());
    // An array of NULLs has no values.
    let mut all = dictionaries().map(|it| it.values()).filter(|values| !values.is_empty());
    let first = all.next().unwrap_or(arrays[0].as_any_dictionary().values());
    let shared = first.to_data();
    if !all.all(|values| Arc::ptr_eq(values, first) || values.to_data().ptr_eq(&shared)) {
        return merge(arrays, places, gather_values);
    }
    let keys = interleave(&dictionaries().map(|it| it.keys()).collect::<Vec<_>>(), places)?;
    let data = keys.to_data().into_builder().data_type(arrays[0].data_type().clone());
    Ok(make_array(data.add_child_data(shared).build()?))
}

/// The same rows, with a dictionary of just their values.
pub fn drop_unused(array: &dyn Array, gather_values: Gather) -> Result<ArrayRef> {
    merge(&[array], &(0..array.len()).map(|row| (0, row)).collect::<Vec<_>>(), gather_values)
}

/// How many values keys of this type can tell apart.
fn key_count_max(key_type: &DataType) -> usize {
    let bits = 8 * key_type.primitive_width().unwrap_or_default() as u32;
    2usize.saturating_pow(bits - u32::from(key_type.is_signed_integer()))
}

/// Makes a new dictionary of just the values that are used.
fn merge(
    arrays: &[&dyn Array],
    places: &[(usize, usize)],
    gather_values: Gather,
) -> Result<ArrayRef> {
    let key_type = arrays[0].as_any_dictionary().keys().data_type();
    let width = key_type.primitive_width().unwrap_or_default();
    // Arrays that were cut from one batch have the same values.
    let (mut values, mut seen) = (Vec::<&dyn Array>::new(), AHashMap::new());
    let sources: Vec<_> = (arrays.iter().map(|array| array.as_any_dictionary()))
        .map(|dictionary| {
            let source =
                *seen.entry(Arc::as_ptr(dictionary.values()).addr()).or_insert_with(|| {
                    values.push(dictionary.values());
                    values.len() - 1
                });
            (source, lanes::raw(dictionary.keys(), width))
        })
        .collect();

    let (mut used, mut new_keys, mut old_key) = (Vec::new(), AHashMap::new(), Vec::new());
    let nulls: NullBuffer =
        places.iter().map(|&(array, row)| arrays[array].is_valid(row)).collect();
    let keys = places.iter().zip(&nulls).map(|(&(array, row), is_valid)| {
        let (source, keys) = &sources[array];
        old_key.clear();
        lanes::widen(&keys[row * width..][..width], width, &mut old_key);
        let value = (*source, (old_key[0] & u64::MAX >> (64 - 8 * width)) as usize);
        let new_key = || {
            *new_keys.entry(value).or_insert_with(|| {
                used.push(value);
                used.len() - 1
            })
        };
        is_valid.then(new_key).unwrap_or_default()
    });
    let mut keys: Vec<_> = keys.collect();
    if used.len() > key_count_max(key_type) {
        let survivors = drop_repeats(&values, &mut used);
        let survivors = survivors.filter(|_| used.len() <= key_count_max(key_type));
        let survivors = survivors.ok_or(ArrowError::DictionaryKeyOverflowError)?;
        keys.iter_mut().for_each(|key| *key = survivors[*key]);
    }
    // A struct or a list is gathered even for no rows, so that a dictionary within it stays shared.
    let values = if used.is_empty() && !values[0].data_type().is_nested() {
        new_empty_array(values[0].data_type())
    } else {
        gather_values(&values, &used)?
    };
    let data = ArrayData::builder(arrays[0].data_type().clone()).len(places.len());
    let data = data.add_buffer(lanes::narrow(keys.into_iter().map(|key| key as u64), width));
    Ok(make_array(data.nulls(Some(nulls)).add_child_data(values.to_data()).build()?))
}

/// Leaves one of each value in `used`, and returns the new position of each. `None` if the values
/// are not plain bytes.
fn drop_repeats(values: &[&dyn Array], used: &mut Vec<(usize, usize)>) -> Option<Vec<usize>> {
    let bytes_of = |&array: &&dyn Array| match array.data_type() {
        DataType::Dictionary(..) => None,
        other => match other.primitive_width() {
            Some(width) => Some(ByteValues::Fixed(lanes::raw(array, width), width)),
            None => ByteValues::new(array),
        },
    };
    let bytes: Vec<_> = values.iter().map(bytes_of).collect::<Option<_>>()?;
    let (all, mut positions) = (std::mem::take(used), AHashMap::new());
    let position = |(source, row): (usize, usize)| {
        let value = values[source].is_valid(row).then(|| bytes[source].get(row));
        *positions.entry(value).or_insert_with(|| {
            used.push((source, row));
            used.len() - 1
        })
    };
    Some(all.into_iter().map(position).collect())
}

#[cfg(test)]
mod tests {
    use arrow_array::{
        DictionaryArray, Int8Array, Int32Array, RecordBatch, StringArray, StructArray,
        new_null_array,
    };
    use arrow_schema::Field;

    use super::*;
    use crate::arrow::batches::copy_rows;

    /// A NULL from each of two separate dictionaries.
    fn copy_nulls(values: impl Fn() -> ArrayRef) -> ArrayRef {
        let batches = [0, 1].map(|_| {
            let column = DictionaryArray::new(Int32Array::from(vec![None, Some(0)]), values());
            RecordBatch::try_from_iter([("column", Arc::new(column) as ArrayRef)]).unwrap()
        });
        Arc::clone(copy_rows(&batches, &[(0, 0), (1, 0)]).unwrap()[0].column(0))
    }

    #[test]
    fn a_copy_of_only_nulls_keeps_the_shared_dictionary_within_its_values() {
        let words: ArrayRef = Arc::new(StringArray::from(vec!["a", "b"]));
        let copy = copy_nulls(|| {
            let inner = DictionaryArray::new(Int8Array::from(vec![1]), Arc::clone(&words));
            let field = Arc::new(Field::new("inner", inner.data_type().clone(), true));
            Arc::new(StructArray::from(vec![(field, Arc::new(inner) as ArrayRef)]))
        });
        let inner = copy.as_any_dictionary().values().as_struct().column(0).as_any_dictionary();
        assert!(inner.values().to_data().ptr_eq(&words.to_data()));
    }

    #[test]
    fn only_nulls_are_copied_from_dictionaries_of_any_nested_values() {
        for name in [
            "List(Utf8View)",
            "LargeListView(Boolean)",
            "FixedSizeList(2 x Dictionary(Int8, Utf8))",
            r#"Struct("a": Int32, "b": Utf8, "c": Null, "d": FixedSizeBinary(3))"#,
            r#"Union(Dense, 0: ("a": Int32), 1: ("b": Utf8))"#,
            r#"Struct("a": RunEndEncoded("run_ends": non-null Int32, "values": Utf8))"#,
        ] {
            let data_type: DataType = name.parse().unwrap();
            let copy = copy_nulls(|| new_null_array(&data_type, 1));
            assert_eq!((copy.len(), copy.null_count()), (2, 2), "{name}");
        }
    }
}

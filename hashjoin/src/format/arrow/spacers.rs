//! Arrow's IPC format cannot describe a dictionary directly within another. In a spilled block, a
//! struct of one field, a *spacer*, stands between the two. No buffer is copied for it.

use std::sync::Arc;

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef};

use super::gather::inner_types;
use crate::Result;

/// The type with a spacer wherever it needs one.
pub fn spaced(data_type: &DataType) -> DataType {
    use DataType as T;
    let field = |it: &FieldRef| Arc::new(Field::clone(it).with_data_type(spaced(it.data_type())));
    match data_type {
        T::Dictionary(keys, values) => {
            let values = match spaced(values) {
                inner @ T::Dictionary(..) => T::Struct(vec![Field::new("", inner, true)].into()),
                other => other,
            };
            T::Dictionary(keys.clone(), Box::new(values))
        }
        T::List(item) => T::List(field(item)),
        T::LargeList(item) => T::LargeList(field(item)),
        T::ListView(item) => T::ListView(field(item)),
        T::LargeListView(item) => T::LargeListView(field(item)),
        T::FixedSizeList(item, size) => T::FixedSizeList(field(item), *size),
        T::Map(entries, is_sorted) => T::Map(field(entries), *is_sorted),
        T::RunEndEncoded(ends, values) => T::RunEndEncoded(Arc::clone(ends), field(values)),
        T::Struct(fields) => T::Struct(fields.iter().map(field).collect()),
        T::Union(fields, mode) => {
            T::Union(fields.iter().map(|(id, it)| (id, field(it))).collect(), *mode)
        }
        other => other.clone(),
    }
}

/// The column as one of type `to`, which differs from its own at most in its spacers.
pub fn convert(column: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if column.data_type() == to {
        return Ok(column);
    }
    Ok(make_array(convert_data(&column.to_data(), to)?))
}

fn convert_data(data: &ArrayData, to: &DataType) -> Result<ArrayData> {
    use DataType as T;
    let builder = match (data.data_type(), to) {
        (from, to) if from == to => return Ok(data.clone()),
        (T::Struct(_), T::Dictionary(..)) => return convert_data(&data.child_data()[0], to),
        (T::Dictionary(..), T::Struct(spacer)) => {
            let inner = convert_data(data, spacer[0].data_type())?;
            ArrayData::builder(to.clone()).len(data.len()).add_child_data(inner)
        }
        _ => {
            // The ends of runs come first among the children, and are not an inner type.
            let (mut children, types) = (data.child_data().to_vec(), inner_types(to));
            for (child, to) in children.iter_mut().rev().zip(types.into_iter().rev()) {
                *child = convert_data(child, to)?;
            }
            data.clone().into_builder().data_type(to.clone()).child_data(children)
        }
    };
    Ok(builder.build()?)
}

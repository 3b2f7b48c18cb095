//! Keys that DataFusion compares otherwise than `hashjoin` does, in a form on which the two agree.
//!
//! DataFusion tells NaNs apart by their bits. It takes minus zero for zero in a plain column, but
//! not within a dictionary, a struct or a list, where a NULL also equals another.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BinaryArray, make_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;

/// The type that keys of this type are joined as, unless it is their own.
pub fn stand_in_type(key: &DataType) -> Option<DataType> {
    match key {
        DataType::Float16 => Some(DataType::UInt16),
        DataType::Float32 => Some(DataType::UInt32),
        DataType::Float64 => Some(DataType::UInt64),
        DataType::Dictionary(_, values) => stand_in_type(values).and(Some(DataType::Binary)),
        DataType::RunEndEncoded(..) => Some(DataType::Binary),
        other => other.is_nested().then_some(DataType::Binary),
    }
}

/// The keys as they are joined.
pub fn comparable(keys: ArrayRef) -> Result<ArrayRef> {
    match stand_in_type(keys.data_type()) {
        None => Ok(keys),
        Some(DataType::Binary) => {
            let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
            let rows = converter.convert_columns(slice::from_ref(&keys))?.try_into_binary()?;
            let (offsets, bytes, _) = rows.into_parts();
            Ok(Arc::new(BinaryArray::try_new(offsets, bytes, keys.logical_nulls())?))
        }
        Some(bits) => {
            let floats = normalize_float_zero(&keys).to_data();
            Ok(make_array(floats.into_builder().data_type(bits).build()?))
        }
    }
}

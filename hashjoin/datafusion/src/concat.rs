//! Concatenation that neither overflows nor panics on dictionaries.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use hashjoin::arrow::batches::copy_rows;

use crate::error::convert;

/// The rows in one batch, or in several if a dictionary cannot hold their values.
pub fn concat(batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let rows = batches.iter().map(RecordBatch::num_rows).enumerate();
    let places = rows.flat_map(|(at, rows)| (0..rows).map(move |row| (at, row)));
    copy_rows(batches, &places.collect::<Vec<_>>()).map_err(convert)
}

/// The arrays as one. `None` if there are no rows, or a dictionary cannot hold their values.
pub fn concat_arrays(arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    let batches = arrays.iter().map(batch_of).collect::<Result<Vec<_>>>()?;
    let whole = <[_; 1]>::try_from(concat(&batches)?).ok();
    Ok(whole.map(|[batch]| Arc::clone(batch.column(0))))
}

pub fn batch_of(array: &ArrayRef) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable([("", Arc::clone(array), true)])?)
}

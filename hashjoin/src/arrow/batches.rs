//! The join's own ways of copying and storing rows, for an engine that merges or sorts its output.
//!
//! Arrow's `concat` and `interleave` fail or panic when dictionaries together outgrow their keys,
//! and its IPC format cannot hold every type. These functions take any type that the join does.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use crc_fast::CrcAlgorithm;

use crate::Result;
use crate::format::arrow::gather::{gather, has_dictionary, shares_buffers, to_owned};
use crate::format::arrow::weight::Weight;
use crate::format::arrow::{codec, spacers};

/// The rows at `places`, each a batch and a row in it. They come in several batches if one cannot
/// hold them. A dictionary that all of `batches` share is shared by the copies too.
///
/// # Errors
///
/// [`Error::Arrow`](crate::Error::Arrow) if the batches differ in their schemas.
///
/// # Panics
///
/// If a place is not within the batches.
pub fn copy_rows(batches: &[RecordBatch], places: &[(usize, usize)]) -> Result<Vec<RecordBatch>> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let schema = batches[0].schema_ref();
    if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
        return Err(ArrowError::SchemaError("the batches differ in their fields".into()).into());
    }
    let column = |at| {
        let arrays: Vec<&dyn Array> = batches.iter().map(|batch| &**batch.column(at)).collect();
        gather(&arrays, places)
    };
    match (0..schema.fields().len()).map(column).collect() {
        Err::<_, crate::Error>(error) if error.is_overflow() && places.len() > 1 => {
            let (front, back) = places.split_at(places.len() / 2);
            Ok([copy_rows(batches, front)?, copy_rows(batches, back)?].concat())
        }
        columns => Ok(vec![batch_of(schema, columns?, places.len())?]),
    }
}

/// A copy that holds nothing beyond its rows, whatever larger buffers `batch` points into.
///
/// # Errors
///
/// [`Error::Arrow`](crate::Error::Arrow) if a column is not valid.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| to_owned(column));
    batch_of(batch.schema_ref(), columns.collect::<Result<_>>()?, batch.num_rows())
}

/// Like [`compact`], but copies only views and the like whose buffers are mostly of other rows.
/// A column that holds a dictionary stays as it is, so that batches go on sharing it.
///
/// # Errors
///
/// [`Error::Arrow`](crate::Error::Arrow) if a column is not valid.
pub fn unpin(batch: &RecordBatch) -> Result<RecordBatch> {
    let unpin = |column: &ArrayRef| {
        let is_slack = shares_buffers(column.data_type())
            && !has_dictionary(column.data_type())
            && column.get_buffer_memory_size() > 2 * Weight::of_all([column]).bytes;
        if is_slack { to_owned(column) } else { Ok(Arc::clone(column)) }
    };
    let columns = batch.columns().iter().map(unpin).collect::<Result<_>>()?;
    batch_of(batch.schema_ref(), columns, batch.num_rows())
}

/// Appends the rows and their checksum to `into`. The format is for this process alone.
///
/// # Errors
///
/// [`Error::Arrow`](crate::Error::Arrow) if the batch has no column.
pub fn encode(batch: &RecordBatch, into: &mut Vec<u8>) -> Result<()> {
    let field = |column: &ArrayRef| Field::new("", spacers::spaced(column.data_type()), true);
    let schema = Arc::new(Schema::new(batch.columns().iter().map(field).collect::<Vec<_>>()));
    let start = into.len();
    codec::write_stream(&schema, batch.columns().iter().map(|column| to_owned(column)), into)?;
    into.extend(checksum(&into[start..]));
    Ok(())
}

/// The batch of this schema that [`encode`] made `bytes` of.
///
/// # Errors
///
/// [`Error::Arrow`](crate::Error::Arrow) if the bytes fail their check.
pub fn decode(schema: &SchemaRef, mut bytes: Vec<u8>) -> Result<RecordBatch> {
    let checked = bytes.split_last_chunk().filter(|(rows, due)| checksum(rows) == **due);
    let (rows, _) = checked.ok_or_else(|| ArrowError::IpcError("a batch is damaged".into()))?;
    bytes.truncate(rows.len());
    let types = schema.fields().iter().map(|field| field.data_type());
    let columns = codec::read_stream(types, Buffer::from_vec(bytes))?;
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32).to_le_bytes()
}

fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

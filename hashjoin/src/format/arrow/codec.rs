//! Columns as a spilled block.
//!
//! Primitive columns without NULLs are written bare, one after the other, and followed by a
//! byte for each that says if it is *halved*, and the number of rows. A column is halved if its
//! 64-bit values all fit in 32, as most ids do. Any others make an Arrow IPC stream, followed by
//! a zero in place of that number.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::concat::concat;

use super::gather::{gather_owned, needs_own_kernel, shares_buffers};
use super::input::Input;
use super::rows::ArrowRows;
use super::{lanes, spacers};
use crate::Result;

/// Enough for every type, so that a column is read where it lies.
const ALIGNMENT: usize = 16;

type Parts<'a> = [(&'a ArrowRows, Range<usize>)];

/// The bytes of each column, if they can be written bare.
pub fn bare(columns: &[ArrayRef]) -> Option<Vec<Buffer>> {
    let bytes = |column: &ArrayRef| {
        let width = column.data_type().primitive_width().filter(|_| column.null_count() == 0)?;
        Some(lanes::raw(column, width))
    };
    columns.iter().map(bytes).collect()
}

pub fn encode(input: &Input, parts: &Parts<'_>, into: &mut Vec<u8>) -> Result<()> {
    let all_bare: Option<Vec<_>> = parts.iter().map(|(rows, _)| rows.bare.as_ref()).collect();
    let (Some(all_bare), Some(row_bytes)) = (all_bare, input.fixed_row_bytes) else {
        return encode_stream(input, parts, into);
    };
    let len: usize = parts.iter().map(|(_, range)| range.len()).sum();
    into.reserve_exact(len * row_bytes + (input.used.len() + 2) * (ALIGNMENT + 1));
    let mut are_halved = Vec::new();
    for slot in 0..input.used.len() {
        let width = input.data_type(slot).primitive_width().unwrap_or_default();
        let slices = all_bare.iter().zip(parts);
        let slices =
            slices.map(|(columns, (_, rows))| &columns[slot][rows.start * width..rows.end * width]);
        let is_halved = width == 8 && slices.clone().all(lanes::fit_in_halves);
        for bytes in slices {
            if is_halved {
                lanes::append_halves(bytes, into)
            } else {
                into.extend_from_slice(bytes)
            }
        }
        into.resize(into.len().next_multiple_of(ALIGNMENT), 0);
        are_halved.push(u8::from(is_halved));
    }
    into.extend(are_halved);
    into.extend_from_slice(&(len as u32).to_le_bytes());
    Ok(())
}

fn encode_stream(input: &Input, parts: &Parts<'_>, into: &mut Vec<u8>) -> Result<()> {
    let columns = (0..input.used.len()).map(|slot| join_column(parts, slot));
    write_stream(&input.slot_schema, columns, into)?;
    into.extend_from_slice(&0u32.to_le_bytes());
    Ok(())
}

/// `schema` has the types of the columns, with their spacers.
pub fn write_stream(
    schema: &SchemaRef,
    columns: impl Iterator<Item = Result<ArrayRef>>,
    into: &mut Vec<u8>,
) -> Result<()> {
    let columns =
        columns.zip(schema.fields()).map(|(column, to)| spacers::convert(column?, to.data_type()));
    let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?;
    let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(into, schema, options)?;
    writer.write(&batch)?;
    Ok(writer.finish()?)
}

/// The columns that [`write_stream`] was given, which had these types.
pub fn read_stream<'a>(
    types: impl Iterator<Item = &'a DataType>,
    mut stream: Buffer,
) -> Result<Vec<ArrayRef>> {
    let batch = StreamDecoder::new().decode(&mut stream)?.expect("written by `write_stream`");
    let columns = batch.into_parts().1.into_iter();
    columns.zip(types).map(|(column, to)| spacers::convert(column, to)).collect()
}

fn join_column(parts: &Parts<'_>, slot: usize) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = parts.iter().map(|(rows, _)| &*rows.columns[slot]).collect();
    let ranges = parts.iter().map(|(_, range)| range.clone());
    if shares_buffers(arrays[0].data_type()) || needs_own_kernel(arrays[0].data_type()) {
        let places = ranges.enumerate().flat_map(|(at, rows)| rows.map(move |row| (at, row)));
        return gather_owned(&arrays, &places.collect::<Vec<_>>());
    }
    let slice = |(array, rows): (&&dyn Array, Range<usize>)| array.slice(rows.start, rows.len());
    let slices: Vec<_> = arrays.iter().zip(ranges).map(slice).collect();
    Ok(concat(&slices.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// The columns, and the memory that they hold.
pub fn decode(input: &Input, mut block: Vec<u8>) -> Result<(Vec<ArrayRef>, usize)> {
    let (body, len) = block.split_last_chunk().expect("written by `encode`");
    let len = u32::from_le_bytes(*len) as usize;
    block.truncate(body.len());
    let (types, capacity) =
        ((0..input.used.len()).map(|slot| input.data_type(slot)), block.capacity());
    if len == 0 {
        return Ok((read_stream(types, Buffer::from_vec(block))?, capacity));
    }
    let are_halved = block.split_off(block.len() - input.used.len());
    // Once any column is copied, none may keep the block alive.
    let (is_copied, mut block) = (are_halved.contains(&1), Buffer::from_vec(block));
    let column = |(data_type, is_halved): (&DataType, u8)| {
        let bytes = (len * data_type.primitive_width().unwrap_or_default()) >> is_halved;
        let mut values = block.slice_with_length(0, bytes);
        block.advance(bytes.next_multiple_of(ALIGNMENT));
        if is_halved == 1 {
            let mut numbers = Vec::with_capacity(len);
            lanes::widen(&values, 4, &mut numbers);
            values = Buffer::from_vec(numbers);
        } else if is_copied {
            values = Buffer::from_slice_ref(&*values);
        }
        lanes::array(data_type, len, values, None)
    };
    let columns = types.zip(are_halved).map(column).collect::<Result<Vec<_>>>()?;
    let copied_bytes = || columns.iter().map(|column| column.get_buffer_memory_size()).sum();
    let bytes = if is_copied { copied_bytes() } else { capacity };
    Ok((columns, bytes))
}

//! Makes a record batch of picked rows.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow_buffer::NullBuffer;
use arrow_select::take::take;

use super::gather::{gather, nulls, pick};
use super::input::{Input, Projection};
use super::packing::Packing;
use super::rows::ArrowRows;
use crate::Result;
use crate::format::{Built, Kernel, Picked};
use crate::role::{PerRole, Role};

pub struct Assembly<'a, F: Kernel> {
    inputs: &'a PerRole<Input>,
    /// For each build slot, a probe slot that it can be read from in a pair.
    mirrors: &'a [Option<usize>],
    built: &'a Built<F>,
    picked: Picked<'a, F>,
    /// Which rows have a build side, unless all do.
    present: Option<NullBuffer>,
    /// The first probe row, if the others follow it without a gap.
    first_of_run: Option<usize>,
    probe_rows: OnceCell<UInt32Array>,
    build_places: OnceCell<Places>,
}

/// The build pieces that are used, and each row's place among them. If some rows have no build
/// side, a NULL comes before the pieces.
struct Places {
    pieces: Vec<usize>,
    rows: Vec<(usize, usize)>,
}

impl<'a, F: Kernel<Rows = ArrowRows, Packing = Packing>> Assembly<'a, F> {
    pub fn new(
        inputs: &'a PerRole<Input>,
        mirrors: &'a [Option<usize>],
        built: &'a Built<F>,
        picked: Picked<'a, F>,
    ) -> Self {
        let first_of_run = picked.probe.and_then(|(_, rows)| {
            let (first, last) = (*rows.first()?, *rows.last()?);
            let gaps = || (first..).zip(rows).fold(0, |gaps, (due, row)| gaps | (due ^ row));
            (last.wrapping_sub(first) as usize == rows.len() - 1 && gaps() == 0)
                .then_some(first as usize)
        });
        let present = picked.build_present().map(NullBuffer::from);
        let (probe_rows, build_places) = Default::default();
        Self { inputs, mirrors, built, picked, present, first_of_run, probe_rows, build_places }
    }

    pub fn batch(&self, projection: &Projection, with_mark: bool) -> Result<RecordBatch> {
        let columns = projection.slots.iter().map(|&(role, slot)| self.column(role, slot));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let marks = self.picked.matched.filter(|_| with_mark);
        columns.extend(marks.map(|marks| Arc::new(BooleanArray::from(marks.to_vec())) as ArrayRef));
        let options = RecordBatchOptions::new().with_row_count(Some(self.picked.len));
        Ok(RecordBatch::try_new_with_options(projection.schema.clone(), columns, &options)?)
    }

    fn column(&self, role: Role, slot: usize) -> Result<ArrayRef> {
        let data_type = self.inputs[role].data_type(slot);
        match (role, self.picked.probe, self.picked.build) {
            (Role::Probe, Some((piece, rows)), _) => self.take(&piece.rows.columns[slot], rows),
            (Role::Build, probe, Some(values)) => {
                if let Some(field) = self.built.packing.field(slot) {
                    return field.read(data_type, values, self.present.as_ref());
                }
                let Some(((piece, rows), mirror)) = probe.zip(self.mirrors[slot]) else {
                    return self.gather(slot, values);
                };
                let column = &piece.rows.columns[mirror];
                match self.present.clone() {
                    None => self.take(column, rows),
                    nulls => {
                        Ok(take(column, &UInt32Array::new(rows.to_vec().into(), nulls), None)?)
                    }
                }
            }
            _ => nulls(data_type, self.picked.len),
        }
    }

    fn take(&self, column: &ArrayRef, rows: &[u32]) -> Result<ArrayRef> {
        match self.first_of_run {
            Some(first) => Ok(column.slice(first, rows.len())),
            None => pick(column, self.probe_rows.get_or_init(|| rows.to_vec().into())),
        }
    }

    fn gather(&self, slot: usize, values: &[u64]) -> Result<ArrayRef> {
        let Places { pieces, rows } = self.build_places.get_or_init(|| self.places(values));
        let data_type = self.inputs.build.data_type(slot);
        let null = self.present.as_ref().map(|_| new_null_array(data_type, 1));
        let columns = pieces.iter().map(|&piece| &self.built.pieces[piece].rows.columns[slot]);
        gather(&null.iter().chain(columns).map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), rows)
    }

    fn places(&self, values: &[u64]) -> Places {
        let first = u32::from(self.present.is_some());
        let (mut pieces, mut numbers) = (Vec::new(), vec![u32::MAX; self.built.pieces.len()]);
        let place = |(at, &value): (usize, &u64)| {
            if self.present.as_ref().is_some_and(|present| present.is_null(at)) {
                return (0, 0);
            }
            let (piece, row) = self.built.refs.expect("a column was left out").locate(value);
            if numbers[piece] == u32::MAX {
                numbers[piece] = first + pieces.len() as u32;
                pieces.push(piece);
            }
            (numbers[piece] as usize, row)
        };
        let rows = values.iter().enumerate().map(place).collect();
        Places { pieces, rows }
    }
}

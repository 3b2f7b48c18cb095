//! Record batches, as the join sees them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::ArrowError;

use super::assemble::Assembly;
use super::gather::{pick_owned, to_owned};
use super::input::{Input, Predicate, Projection};
use super::keys::KeyCoder;
use super::narrow::NarrowColumn;
use super::packing::Packing;
use super::rows::ArrowRows;
use super::short_keys::ShortKeys;
use super::weight::Weight;
use super::{codec, compare};
use crate::extent::Extent;
use crate::format::{Built, Kernel, Picked, Piece, RowRefs};
use crate::index::Pairs;
use crate::limits::Limits;
use crate::role::{PerRole, Role};
use crate::{Error, Format, Result};

/// The [`Format`] of Arrow record batches. [`JoinSpec`](crate::arrow::JoinSpec) plans a join of
/// them.
pub struct Arrow {
    pub(crate) inputs: PerRole<Input>,
    pub(crate) coder: KeyCoder,
    pub(crate) output: Projection,
    pub(crate) filter: Option<(Projection, Predicate)>,
    /// For each build slot, a probe slot that it can be read from in a pair.
    pub(crate) mirrors: Vec<Option<usize>>,
    pub(crate) has_mark: bool,
    /// Whether [`ShortKeys`] may be used: memory is not short, and no NULL is ever compared.
    pub(crate) may_copy_keys: bool,
}

impl fmt::Debug for Arrow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arrow").field("schema", &self.output.schema).finish_non_exhaustive()
    }
}

impl Arrow {
    fn piece(&self, role: Role, columns: Vec<ArrayRef>, weight: Weight) -> Piece<Self> {
        let keys = self.coder.encode(self.inputs[role].keys.iter().map(|&slot| &columns[slot]));
        let live = keys.live.as_ref().map(|live| {
            let mut rows = Vec::with_capacity(live.len() - live.null_count());
            rows.extend(live.inner().set_indices_u32());
            rows
        });
        let key_bytes = if keys.is_borrowed && live.is_none() { 0 } else { self.key_row_bytes() };
        let bytes = weight.bytes + keys.words.len() * key_bytes + self.piece_overhead_bytes();
        let rows = ArrowRows { columns, keys, ..ArrowRows::default() };
        Piece { rows, live, bytes, row_bytes: weight.row_bytes }
    }

    /// The build slots that must be read from the build rows, at least for a pair.
    fn wanted(&self) -> Vec<usize> {
        let slots =
            self.output.slots.iter().chain(self.filter.iter().flat_map(|(it, _)| &it.slots));
        let is_wanted = |&slot: &usize| {
            self.mirrors[slot].is_none() && slots.clone().any(|&used| used == (Role::Build, slot))
        };
        (0..self.mirrors.len()).filter(is_wanted).collect()
    }

    fn weigh_columns(&self, role: Role, columns: &[ArrayRef], rows: Range<usize>) -> Weight {
        match self.inputs[role].fixed_row_bytes {
            Some(width) => Weight::fixed(rows.len(), width + columns.len() / 8),
            None => {
                Weight::of_all(columns.iter().map(|column| column.slice(rows.start, rows.len())))
            }
        }
    }
}

fn buffer_bytes(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| column.get_buffer_memory_size()).sum()
}

impl Format for Arrow {}

impl Kernel for Arrow {
    type Batch = RecordBatch;
    type Output = RecordBatch;
    type Rows = ArrowRows;
    type Pending = ();
    type Packing = Packing;

    const HAS_OWN_VALUES: bool = false;

    const HAS_LOOKUP: bool = false;

    fn is_exact(&self) -> bool {
        self.coder.is_exact()
    }

    fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    fn key_count(&self) -> usize {
        self.inputs.build.keys.len()
    }

    fn piece_overhead_bytes(&self) -> usize {
        let PerRole { build, probe } = &self.inputs;
        // A vector of pieces may be three times its length while it grows.
        3 * size_of::<Piece<Self>>() + build.overhead_bytes.max(probe.overhead_bytes)
    }

    fn key_row_bytes(&self) -> usize {
        // The row's word, its columns, and a place among the live rows.
        8 + self.coder.columns_row_bytes() + 4
    }

    fn check(&self, role: Role, batch: &RecordBatch) -> Result<usize> {
        let Input { side, schema, .. } = &self.inputs[role];
        let fits = |column: usize| {
            schema.fields().get(column).zip(batch.columns().get(column)).is_some_and(
                |(field, array)| {
                    field.data_type() == array.data_type()
                        && (field.is_nullable() || array.null_count() == 0)
                },
            )
        };
        match (0..schema.fields().len().max(batch.num_columns())).find(|&column| !fits(column)) {
            Some(column) => Err(Error::SchemaMismatch { side: *side, column }),
            None => Ok(batch.num_rows()),
        }
    }

    fn cut(
        &self,
        role: Role,
        batch: &RecordBatch,
        rows: Range<usize>,
        limits: &Limits,
    ) -> Result<Piece<Self>> {
        let used = &self.inputs[role].used;
        let first = |len| -> Vec<_> {
            used.iter().map(|&column| batch.column(column).slice(rows.start, len)).collect()
        };
        let mut weight = None;
        let len = limits.fit(role, rows.len(), |len| {
            let Weight { bytes, .. } =
                *weight.insert(self.weigh_columns(role, &first(len), 0..len));
            bytes + len * (self.coder.columns_row_bytes() - 8)
        })?;
        let columns = first(len);
        let weight = match weight {
            None if role == Role::Build => self.weigh_columns(role, &columns, 0..len),
            weight => weight.unwrap_or_default(),
        };
        Ok(self.piece(role, columns, weight))
    }

    fn seal(&self, (): ()) -> Option<Piece<Self>> {
        None
    }

    fn keep(&self, mut piece: Piece<Self>, owned: bool, _: bool) -> Result<Piece<Self>> {
        if owned {
            let Weight { bytes, row_bytes } =
                self.weigh_columns(Role::Build, &piece.rows.columns, 0..piece.len());
            let pinned = buffer_bytes(&piece.rows.columns);
            if pinned <= bytes + bytes / 4 {
                piece.bytes += pinned.saturating_sub(bytes);
            } else {
                let columns = piece.rows.columns.iter().map(|column| to_owned(column));
                let columns = columns.collect::<Result<Vec<_>>>()?;
                let weight = Weight { bytes: buffer_bytes(&columns), row_bytes };
                piece = self.piece(Role::Build, columns, weight);
            }
        }
        let ArrowRows { columns, narrow, .. } = &mut piece.rows;
        narrow.resize_with(columns.len(), || None);
        self.wanted().into_iter().for_each(|slot| narrow[slot] = NarrowColumn::new(&columns[slot]));
        Ok(piece)
    }

    fn extend_key_ranges(
        &self,
        piece: &Piece<Self>,
        words: Extent<i64>,
        keys: &mut [Extent<i128>],
    ) {
        let input = &self.inputs.build;
        if piece.rows.keys.is_borrowed && input.data_type(input.keys[0]).is_signed_integer() {
            // The words are the one key itself.
            return keys[0].add(words.widened());
        }
        for ((extent, column), &slot) in
            keys.iter_mut().zip(&piece.rows.keys.columns).zip(&input.keys)
        {
            extent.add(column.extent(input.data_type(slot), piece.len()));
        }
    }

    fn pack(&self, pieces: &[Piece<Self>], needs_refs: bool) -> (Packing, Option<RowRefs>) {
        let (mut packing, refs) = Packing::new(pieces, &self.wanted(), needs_refs);
        if self.may_copy_keys && pieces.iter().all(|piece| piece.rows.keys.are_short_strings()) {
            packing.short_keys = ShortKeys::new(pieces.iter().map(Piece::len)).map(Arc::new);
        }
        (packing, refs)
    }

    fn packing_bytes(packing: &Packing) -> usize {
        packing.short_keys.as_ref().map_or(0, |keys| keys.bytes())
    }

    fn complete_packing(built: &Built<Self>, piece: usize) {
        let keys = &built.pieces[piece].rows.keys;
        if let Some((short_keys, strings)) = built.packing.short_keys.as_ref().zip(keys.strings()) {
            short_keys.copy(piece, strings, keys.words.len());
        }
    }

    fn values(&self, built: &Built<Self>, piece: usize, rows: Range<usize>, into: &mut Vec<u64>) {
        let start = into.len();
        match built.refs {
            Some(refs) => refs.append(piece, rows.clone(), into),
            None => into.resize(start + rows.len(), 0),
        }
        built.packing.write(&built.pieces[piece].rows, rows, &mut into[start..]);
    }

    fn retain_equal(&self, built: &Built<Self>, probe: &Piece<Self>, pairs: &mut Pairs) {
        let refs = built.refs.expect("inexact keys need them");
        if let Some((keys, strings)) =
            built.packing.short_keys.as_ref().zip(probe.rows.keys.strings())
        {
            return keys.retain_equal(refs, strings, pairs);
        }
        let compared = &probe.rows.keys.columns[..self.coder.compared_columns()];
        for (key, column) in compared.iter().enumerate() {
            let build = |value| {
                let (piece, row) = refs.locate(value);
                (&built.pieces[piece].rows.keys.columns[key], row)
            };
            compare::retain_equal(column, build, self.coder.nulls_equal, pairs);
        }
    }

    fn retain_filtered(
        &self,
        built: &Built<Self>,
        probe: &Piece<Self>,
        pairs: &mut Pairs,
    ) -> Result<()> {
        let Some((projection, predicate)) = &self.filter else { return Ok(()) };
        let (mut tested, mut kept, mut len) = (0, 0, pairs.len());
        while tested < pairs.len() {
            let range = tested..pairs.len().min(tested + len);
            let (rows, values) = (&pairs.rows[range.clone()], &pairs.values[range.clone()]);
            let (probe, build) = (Some((probe, rows)), Some(values));
            let picked = Picked { len: rows.len(), probe, build, matched: None };
            let results = match Assembly::new(&self.inputs, &self.mirrors, built, picked)
                .batch(projection, false)
            {
                Err(error) if error.is_overflow() && len > 1 => {
                    len /= 2;
                    continue;
                }
                batch => predicate(&batch?)?,
            };
            if results.len() != rows.len() {
                let (got, due) = (results.len(), rows.len());
                let message = format!("the join's filter gave {got} results for {due} rows");
                return Err(ArrowError::InvalidArgumentError(message).into());
            }
            let (mut accepted, nulls) = results.into_parts();
            if let Some(nulls) = nulls {
                accepted = &accepted & nulls.inner();
            }
            let (rows, values) = (&mut pairs.rows[..], &mut pairs.values[..]);
            for at in accepted.set_indices() {
                (rows[kept], values[kept]) = (rows[tested + at], values[tested + at]);
                kept += 1;
            }
            tested = range.end;
        }
        pairs.rows.truncate(kept);
        pairs.values.truncate(kept);
        Ok(())
    }

    fn output(&self, built: &Built<Self>, picked: Picked<'_, Self>) -> Result<RecordBatch> {
        Assembly::new(&self.inputs, &self.mirrors, built, picked).batch(&self.output, self.has_mark)
    }

    fn reorder(&self, _: Role, piece: &Piece<Self>, order: &[u32]) -> Result<(ArrowRows, usize)> {
        let rows = UInt32Array::from(order.to_vec());
        let columns = piece.rows.columns.iter().map(|column| pick_owned(column, &rows));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let bytes = buffer_bytes(&columns) + self.piece_overhead_bytes();
        Ok((ArrowRows { bare: codec::bare(&columns), columns, ..ArrowRows::default() }, bytes))
    }

    fn weigh(&self, role: Role, rows: &ArrowRows, range: Range<usize>) -> usize {
        self.weigh_columns(role, &rows.columns, range).bytes
    }

    fn encode(
        &self,
        role: Role,
        parts: &[(&ArrowRows, Range<usize>)],
        into: &mut Vec<u8>,
    ) -> Result<()> {
        codec::encode(&self.inputs[role], parts, into)
    }

    fn decode(&self, role: Role, block: Vec<u8>) -> Result<Piece<Self>> {
        let (columns, bytes) = codec::decode(&self.inputs[role], block)?;
        let weight = self.weigh_columns(role, &columns, 0..columns[0].len());
        Ok(self.piece(role, columns, Weight { bytes, ..weight }))
    }
}

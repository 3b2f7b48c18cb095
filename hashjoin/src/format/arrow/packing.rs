//! Narrow build columns live in the index's values, so that a hit costs no second cache miss.
//!
//! A column takes just the bits that the range of its values needs, and one more if it has NULLs.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

use super::narrow;
use super::rows::ArrowRows;
use super::short_keys::ShortKeys;
use crate::Result;
use crate::extent::Extent;
use crate::format::{Kernel, Piece, RowRefs};

/// Where a column is in the values.
#[derive(Clone, Copy, Debug)]
pub struct BitField {
    slot: usize,
    /// What a field of zero stands for.
    base: u64,
    shift: u32,
    bits: u32,
    /// Whether the next bit up says that the value is NULL.
    has_nulls: bool,
}

#[derive(Clone, Debug)]
pub struct Packing {
    fields: Vec<BitField>,
    pub short_keys: Option<Arc<ShortKeys>>,
}

impl Packing {
    /// Packs as many of the `wanted` slots as fit. A reference to the row goes in first if it is
    /// needed anyway, or if some of them are left out.
    pub fn new(
        pieces: &[Piece<impl Kernel<Rows = ArrowRows>>],
        wanted: &[usize],
        needs_refs: bool,
    ) -> (Self, Option<RowRefs>) {
        let mut fields: Vec<_> =
            wanted.iter().flat_map(|&slot| BitField::new(pieces, slot)).collect();
        let bits: u32 = fields.iter().map(BitField::all_bits).sum();
        let all_fit = fields.len() == wanted.len() && bits <= u64::BITS;
        let refs = (needs_refs || !all_fit).then(|| RowRefs::new(pieces));
        let mut used = refs.map_or(0, |refs| refs.bits);
        fields.sort_by_key(BitField::all_bits);
        fields.retain_mut(|field| {
            field.shift = used;
            used += field.all_bits();
            used <= u64::BITS
        });
        (Self { fields, short_keys: None }, refs)
    }

    pub fn field(&self, slot: usize) -> Option<&BitField> {
        self.fields.iter().find(|field| field.slot == slot)
    }

    /// Adds the fields of `range` to its values.
    pub fn write(&self, rows: &ArrowRows, range: Range<usize>, values: &mut [u64]) {
        let mut numbers = Vec::with_capacity(range.len());
        for &BitField { slot, base, shift, bits, .. } in &self.fields {
            let narrow = rows.narrow[slot].as_ref().expect("it has a field");
            if bits > 0 {
                narrow.numbers(range.clone(), &mut numbers);
                for (value, number) in values.iter_mut().zip(&numbers) {
                    *value |= number.wrapping_sub(base) << shift;
                }
            }
            if let Some(nulls) = rows.columns[slot].nulls().filter(|it| it.null_count() > 0) {
                for (value, row) in values.iter_mut().zip(range.clone()) {
                    *value |= u64::from(nulls.is_null(row)) << (shift + bits);
                }
            }
        }
    }
}

impl BitField {
    fn new(pieces: &[Piece<impl Kernel<Rows = ArrowRows>>], slot: usize) -> Option<Self> {
        let mut extent = Extent(None);
        for piece in pieces {
            extent.add(piece.rows.narrow[slot].as_ref()?.extent);
        }
        let (min, max) = extent.0?;
        let bits = u64::BITS - max.abs_diff(min).leading_zeros();
        let has_nulls = pieces.iter().any(|piece| piece.rows.columns[slot].null_count() > 0);
        Some(Self { slot, base: min as u64, shift: 0, bits, has_nulls })
    }

    fn all_bits(&self) -> u32 {
        self.bits + u32::from(self.has_nulls)
    }

    pub fn read(
        &self,
        data_type: &DataType,
        values: &[u64],
        present: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        let &Self { base, shift, bits, .. } = self;
        let mask = !u64::MAX.unbounded_shl(bits);
        let numbers =
            values.iter().map(|value| (value.wrapping_shr(shift) & mask).wrapping_add(base));
        let is_valid = |row: usize| values[row] >> (shift + bits) & 1 == 0;
        let own =
            self.has_nulls.then(|| BooleanBuffer::collect_bool(values.len(), is_valid).into());
        narrow::column(data_type, numbers, NullBuffer::union(own.as_ref(), present))
    }
}

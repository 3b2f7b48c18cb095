//! Where an index's value must name its row, the caller's value goes in the bits that are left, so
//! that a hit costs no second cache miss.

use crate::extent::Extent;
use crate::format::RowRefs;

/// The caller's value, as its distance from the least, above a row reference.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    base: u64,
    shift: u32,
}

impl Packing {
    /// Takes the extent of each piece's values. `None` if they lie too far apart.
    pub fn new(extents: impl Iterator<Item = Extent<i64>>, refs: RowRefs) -> Option<Self> {
        let mut extent = Extent(None);
        extents.for_each(|of_piece| extent.add(of_piece));
        let (min, max) = extent.0?;
        let fits = max.abs_diff(min).leading_zeros() >= refs.bits;
        fits.then_some(Self { base: min as u64, shift: refs.bits })
    }

    /// Adds each of `own` to the row reference at its position.
    pub fn write(self, own: &[u64], references: &mut [u64]) {
        for (reference, own) in references.iter_mut().zip(own) {
            *reference |= own.wrapping_sub(self.base) << self.shift;
        }
    }

    #[inline]
    pub fn read(self, value: u64) -> u64 {
        (value >> self.shift).wrapping_add(self.base)
    }
}

#[cfg(test)]
mod tests {
    use crate::format::plain::{Columns, Plain};
    use crate::format::{Built, Kernel};
    use crate::{Join, JoinOptions};

    /// Only timing would show this through the public API.
    #[test]
    fn values_that_fit_beside_a_reference_are_read_without_their_rows() {
        let join = Join::plain::<u64>(JoinOptions::new()).unwrap();
        let format = &join.plan.format;
        let (own, mut rows) = ([7, u64::MAX, 0, (1 << 62) - 2], Columns::default());
        own.iter().for_each(|&value| rows.push(Some(&1u64), value));
        let pieces = vec![format.keep(format.seal(rows).unwrap(), false, true).unwrap()];
        let (packing, refs) = format.pack(&pieces, true);
        let (mut built, mut values) = (Built { pieces, packing, refs }, Vec::new());
        format.values(&built, 0, 0..own.len(), &mut values);
        built.pieces.clear();
        assert!(values.iter().map(|&value| Plain::own_value(&built, value)).eq(own));
    }
}

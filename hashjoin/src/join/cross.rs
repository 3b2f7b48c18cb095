//! The extra candidates of `NOT IN` with a filter: each NULL key with every row of the other side.

use crate::format::{Built, Kernel, Piece};
use crate::index::Pairs;

/// The build rows that are paired with a whole probe piece before the next are.
const SLICE_ROWS: usize = 256;

/// A position in the product of the build rows and a probe piece.
#[derive(Default)]
pub struct Cross {
    /// The build piece, and the row in it, at which the next slice starts.
    next: (usize, usize),
    /// The values of the slice at hand, and of its rows with a NULL key.
    values: Vec<u64>,
    null_values: Vec<u64>,
    probe_row: usize,
    /// How many of that row's candidates were given out.
    given: usize,
}

impl Cross {
    /// Replaces `pairs` with up to `limit` candidates, none for `skipped` probe rows. Returns
    /// `false` if there were none left.
    pub fn fill<F: Kernel>(
        &mut self,
        format: &F,
        built: &Built<F>,
        probe: &Piece<F>,
        skipped: &[bool],
        limit: usize,
        pairs: &mut Pairs,
    ) -> bool {
        pairs.clear();
        let is_spent = self.values.is_empty() || self.probe_row == probe.len();
        if is_spent && !self.next_slice(format, built, probe) {
            return false;
        }
        while self.probe_row < probe.len() && pairs.len() < limit {
            let row = self.probe_row;
            let values = if probe.has_null_key(row) { &self.values } else { &self.null_values };
            let rest = if skipped[row] { &[] } else { &values[self.given..] };
            let taken = rest.len().min(limit - pairs.len());
            rest[..taken].iter().for_each(|&value| pairs.push(row as u32, value));
            (self.probe_row, self.given) =
                if taken == rest.len() { (row + 1, 0) } else { (row, self.given + taken) };
        }
        true
    }

    fn next_slice<F: Kernel>(&mut self, format: &F, built: &Built<F>, probe: &Piece<F>) -> bool {
        let has_nulls = |piece: &Piece<F>| piece.counts().null_keys > 0;
        let mut pieces = built.pieces.iter().enumerate().skip(self.next.0);
        let Some((number, piece)) = pieces.find(|(_, piece)| has_nulls(probe) || has_nulls(piece))
        else {
            return false;
        };
        let rows = self.next.1..piece.len().min(self.next.1 + SLICE_ROWS);
        self.next = if rows.end == piece.len() { (number + 1, 0) } else { (number, rows.end) };
        self.values.clear();
        format.values(built, number, rows.clone(), &mut self.values);
        self.null_values.clear();
        let nulls = rows.zip(&self.values).filter(|(row, _)| piece.has_null_key(*row));
        self.null_values.extend(nulls.map(|(_, &value)| value));
        self.probe_row = 0;
        true
    }
}

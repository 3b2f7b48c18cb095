//! Rows that are due to be returned, and the sweep that picks the build side's.

use super::Step;
use super::resident::{Marks, Resident};
use crate::Result;
use crate::format::{Kernel, Picked, Piece};
use crate::index::Pairs;
use crate::plan::Context;
use crate::role::Rule;

/// The most build rows that one step of a sweep looks at.
const SWEEP_ROWS: usize = 8192;

/// Rows on their way out. Each array is either empty or has an entry for every row.
#[derive(Default)]
pub struct Picks {
    pub pairs: Pairs,
    pub matched: Vec<bool>,
    sent: usize,
}

impl Picks {
    /// The next batch, if any rows are waiting.
    pub fn emit<F: Kernel>(
        &mut self,
        context: &Context<F>,
        resident: &Resident<F>,
        probe: Option<&Piece<F>>,
    ) -> Result<Option<F::Output>> {
        let Pairs { rows, values } = &self.pairs;
        let all = rows.len().max(values.len());
        debug_assert!(
            [rows.len(), values.len(), self.matched.len()]
                .iter()
                .all(|&len| len == 0 || len == all),
            "the arrays differ in length"
        );
        let waiting = all - self.sent;
        if waiting == 0 {
            self.pairs.clear();
            self.matched.clear();
            self.sent = 0;
            return Ok(None);
        }
        let row_bytes = resident.row_bytes + probe.map_or(0, |piece| piece.row_bytes);
        let mut len = waiting.min(context.limits.batch_rows(row_bytes));
        loop {
            let range = self.sent..self.sent + len;
            let picked = Picked {
                len,
                probe: probe.zip(rows.get(range.clone())),
                build: values.get(range.clone()),
                matched: self.matched.get(range),
            };
            match context.format.output(&resident.built, picked) {
                Err(error) if error.is_overflow() && len > 1 => len /= 2,
                outcome => {
                    self.sent += len;
                    context.meter.output_rows.add(len);
                    return outcome.map(Some);
                }
            }
        }
    }
}

/// Emits the build rows that are returned on their own, once the probe side has ended.
#[derive(Default)]
pub struct Sweep {
    /// The piece at hand, and its next row.
    place: Option<(usize, usize)>,
    picks: Picks,
}

impl Sweep {
    /// `claim` gives the number of a piece that nobody has swept.
    pub fn step<F: Kernel>(
        &mut self,
        context: &Context<F>,
        (resident, marks): (&Resident<F>, &Marks),
        rule: Rule,
        claim: impl FnOnce() -> Result<Option<usize>>,
    ) -> Result<Step<F::Output>> {
        if let Some(output) = self.picks.emit(context, resident, None)? {
            return Ok(Step::Output(output));
        }
        let place = match self.place {
            None => claim()?.map(|piece| (piece, 0)),
            place => place,
        };
        let Some((number, start)) = place else { return Ok(Step::Done) };
        let piece = &resident.built.pieces[number];
        let end = piece.len().min(start + SWEEP_ROWS);
        self.place = (end < piece.len()).then_some((number, end));

        let Picks { pairs: Pairs { values, .. }, matched, .. } = &mut self.picks;
        context.format.values(&resident.built, number, start..end, values);
        let mut rows = start..end;
        values.retain(|&value| {
            let (row, is_set) = (rows.next().unwrap_or(end), marks.is_set(value));
            let returned = rule.returns(is_set, || piece.has_null_key(row));
            matched.extend(returned.then_some(is_set));
            returned
        });
        Ok(Step::Working)
    }
}

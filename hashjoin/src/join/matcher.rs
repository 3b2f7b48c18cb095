//! Joins one piece of the probe side with resident build rows.

use super::Step;
use super::cross::Cross;
use super::picks::Picks;
use super::resident::{Marks, Resident};
use crate::Result;
use crate::format::{Kernel, Keyed, Piece};
use crate::index::{Hits, Pairs};
use crate::plan::Context;
use crate::role::Rule;

/// With fewer rows left than this, a candidate of each makes too small a batch.
const ONE_EACH_ROWS_MIN: usize = 32;

/// What a piece is joined with.
pub struct Target<'a, F: Kernel> {
    pub context: &'a Context<F>,
    pub resident: &'a Resident<F>,
    pub marks: Option<&'a Marks>,
    /// For the probe rows, if they are tracked and no more build rows are to come.
    pub rule: Option<Rule>,
}

enum State {
    /// One candidate a row at a time. A join that returns no pairs is often done with a row
    /// after its first, which keeps a hot key on both sides from taking quadratic time.
    OneEach,
    /// All candidates, in the order of the probe rows.
    Expand,
    Cross(Cross),
    /// Pick the probe rows that are returned on their own.
    Unpaired,
    Done,
}

pub struct Matcher<F: Kernel> {
    piece: Option<Piece<F>>,
    state: State,
    hits: Hits,
    pairs: Pairs,
    picks: Picks,
    /// Whether each row has matched. If the probe side is not tracked: whether it can be skipped.
    pub matched: Vec<bool>,
    /// The rows before this one have been picked, if they are to be.
    picked_rows: usize,
}

impl<F: Kernel> Default for Matcher<F> {
    fn default() -> Self {
        let (hits, pairs, picks) = Default::default();
        Self {
            piece: None,
            state: State::Done,
            hits,
            pairs,
            picks,
            matched: vec![],
            picked_rows: 0,
        }
    }
}

impl<F: Kernel> Matcher<F> {
    pub fn is_busy(&self) -> bool {
        self.piece.is_some()
    }

    /// `earlier` tells which rows matched earlier chunks of the build side.
    pub fn start(&mut self, target: &Target<'_, F>, piece: Piece<F>, earlier: Option<Vec<bool>>) {
        assert!(!self.is_busy(), "the rest of the last piece would be lost");
        target.resident.index.find(piece.rows.words(), piece.live.as_deref(), &mut self.hits);
        self.state = if target.context.returns_pairs { State::Expand } else { State::OneEach };
        self.matched.clear();
        self.matched.resize(piece.len(), false);
        if let Some(earlier) = earlier {
            assert_eq!(earlier.len(), piece.len(), "each row has a flag");
            self.matched = earlier;
            if !target.context.returns_pairs {
                self.hits.rewind(|row| !self.matched[row as usize]);
            }
        }
        self.picked_rows = 0;
        self.piece = Some(piece);
    }

    pub fn step(&mut self, target: &Target<'_, F>) -> Result<Step<F::Output>> {
        let Some(piece) = self.piece.take() else { return Ok(Step::Done) };
        let step = self.advance(target, &piece)?;
        if !matches!(step, Step::Done) {
            self.piece = Some(piece);
        }
        Ok(step)
    }

    fn advance(&mut self, target: &Target<'_, F>, piece: &Piece<F>) -> Result<Step<F::Output>> {
        let &Target { context, resident, .. } = target;
        if let Some(output) = self.picks.emit(context, resident, Some(piece))? {
            return Ok(Step::Output(output));
        }
        let limit = context.limits.batch_rows(resident.row_bytes + piece.row_bytes);
        match &mut self.state {
            State::OneEach => self.match_one_each(target, piece, limit)?,
            State::Expand => self.expand(target, piece, limit)?,
            State::Cross(cross) => {
                if !cross.fill(
                    &context.format,
                    &resident.built,
                    piece,
                    &self.matched,
                    limit,
                    &mut self.pairs,
                ) {
                    self.state = State::Unpaired;
                }
                self.retain_matches(target, piece, false)?;
                self.mark_matches(target);
            }
            State::Unpaired => {
                self.pick_unpaired(target, piece, piece.len());
                self.state = State::Done;
            }
            State::Done => return Ok(Step::Done),
        }
        Ok(self.picks.emit(context, resident, Some(piece))?.map_or(Step::Working, Step::Output))
    }

    fn match_one_each(
        &mut self,
        target: &Target<'_, F>,
        piece: &Piece<F>,
        limit: usize,
    ) -> Result<()> {
        let format = &target.context.format;
        self.hits.take_one_each(|cell| target.resident.index.pop(cell), limit, &mut self.pairs);
        self.retain_matches(target, piece, !format.is_exact())?;
        match target.marks {
            // Whoever marks a key's first row marks them all, so everybody else can stop. Later
            // rows prove nothing of the kind, so there is only this one round.
            Some(marks) if !format.has_filter() => {
                for (&row, &value) in self.pairs.rows.iter().zip(&self.pairs.values) {
                    self.matched[row as usize] = marks.set(value);
                }
            }
            _ => self.mark_matches(target),
        }
        if self.hits.next_row().is_none() {
            self.hits.rewind(|row| !self.matched[row as usize]);
            if target.marks.is_some() || self.hits.len() < ONE_EACH_ROWS_MIN {
                self.state = State::Expand;
            }
        }
        Ok(())
    }

    fn expand(&mut self, target: &Target<'_, F>, piece: &Piece<F>, limit: usize) -> Result<()> {
        let context = target.context;
        target.resident.index.expand(&mut self.hits, limit, &mut self.pairs);
        self.retain_matches(target, piece, !context.format.is_exact())?;
        self.mark_matches(target);
        if !context.returns_pairs {
            if self.hits.next_row().is_some_and(|row| self.matched[row as usize]) {
                self.hits.skip_row();
            }
        } else if target.rule.is_some() {
            self.pick_outer(target, piece);
        } else {
            std::mem::swap(&mut self.pairs, &mut self.picks.pairs);
        }
        if self.hits.next_row().is_none() {
            let crosses = context.crosses_nulls;
            self.state = if crosses { State::Cross(Cross::default()) } else { State::Unpaired };
        }
        Ok(())
    }

    /// Reduces the candidates to the matches that can change the result.
    fn retain_matches(
        &mut self,
        target: &Target<'_, F>,
        piece: &Piece<F>,
        compare_keys: bool,
    ) -> Result<()> {
        let (format, built) = (&target.context.format, &target.resident.built);
        if compare_keys {
            format.retain_equal(built, piece, &mut self.pairs);
        }
        if !format.has_filter() {
            return Ok(());
        }
        if let Some(marks) = target.marks.filter(|_| !target.context.returns_pairs) {
            self.pairs.retain(|_, _, value| !marks.is_set(value));
        }
        if self.pairs.len() == 0 {
            return Ok(());
        }
        format.retain_filtered(built, piece, &mut self.pairs)
    }

    fn mark_matches(&mut self, target: &Target<'_, F>) {
        if let Some(marks) = target.marks {
            self.pairs.values.iter().for_each(|&value| _ = marks.set(value));
        }
        if target.context.tracking.probe.is_tracked() {
            self.pairs.rows.iter().for_each(|&row| self.matched[row as usize] = true);
        }
    }

    /// Picks the pairs, with the unmatched probe rows in their places among them.
    fn pick_outer(&mut self, target: &Target<'_, F>, piece: &Piece<F>) {
        for at in 0..self.pairs.len() {
            let row = self.pairs.rows[at];
            self.pick_unpaired(target, piece, row as usize);
            self.picks.pairs.push(row, self.pairs.values[at]);
            self.picks.matched.push(true);
        }
        self.pick_unpaired(
            target,
            piece,
            self.hits.next_row().map_or(piece.len(), |row| row as usize),
        );
    }

    /// Picks those of the rows before `end` that are returned on their own.
    #[inline]
    fn pick_unpaired(&mut self, target: &Target<'_, F>, piece: &Piece<F>, end: usize) {
        let Some(rule) = target.rule else { return };
        for row in self.picked_rows..end {
            if rule.returns(self.matched[row], || piece.has_null_key(row)) {
                self.picks.pairs.rows.push(row as u32);
                self.picks.pairs.values.extend(target.context.returns_pairs.then_some(0));
                self.picks.matched.push(self.matched[row]);
            }
        }
        self.picked_rows = end;
    }
}

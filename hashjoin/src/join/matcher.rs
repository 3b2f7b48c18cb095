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
const SKIM_ROWS_MIN: usize = 32;

/// What a piece is joined with.
pub struct Scene<'a, F: Kernel> {
    pub context: &'a Context<F>,
    pub resident: &'a Resident<F>,
    pub marks: Option<&'a Marks>,
    /// For the probe rows, if they are tracked and no more build rows are to come.
    pub rule: Option<Rule>,
}

enum Phase {
    /// One candidate a row at a time. A join that returns no pairs is often through with a row
    /// after its first, which keeps a hot key on both sides from taking quadratic time.
    Skim,
    /// All candidates, in the order of the probe rows.
    Expand,
    Cross(Cross),
    /// Pick the probe rows that are returned on their own.
    Settle,
    Done,
}

pub struct Matcher<F: Kernel> {
    piece: Option<Piece<F>>,
    phase: Phase,
    hits: Hits,
    pairs: Pairs,
    picks: Picks,
    /// Whether each row has matched. If the probe side is not tracked: whether it can be skipped.
    pub matched: Vec<bool>,
    /// The rows before this one have been picked, if they are to be.
    settled: usize,
}

impl<F: Kernel> Default for Matcher<F> {
    fn default() -> Self {
        let (hits, pairs, picks) = Default::default();
        Self { piece: None, phase: Phase::Done, hits, pairs, picks, matched: vec![], settled: 0 }
    }
}

impl<F: Kernel> Matcher<F> {
    pub fn is_busy(&self) -> bool {
        self.piece.is_some()
    }

    /// `earlier` tells which rows matched earlier chunks of the build side.
    pub fn start(&mut self, scene: &Scene<'_, F>, piece: Piece<F>, earlier: Option<Vec<bool>>) {
        assert!(!self.is_busy(), "the rest of the last piece would be lost");
        scene.resident.index.find(piece.rows.words(), piece.live.as_deref(), &mut self.hits);
        self.phase = if scene.context.returns_pairs { Phase::Expand } else { Phase::Skim };
        self.matched.clear();
        self.matched.resize(piece.len(), false);
        if let Some(earlier) = earlier {
            assert_eq!(earlier.len(), piece.len(), "each row has a flag");
            self.matched = earlier;
            if !scene.context.returns_pairs {
                self.hits.rewind(|row| !self.matched[row as usize]);
            }
        }
        self.settled = 0;
        self.piece = Some(piece);
    }

    pub fn step(&mut self, scene: &Scene<'_, F>) -> Result<Step<F::Output>> {
        let Some(piece) = self.piece.take() else { return Ok(Step::Done) };
        let step = self.advance(scene, &piece)?;
        if !matches!(step, Step::Done) {
            self.piece = Some(piece);
        }
        Ok(step)
    }

    fn advance(&mut self, scene: &Scene<'_, F>, piece: &Piece<F>) -> Result<Step<F::Output>> {
        let &Scene { context, resident, .. } = scene;
        if let Some(output) = self.picks.emit(context, resident, Some(piece))? {
            return Ok(Step::Output(output));
        }
        let limit = context.limits.batch_rows(resident.row_bytes + piece.row_bytes);
        match &mut self.phase {
            Phase::Skim => self.skim(scene, piece, limit)?,
            Phase::Expand => self.expand(scene, piece, limit)?,
            Phase::Cross(cross) => {
                if !cross.fill(
                    &context.format,
                    &resident.built,
                    piece,
                    &self.matched,
                    limit,
                    &mut self.pairs,
                ) {
                    self.phase = Phase::Settle;
                }
                self.judge(scene, piece, false)?;
                self.record(scene);
            }
            Phase::Settle => {
                self.settle(scene, piece, piece.len());
                self.phase = Phase::Done;
            }
            Phase::Done => return Ok(Step::Done),
        }
        Ok(self.picks.emit(context, resident, Some(piece))?.map_or(Step::Working, Step::Output))
    }

    fn skim(&mut self, scene: &Scene<'_, F>, piece: &Piece<F>, limit: usize) -> Result<()> {
        let format = &scene.context.format;
        self.hits.skim(|cell| scene.resident.index.pop(cell), limit, &mut self.pairs);
        self.judge(scene, piece, !format.is_exact())?;
        match scene.marks {
            // Whoever marks a key's first row marks them all, so everybody else can stop. Later
            // rows prove nothing of the kind, so there is only this one round.
            Some(marks) if !format.has_filter() => {
                for (&row, &value) in self.pairs.rows.iter().zip(&self.pairs.values) {
                    self.matched[row as usize] = marks.set(value);
                }
            }
            _ => self.record(scene),
        }
        if self.hits.next_row().is_none() {
            self.hits.rewind(|row| !self.matched[row as usize]);
            if scene.marks.is_some() || self.hits.len() < SKIM_ROWS_MIN {
                self.phase = Phase::Expand;
            }
        }
        Ok(())
    }

    fn expand(&mut self, scene: &Scene<'_, F>, piece: &Piece<F>, limit: usize) -> Result<()> {
        let context = scene.context;
        scene.resident.index.expand(&mut self.hits, limit, &mut self.pairs);
        self.judge(scene, piece, !context.format.is_exact())?;
        self.record(scene);
        if !context.returns_pairs {
            if self.hits.next_row().is_some_and(|row| self.matched[row as usize]) {
                self.hits.skip_row();
            }
        } else if scene.rule.is_some() {
            self.pick_outer(scene, piece);
        } else {
            std::mem::swap(&mut self.pairs, &mut self.picks.pairs);
        }
        if self.hits.next_row().is_none() {
            let crosses = context.crosses_nulls;
            self.phase = if crosses { Phase::Cross(Cross::default()) } else { Phase::Settle };
        }
        Ok(())
    }

    /// Reduces the candidates to the matches that are of any use.
    fn judge(&mut self, scene: &Scene<'_, F>, piece: &Piece<F>, compare_keys: bool) -> Result<()> {
        let (format, built) = (&scene.context.format, &scene.resident.built);
        if compare_keys {
            format.retain_equal(built, piece, &mut self.pairs);
        }
        if !format.has_filter() {
            return Ok(());
        }
        if let Some(marks) = scene.marks.filter(|_| !scene.context.returns_pairs) {
            self.pairs.retain(|_, _, value| !marks.is_set(value));
        }
        if self.pairs.len() == 0 {
            return Ok(());
        }
        format.retain_filtered(built, piece, &mut self.pairs)
    }

    fn record(&mut self, scene: &Scene<'_, F>) {
        if let Some(marks) = scene.marks {
            self.pairs.values.iter().for_each(|&value| _ = marks.set(value));
        }
        if scene.context.fates.probe.is_tracked() {
            self.pairs.rows.iter().for_each(|&row| self.matched[row as usize] = true);
        }
    }

    /// Picks the pairs, with the unmatched probe rows in their places among them.
    fn pick_outer(&mut self, scene: &Scene<'_, F>, piece: &Piece<F>) {
        for at in 0..self.pairs.len() {
            let row = self.pairs.rows[at];
            self.settle(scene, piece, row as usize);
            self.picks.pairs.push(row, self.pairs.values[at]);
            self.picks.matched.push(true);
        }
        self.settle(scene, piece, self.hits.next_row().map_or(piece.len(), |row| row as usize));
    }

    /// Picks those of the rows before `end` that are returned on their own.
    #[inline]
    fn settle(&mut self, scene: &Scene<'_, F>, piece: &Piece<F>, end: usize) {
        let Some(rule) = scene.rule else { return };
        for row in self.settled..end {
            if rule.returns(self.matched[row], || piece.has_null_key(row)) {
                self.picks.pairs.rows.push(row as u32);
                self.picks.pairs.values.extend(scene.context.returns_pairs.then_some(0));
                self.picks.matched.push(self.matched[row]);
            }
        }
        self.settled = end;
    }
}

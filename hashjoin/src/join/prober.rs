//! Takes in the probe side: matches it if the table is in memory, and partitions it if not.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::contents::{Body, Contents};
use super::debug::debug_by_stats;
use super::matcher::{Matcher, Target};
use super::pass::Pass;
use super::resident::Marks;
use super::step::next_output;
use super::team::{Member, attempt};
use super::{Remainder, Step};
use crate::format::Piece;
use crate::role::{Role, RowCounts};
use crate::spill::{Partitioner, Partitions};
use crate::{Error, Format, Result, Stats};

/// Joins one thread's probe rows with a table: push a batch, then pull until there is no
/// more output, and in the end [`close`](Prober::close).
///
/// While the table is in memory, output follows the order of the probe rows. If it was spilled,
/// all output comes from the [`Remainder`].
pub struct Prober<F: Format> {
    table: Arc<Contents<F>>,
    pass: Pass,
    member: Member<RowCounts>,
    /// Each batch with the rows that are still to be cut from it.
    input: VecDeque<(F::Batch, Range<usize>)>,
    matcher: Matcher<F>,
    partitioner: Option<Partitioner<F>>,
}

impl<F: Format> Prober<F> {
    pub(super) fn new(table: Arc<Contents<F>>) -> Self {
        let Contents { context, body, .. } = &*table;
        let pass = match body {
            Body::Resident(resident) => Marks::new(context, &resident.built)
                .map_or(Pass::Nothing, |marks| Pass::Marks(Arc::new(marks))),
            Body::Spilled(_) => Pass::Partitions(Partitions::new(context, Role::Probe, 1, None)),
        };
        Self::with(table, pass, Member::first(RowCounts::default()))
    }

    fn with(table: Arc<Contents<F>>, pass: Pass, member: Member<RowCounts>) -> Self {
        let Contents { context, body, .. } = &*table;
        let partitioner = match (&pass, body) {
            (Pass::Partitions(partitions), Body::Spilled(spilled)) => {
                let bloom = (!context.needs_unmatched(Role::Probe)).then(|| spilled.bloom.clone());
                Some(Partitioner::new(context, Arc::clone(partitions), bloom))
            }
            _ => None,
        };
        let (input, matcher) = Default::default();
        Self { table, pass, member, input, matcher, partitioner }
    }

    /// Another prober for more of the same probe side, on another thread. Close every fork, also
    /// one that got no rows: the remainder goes to whichever is last.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self::with(self.table.clone(), self.pass.clone(), self.member.fork())
    }

    /// Queues a batch of the probe side. The work is done as output is pulled.
    ///
    /// # Errors
    ///
    /// If the batch is not of the planned types, [`Error::TooManyThreads`], or
    /// [`Error::Abandoned`] if a fork failed.
    pub fn push(&mut self, batch: F::Batch) -> Result<()> {
        let context = &self.table.context;
        let len = context.format.check(Role::Probe, &batch)?;
        if len > 0 {
            self.member.start_work(context)?;
            self.member.is_needed = !matches!(self.pass, Pass::Nothing);
            self.input.push_back((batch, 0..len));
        }
        Ok(())
    }

    /// Does a bounded amount of work on what was pushed. [`Step::Done`] asks for more input.
    ///
    /// # Errors
    ///
    /// If the filter or spilling fails, or a row is too large for the budget. That fails all forks.
    pub fn step(&mut self) -> Result<Step<F::Output>> {
        let outcome = attempt(|| self.advance());
        self.member.fail_on_error_or_panic(outcome)
    }

    /// Steps until there is a batch of output, or `None` to ask for more input.
    ///
    /// # Errors
    ///
    /// Those of [`Prober::step`].
    pub fn next_batch(&mut self) -> Result<Option<F::Output>> {
        next_output(|| self.step())
    }

    /// Ends this prober's input. The last fork to close gets the remainder.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if output was left unpulled, [`Error::Abandoned`] if a fork failed, and
    /// the errors of spilling.
    pub fn close(mut self) -> Result<Option<Remainder<F>>> {
        if self.matcher.is_busy() || !self.input.is_empty() {
            return Err(Error::Invalid("a prober was closed before all its output was pulled"));
        }
        if let Some(mut partitioner) = self.partitioner.take() {
            partitioner.flush()?;
        }
        let Self { table, pass, member, .. } = self;
        Ok(member.leave()?.map(|counts| Remainder::new(table, pass, counts)))
    }

    /// The counters of the table and all its probers.
    pub fn stats(&self) -> Stats {
        self.table.context.meter.stats()
    }

    fn advance(&mut self) -> Result<Step<F::Output>> {
        let piece = if self.matcher.is_busy() { None } else { self.cut()? };
        if piece.is_none() && !self.matcher.is_busy() {
            return Ok(Step::Done);
        }
        let Contents { context, summary, body } = &*self.table;
        let Body::Resident(resident) = body else {
            let spill = self.partitioner.as_mut().zip(piece);
            spill.map(|(partitioner, piece)| partitioner.push(&piece)).transpose()?;
            return Ok(Step::Working);
        };
        let tracking = context.tracking.probe;
        let target = Target {
            context,
            resident,
            marks: if let Pass::Marks(marks) = &self.pass { Some(marks) } else { None },
            rule: tracking.is_tracked().then(|| tracking.rule(summary.counts)),
        };
        if let Some(piece) = piece {
            self.matcher.start(&target, piece, None);
        }
        Ok(match self.matcher.step(&target)? {
            Step::Done => Step::Working,
            step => step,
        })
    }

    fn cut(&mut self) -> Result<Option<Piece<F>>> {
        let context = &self.table.context;
        let Some((batch, rows)) = self.input.front_mut() else {
            return self.member.shared().map(|_| None);
        };
        let piece = context.cut(Role::Probe, batch, rows.clone())?;
        rows.start += piece.len();
        if rows.start == rows.end {
            self.input.pop_front();
        }
        self.member.shared()?.add(piece.counts());
        context.meter.probe_rows.add(piece.len());
        Ok(Some(piece))
    }
}

debug_by_stats!(Prober);

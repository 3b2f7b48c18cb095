//! The output that can only follow the end of the probe side.

use std::ops::Range;
use std::sync::Arc;

use super::Step;
use super::contents::{Body, Contents};
use super::debug::debug_by_stats;
use super::partition::{Job, Task};
use super::pass::Pass;
use super::picks::Sweep;
use super::step::next_output;
use super::team::{Member, attempt};
use crate::role::{PerRole, RowCounts};
use crate::{Format, Result, Stats};

/// What is left once the probe side has ended: the build rows that are returned on their own, in
/// the order in which they were pushed, or after a spill the whole join, partition by partition.
///
/// Forks share the work, and none ever waits for another. The output is complete when every fork
/// that has stepped has reached [`Step::Done`].
pub struct Remainder<F: Format> {
    table: Arc<Contents<F>>,
    pass: Pass,
    counts: PerRole<RowCounts>,
    member: Member<Backlog>,
    sweep: Sweep,
    job: Option<Job<F>>,
}

/// The work that nobody has claimed.
#[derive(Default)]
struct Backlog {
    pieces: Range<usize>,
    tasks: Vec<Task>,
}

impl<F: Format> Remainder<F> {
    pub(super) fn new(table: Arc<Contents<F>>, pass: Pass, probe: RowCounts) -> Self {
        let Contents { context, summary, body } = &*table;
        let mut backlog = Backlog::default();
        match (body, &pass) {
            (Body::Spilled(spilled), Pass::Partitions(probe)) => {
                let sides = PerRole { build: &*spilled.partitions, probe: &**probe };
                backlog.tasks = Task::pair_up(context, sides);
            }
            (Body::Resident(resident), _) => backlog.pieces = 0..resident.built.pieces.len(),
            (Body::Spilled(_), _) => unreachable!("a spilled table's probers spill"),
        }
        let counts = PerRole { build: summary.counts, probe };
        Self::with(table, pass, counts, Member::first(backlog))
    }

    fn with(
        table: Arc<Contents<F>>,
        pass: Pass,
        counts: PerRole<RowCounts>,
        member: Member<Backlog>,
    ) -> Self {
        Self { table, pass, counts, member, sweep: Sweep::default(), job: None }
    }

    /// Another handle on the same work, for another thread.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self::with(self.table.clone(), self.pass.clone(), self.counts, self.member.fork())
    }

    /// Does a bounded amount of work.
    ///
    /// # Errors
    ///
    /// If the filter, a spill file or memory fails. The other forks then get
    /// [`Error::Abandoned`](crate::Error::Abandoned), as they do if one is dropped in mid-work.
    pub fn step(&mut self) -> Result<Step<F::Output>> {
        self.member.start_work(&self.table.context)?;
        self.member.is_needed = true;
        let outcome = attempt(|| self.advance());
        if let Ok(Ok(Step::Done)) = outcome {
            self.member.is_needed = false;
            self.member.end_work();
        }
        self.member.fail_on_error_or_panic(outcome)
    }

    /// Steps until there is a batch of output, or `None` at the end.
    ///
    /// # Errors
    ///
    /// Those of [`Remainder::step`].
    pub fn next_batch(&mut self) -> Result<Option<F::Output>> {
        next_output(|| self.step())
    }

    /// The counters of the table and all its probers.
    pub fn stats(&self) -> Stats {
        self.table.context.meter.stats()
    }

    fn advance(&mut self) -> Result<Step<F::Output>> {
        let context = &self.table.context;
        if let (Some(resident), Pass::Marks(marks)) = (self.table.resident(), &self.pass) {
            let rule = context.tracking.build.rule(self.counts.probe);
            let claim = || Ok(self.member.shared()?.pieces.next());
            return self.sweep.step(context, (resident, marks), rule, claim);
        }
        let Some(job) = &mut self.job else {
            let Some(task) = self.member.shared()?.tasks.pop() else { return Ok(Step::Done) };
            self.job = Some(Job::new(context, task)?);
            return Ok(Step::Working);
        };
        match job.step(context, self.counts)? {
            Step::Done => {
                let tasks = self.job.take().map(|job| job.into_tasks(context));
                self.member.shared()?.tasks.extend(tasks.into_iter().flatten());
                Ok(Step::Working)
            }
            step => Ok(step),
        }
    }
}

debug_by_stats!(Remainder);

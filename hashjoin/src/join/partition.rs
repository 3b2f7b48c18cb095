//! Joins one spilled partition: splits it further if it is too large, and otherwise loads its
//! build rows, a chunk at a time if splitting cannot help, and scans its probe rows for each.

use std::ops::Range;
use std::sync::Arc;

use super::Step;
use super::matcher::{Matcher, Target};
use super::picks::Sweep;
use super::resident::{HeldRows, Loading, Marks, Resident};
use crate::Result;
use crate::format::Kernel;
use crate::index::LinkMode;
use crate::plan::Context;
use crate::role::{PerRole, Role, RowCounts, Rule};
use crate::spill::{MatchFlags, Partition, Partitioner, Partitions};

/// Enough for any real input, since every level but the last shrinks a partition.
const LEVELS_MAX: u32 = 24;

/// Both sides of one partition.
pub struct Task {
    sides: PerRole<Partition>,
    level: u32,
    /// False once a split has left nearly all build rows together: they share a key.
    may_split: bool,
}

impl Task {
    /// The partitions that can yield any output.
    pub fn pair_up<F: Kernel>(context: &Context<F>, all: PerRole<&Partitions>) -> Vec<Self> {
        let (level, builds) = (all.build.level(), all.build.list());
        assert_eq!(level, all.probe.level(), "the sides were split by different hashes");
        let total: u64 = builds.iter().map(|build| build.rows).sum();
        let tasks = builds.into_iter().zip(all.probe.list()).map(|(build, probe)| Self {
            may_split: build.rows < total - total / 8 && level < LEVELS_MAX,
            sides: PerRole { build, probe },
            level,
        });
        let stands_alone = |task: &Self, role| {
            task.sides[role].rows > 0 && context.tracking[role].keeps_unmatched()
        };
        let has_both = |task: &Self| task.sides.build.rows > 0 && task.sides.probe.rows > 0;
        let wanted = |task: &Self| {
            has_both(task) || stands_alone(task, Role::Build) || stands_alone(task, Role::Probe)
        };
        tasks.filter(wanted).collect()
    }
}

pub enum Job<F: Kernel> {
    Split(Box<Split<F>>),
    Rounds(Box<Rounds<F>>),
}

impl<F: Kernel> Job<F> {
    pub fn new(context: &Context<F>, task: Task) -> Self {
        let Task { sides, level, may_split } = task;
        let fits = context.cost(sides.build.rows, sides.build.bytes) <= room(context);
        if fits || !may_split || sides.probe.rows == 0 {
            let (state, matcher) = (Some(State::Load(HeldRows::new(context))), Matcher::default());
            return Self::Rounds(Box::new(Rounds { sides, state, matcher, flags: None, round: 0 }));
        }
        let into = PerRole::from_fn(|role| Partitions::new(context, role, level + 1));
        let partitioner = Partitioner::new(context, Arc::clone(&into.build), None);
        Self::Split(Box::new(Split { from: sides, into, role: Role::Build, partitioner }))
    }

    pub fn step(
        &mut self,
        context: &Context<F>,
        counts: PerRole<RowCounts>,
    ) -> Result<Step<F::Output>> {
        match self {
            Self::Split(split) => split.step(context),
            Self::Rounds(rounds) => rounds.step(context, counts),
        }
    }

    /// The work that a finished job leaves.
    pub fn into_tasks(self, context: &Context<F>) -> Vec<Task> {
        match self {
            Self::Split(split) => {
                Task::pair_up(context, PerRole::from_fn(|role| &*split.into[role]))
            }
            Self::Rounds(_) => Vec::new(),
        }
    }
}

fn room<F: Kernel>(context: &Context<F>) -> u64 {
    context.room(context.limits.threads)
}

pub struct Split<F: Kernel> {
    from: PerRole<Partition>,
    into: PerRole<Arc<Partitions>>,
    role: Role,
    partitioner: Partitioner<F>,
}

impl<F: Kernel> Split<F> {
    fn step(&mut self, context: &Context<F>) -> Result<Step<F::Output>> {
        if let Some(piece) = self.from[self.role].next_piece(&context.format)? {
            self.partitioner.push(&piece)?;
            return Ok(Step::Working);
        }
        self.partitioner.flush()?;
        let written: u64 = self.into[self.role].list().iter().map(|part| part.rows).sum();
        assert_eq!(written, self.from[self.role].rows, "a split lost rows");
        if self.role == Role::Probe {
            return Ok(Step::Done);
        }
        self.role = Role::Probe;
        self.partitioner = Partitioner::new(context, Arc::clone(&self.into.probe), None);
        Ok(Step::Working)
    }
}

/// One round for each chunk of the build rows.
pub struct Rounds<F: Kernel> {
    /// The build rows that are still to be loaded, and all probe rows.
    sides: PerRole<Partition>,
    state: Option<State<F>>,
    matcher: Matcher<F>,
    /// Which probe rows matched in the rounds so far.
    flags: Option<MatchFlags>,
    round: u64,
}

enum State<F: Kernel> {
    Load(HeldRows<F>),
    Link(Loading<F>),
    Scan(Scan<F>),
    Sweep(Resident<F>, Marks, Sweep, Range<usize>),
}

struct Scan<F: Kernel> {
    resident: Resident<F>,
    marks: Option<Marks>,
    unread: Partition,
    /// For the next round, if there is one and it needs them.
    flags: Option<MatchFlags>,
}

impl<F: Kernel> Rounds<F> {
    fn step(
        &mut self,
        context: &Context<F>,
        counts: PerRole<RowCounts>,
    ) -> Result<Step<F::Output>> {
        let step = match &mut self.state {
            None => return Ok(Step::Done),
            Some(State::Load(held)) => load(context, held, &mut self.sides.build)?,
            Some(State::Link(loading)) => working_if(loading.step(LinkMode::Alone)?),
            Some(State::Scan(scan)) => {
                let is_last = self.sides.build.is_read();
                let tracking = context.tracking.probe;
                let rule = (tracking.is_tracked() && is_last).then(|| tracking.rule(counts.build));
                scan.step(context, rule, &mut self.matcher, self.flags.as_mut())?
            }
            Some(State::Sweep(resident, marks, sweep, pieces)) => {
                let rule = context.tracking.build.rule(counts.probe);
                sweep.step(context, (resident, marks), rule, || Ok(pieces.next()))?
            }
        };
        if !matches!(step, Step::Done) {
            return Ok(step);
        }
        if let Some(ended) = self.state.take() {
            self.state = self.after(context, ended)?;
        }
        Ok(Step::Working)
    }

    fn after(&mut self, context: &Context<F>, ended: State<F>) -> Result<Option<State<F>>> {
        let is_last = self.sides.build.is_read();
        match ended {
            State::Load(held) => return Ok(Some(State::Link(held.load(context)?))),
            State::Link(loading) => {
                let resident = loading.resident(loading.index().expect("its last task has run"));
                let marks = Marks::new(context, &resident.built);
                let needs_flags = context.tracking.probe.is_tracked() && !is_last;
                let flags =
                    needs_flags.then(|| MatchFlags::new(&context.spill_dir, &context.meter));
                let unread = self.sides.probe.clone();
                return Ok(Some(State::Scan(Scan { resident, marks, unread, flags })));
            }
            State::Scan(Scan { resident, marks, flags, .. }) => {
                self.flags = flags;
                if let Some(marks) = marks {
                    let pieces = 0..resident.built.pieces.len();
                    return Ok(Some(State::Sweep(resident, marks, Sweep::default(), pieces)));
                }
            }
            State::Sweep(..) => {}
        }
        self.round += 1;
        if self.round == 2 && self.sides.probe.rows > 0 {
            context.meter.chunked_partitions.add(1);
        }
        Ok((!is_last).then(|| State::Load(HeldRows::new(context))))
    }
}

fn working_if<T>(worked: bool) -> Step<T> {
    if worked { Step::Working } else { Step::Done }
}

/// Loads one more piece, unless the chunk is full. It overshoots by that piece at most.
fn load<F: Kernel>(
    context: &Context<F>,
    held: &mut HeldRows<F>,
    unread: &mut Partition,
) -> Result<Step<F::Output>> {
    if held.cost >= room(context) {
        return Ok(Step::Done);
    }
    let Some(piece) = unread.next_piece(&context.format)? else { return Ok(Step::Done) };
    piece.live_words(|words| _ = held.word_stats.add(words));
    held.add(context, context.format.keep(piece, false, context.needs_refs())?);
    Ok(Step::Working)
}

impl<F: Kernel> Scan<F> {
    fn step(
        &mut self,
        context: &Context<F>,
        rule: Option<Rule>,
        matcher: &mut Matcher<F>,
        earlier: Option<&mut MatchFlags>,
    ) -> Result<Step<F::Output>> {
        let target = Target { context, resident: &self.resident, marks: self.marks.as_ref(), rule };
        if !matcher.is_busy() {
            let Some(piece) = self.unread.next_piece(&context.format)? else {
                return Ok(Step::Done);
            };
            let earlier = earlier.map(|flags| flags.read(piece.len())).transpose()?;
            matcher.start(&target, piece, earlier);
        }
        match matcher.step(&target)? {
            Step::Done => {
                self.flags.as_mut().map(|flags| flags.write(&matcher.matched)).transpose()?;
                Ok(Step::Working)
            }
            step => Ok(step),
        }
    }
}

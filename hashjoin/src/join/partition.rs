//! Joins one spilled partition: splits it further if it is too large, and otherwise joins it in
//! [`Rounds`].

use std::sync::Arc;

use super::Step;
use super::rounds::{Rounds, room};
use crate::Result;
use crate::format::{Kernel, Keyed};
use crate::plan::Context;
use crate::role::{PerRole, Role, RowCounts};
use crate::spill::{HOT_PARTITION, Partition, Partitioner, Partitions};

/// Enough for any real input, since every level but the last shrinks a partition.
const LEVELS_MAX: u32 = 24;

/// Both sides of one partition.
pub struct Task {
    sides: PerRole<Partition>,
    level: u32,
    keys: Keys,
}

/// What the last split has shown of the keys of a partition's build rows.
#[derive(Clone, Copy)]
enum Keys {
    Spread,
    /// It left nearly all rows together, so most of them share a key.
    Crowded,
    /// No split can part them.
    Inseparable,
}

impl Task {
    /// The partitions that can yield any output.
    pub fn pair_up<F: Kernel>(context: &Context<F>, all: PerRole<&Partitions>) -> Vec<Self> {
        let (level, builds) = (all.build.level(), all.build.list());
        assert_eq!(level, all.probe.level(), "the sides were split by different hashes");
        let total: u64 = builds.iter().map(|build| build.rows).sum();
        let keys = |number, build: &Partition| {
            let is_hot = number == HOT_PARTITION && all.build.hot_word().is_some();
            if is_hot || context.crosses_nulls || level == LEVELS_MAX {
                Keys::Inseparable
            } else if build.rows < total - total / 8 {
                Keys::Spread
            } else {
                Keys::Crowded
            }
        };
        let task = |(number, (build, probe))| Self {
            keys: keys(number, &build),
            sides: PerRole { build, probe },
            level,
        };
        let stands_alone = |task: &Self, role| {
            task.sides[role].rows > 0 && context.tracking[role].keeps_unmatched()
        };
        let has_both = |task: &Self| task.sides.build.rows > 0 && task.sides.probe.rows > 0;
        let wanted = |task: &Self| {
            has_both(task) || stands_alone(task, Role::Build) || stands_alone(task, Role::Probe)
        };
        builds.into_iter().zip(all.probe.list()).enumerate().map(task).filter(wanted).collect()
    }

    /// Whether reading the probe rows in each of `rounds` costs more than writing both sides anew.
    fn is_rereading_costly(&self, rounds: u64) -> bool {
        let PerRole { build, probe } = &self.sides;
        rounds.saturating_mul(probe.bytes) > 3 * (build.bytes + probe.bytes)
    }

    /// The median word of one block. If most of its rows share a word, it is that one.
    fn likely_hot_word(&self, format: &impl Kernel) -> Result<u64> {
        let piece = self.sides.build.clone().next_piece(format)?.expect("it is too large");
        let mut words = piece.rows.words().to_vec();
        Ok(*words.select_nth_unstable(piece.len() / 2).1)
    }
}

pub enum Job<F: Kernel> {
    Split(Box<Split<F>>),
    Rounds(Box<Rounds<F>>),
}

impl<F: Kernel> Job<F> {
    pub fn new(context: &Context<F>, task: Task) -> Result<Self> {
        let PerRole { build, probe } = &task.sides;
        let rounds = context.cost(build.rows, build.bytes).div_ceil(room(context));
        let hot_word = match task.keys {
            Keys::Spread if rounds > 1 && probe.rows > 0 => None,
            Keys::Crowded if task.is_rereading_costly(rounds) => {
                Some(task.likely_hot_word(&context.format)?)
            }
            _ => return Ok(Self::Rounds(Box::new(Rounds::new(context, task.sides)))),
        };
        let into =
            PerRole::from_fn(|role| Partitions::new(context, role, task.level + 1, hot_word));
        let partitioner = Partitioner::new(context, Arc::clone(&into.build), None);
        Ok(Self::Split(Box::new(Split { from: task.sides, into, role: Role::Build, partitioner })))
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

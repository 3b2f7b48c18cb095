//! The phases by which an index is made. Each is a set of tasks that may run in any order and at
//! once.
//!
//! Words that look unique get one phase. Repeated words get three: count each word's rows, place
//! the runs, and fill them. A ranked directory takes two more before those: set the words' bits,
//! and rank them. A [`Conflict`] starts over with a more general plan.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::Region;

use super::dense::SharedDense;
use super::directory::SharedDirectory;
use super::finished::{Body, Cells, Index, ROWS_MAX};
use super::frozen::Frozen;
use super::hits::RUN_STRIDE;
use super::memory::zeroed;
use super::policy::IndexPolicy;
use super::ranked::WordBits;
use super::shared_lines::SharedLines;
use super::source::{Conflict, Source};
use super::word_stats::WordStats;
use super::writers::Writers;
use crate::Result;
#[cfg(feature = "reference")]
use crate::reference;

/// A dense directory may take as much memory as lines would.
const DENSE_CELLS_PER_WORD: usize = 4;

/// One phase of the making of an index, with what it has made so far.
#[derive(Debug)]
pub struct IndexPhase {
    task: Task,
    word_stats: WordStats,
    policy: IndexPolicy,
    /// How many distinct words there is room for.
    words: usize,
}

#[derive(Debug)]
enum Task {
    SetBits(WordBits),
    Rank(WordBits),
    Unique(SharedDirectory),
    Count(SharedDirectory),
    /// With the length of the runs placed so far.
    Place(SharedDirectory, AtomicU64),
    Fill(SharedDirectory, Region<AtomicU64>),
    #[cfg(feature = "reference")]
    Chain(reference::ChainLinking),
}

/// What follows a phase.
pub enum Next {
    Phase(IndexPhase),
    Index(Index),
}

impl IndexPhase {
    pub fn first(policy: IndexPolicy, word_stats: WordStats) -> Result<Self> {
        let (rows, distinct) = (word_stats.rows, word_stats.distinct());
        assert!(rows as u64 <= ROWS_MAX, "too many rows for one index");
        #[cfg(feature = "reference")]
        if let Some(chaining) = policy.chaining {
            let linking = reference::ChainLinking::fresh(chaining, rows, policy.mixer);
            return Ok(Self::chain(linking, word_stats, policy));
        }
        let looks_unique = distinct >= rows - rows / 5;
        let words = if looks_unique { rows } else { distinct };
        if let Some((min, max)) = word_stats.extent.0
            && ((words * DENSE_CELLS_PER_WORD) as u64..policy.ranked_range(words))
                .contains(&max.abs_diff(min))
        {
            let task = Task::SetBits(WordBits::new(min as u64, max.abs_diff(min) + 1)?);
            return Ok(Self { task, word_stats, policy, words });
        }
        let task = if looks_unique || policy.drops_repeats { Task::Unique } else { Task::Count };
        Self::new(task, policy.room(words), word_stats, policy)
    }

    #[cfg(feature = "reference")]
    pub fn chain(
        linking: reference::ChainLinking,
        word_stats: WordStats,
        policy: IndexPolicy,
    ) -> Self {
        Self { words: linking.rows(), task: Task::Chain(linking), word_stats, policy }
    }

    fn new(
        task: fn(SharedDirectory) -> Task,
        words: usize,
        word_stats: WordStats,
        policy: IndexPolicy,
    ) -> Result<Self> {
        let directory = match word_stats.extent.0 {
            Some((min, max)) if max.abs_diff(min) < (words * DENSE_CELLS_PER_WORD) as u64 => {
                SharedDirectory::Dense(SharedDense::new(min as u64, (max - min) as usize + 1)?)
            }
            _ => SharedDirectory::Lines(SharedLines::new(words, policy.mixer)?),
        };
        Ok(Self { task: task(directory), word_stats, policy, words })
    }

    pub fn bytes(&self) -> usize {
        match &self.task {
            Task::SetBits(bits) | Task::Rank(bits) => bits.bytes(),
            Task::Unique(directory) | Task::Count(directory) | Task::Place(directory, _) => {
                directory.bytes()
            }
            Task::Fill(directory, runs) => directory.bytes() + size_of_val::<[AtomicU64]>(runs),
            #[cfg(feature = "reference")]
            Task::Chain(_) => 0,
        }
    }

    pub fn tasks(&self, source: &dyn Source) -> usize {
        match &self.task {
            Task::SetBits(_) | Task::Unique(_) | Task::Count(_) | Task::Fill(..) => source.parts(),
            Task::Rank(bits) => bits.slices(),
            Task::Place(directory, _) => directory.slices(),
            #[cfg(feature = "reference")]
            Task::Chain(linking) => linking.tasks(source.parts()),
        }
    }

    pub fn run(&self, task: usize, source: &dyn Source, writers: Writers) -> Result<(), Conflict> {
        match &self.task {
            Task::SetBits(bits) => {
                source.read_words(task, &mut |words| bits.set_bits(words, writers));
                Ok(())
            }
            Task::Rank(bits) => {
                bits.rank(task);
                Ok(())
            }
            Task::Unique(directory) => source.read(task, &mut |words, values| {
                let salt = self.policy.mixer.seed();
                if self.policy.drops_repeats {
                    // Any row will do, and asking whether there is one already would mispredict.
                    return directory.enter(words, writers, |at, cell| {
                        cell.store(values[at] ^ salt, Relaxed);
                        (values[at] != salt).then_some(()).ok_or(Conflict)
                    });
                }
                if let SharedDirectory::Lines(lines) = directory {
                    return lines.append(words, values, salt, writers);
                }
                directory.enter(words, writers, |at, cell| {
                    let fits = values[at] != salt && writers.set_if_zero(cell, values[at] ^ salt);
                    fits.then_some(()).ok_or(Conflict)
                })
            }),
            Task::Count(directory) => {
                let mut outcome = Ok(());
                source.read_words(task, &mut |words| {
                    if outcome.is_ok() {
                        outcome = directory.enter(words, writers, |_, cell| {
                            writers.increment(cell);
                            Ok(())
                        });
                    }
                });
                outcome
            }
            Task::Place(directory, placed) => {
                directory.place_runs(task, placed);
                Ok(())
            }
            Task::Fill(directory, runs) => {
                let mut places = Vec::new();
                source.read(task, &mut |words, values| {
                    directory.fill(words, values, runs, writers, &mut places)
                })
            }
            #[cfg(feature = "reference")]
            Task::Chain(linking) => linking.run(task, |writer| {
                source.read(task, &mut |words, values| {
                    words.iter().zip(values).for_each(|(&word, &value)| writer.insert(word, value));
                    Ok(())
                })
            }),
        }
    }

    /// What follows once every task has run.
    pub fn next(self) -> Result<Next> {
        let Self { task, word_stats, policy, words } = self;
        let mixer = policy.mixer;
        let index = |body| Ok(Next::Index(Index::new(body, mixer, policy.filter_room(words))));
        let task = match task {
            Task::SetBits(bits) => Task::Rank(bits),
            Task::Rank(bits) => {
                let ranked = bits.into_directory()?;
                let words = ranked.words();
                let needs_no_runs = words == word_stats.rows || policy.drops_repeats;
                let task = if needs_no_runs { Task::Unique } else { Task::Count };
                let task = task(SharedDirectory::Ranked(ranked));
                return Ok(Next::Phase(Self { task, word_stats, policy, words }));
            }
            Task::Count(directory) => Task::Place(directory, AtomicU64::new(0)),
            Task::Place(directory, placed) => {
                assert_eq!(
                    placed.into_inner(),
                    word_stats.rows as u64,
                    "each row has a place in a run"
                );
                Task::Fill(directory, zeroed(word_stats.rows + RUN_STRIDE)?)
            }
            Task::Unique(directory) => {
                return index(Body::Flat(directory.freeze(), Cells::Values { salt: mixer.seed() }));
            }
            Task::Fill(directory, runs) => {
                return index(Body::Flat(directory.freeze(), Cells::Runs(Frozen::new(runs))));
            }
            #[cfg(feature = "reference")]
            Task::Chain(linking) => return index(Body::Chained(linking.finish())),
        };
        Ok(Next::Phase(Self { task, word_stats, policy, words }))
    }

    /// Starts again after a conflict, with runs and room for every row to differ. That cannot
    /// conflict.
    pub fn retry(self) -> Result<Next> {
        let may_conflict = match self.task {
            Task::Unique(_) => true,
            Task::Count(_) => self.words < self.word_stats.rows,
            _ => false,
        };
        assert!(may_conflict, "a conflict although there was room for every row");
        drop(self.task);
        Self::new(Task::Count, self.word_stats.rows, self.word_stats, self.policy).map(Next::Phase)
    }
}

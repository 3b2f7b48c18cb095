//! The stages by which an index is made. Each is a set of tasks that may run in any order and at
//! once.
//!
//! Words that look unique get one stage. Repeated words get three: count each word's rows, place
//! the runs, and fill them. A ranked directory takes two more before those: set the words' bits, and
//! rank them. A [`Conflict`] starts over with a more general plan.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::Region;

use super::dense::SharedDense;
use super::directory::SharedDirectory;
use super::finished::{Body, Cells, Index, ROWS_MAX};
use super::frozen::Frozen;
use super::hits::RUN_STRIDE;
use super::lines::SharedLines;
use super::memory::zeroed;
use super::policy::Method;
use super::ranked::Presence;
use super::source::{Conflict, Source};
use super::word_stats::Survey;
use super::writers::Writers;
use crate::Result;
#[cfg(feature = "reference")]
use crate::reference;

/// A dense directory may take as much memory as lines would.
const DENSE_CELLS_PER_WORD: usize = 4;

#[derive(Debug)]
pub struct Stage {
    task: Task,
    survey: Survey,
    method: Method,
    /// How many distinct words there is room for.
    words: usize,
}

#[derive(Debug)]
enum Task {
    SetBits(Presence),
    Rank(Presence),
    Unique(SharedDirectory),
    Count(SharedDirectory),
    /// With the length of the runs placed so far.
    Place(SharedDirectory, AtomicU64),
    Fill(SharedDirectory, Region<AtomicU64>),
    #[cfg(feature = "reference")]
    Chain(reference::Linkage),
}

/// What follows a stage.
pub enum Next {
    Stage(Stage),
    Index(Index),
}

impl Stage {
    pub fn first(method: Method, survey: Survey) -> Result<Self> {
        let (rows, distinct) = (survey.rows, survey.distinct());
        assert!(rows as u64 <= ROWS_MAX, "too many rows for one index");
        #[cfg(feature = "reference")]
        if let Some(chaining) = method.chaining {
            let linkage = reference::Linkage::fresh(chaining, rows, method.mixer);
            return Ok(Self::chain(linkage, survey, method));
        }
        let looks_unique = distinct >= rows - rows / 5;
        let words = if looks_unique { rows } else { distinct };
        if let Some((min, max)) = survey.extent.0
            && ((words * DENSE_CELLS_PER_WORD) as u64..method.ranked_range(words))
                .contains(&max.abs_diff(min))
        {
            let task = Task::SetBits(Presence::new(min as u64, max.abs_diff(min) + 1)?);
            return Ok(Self { task, survey, method, words });
        }
        let task = if looks_unique || method.drops_repeats { Task::Unique } else { Task::Count };
        Self::new(task, method.room(words), survey, method)
    }

    #[cfg(feature = "reference")]
    pub fn chain(linkage: reference::Linkage, survey: Survey, method: Method) -> Self {
        Self { words: linkage.rows(), task: Task::Chain(linkage), survey, method }
    }

    fn new(
        task: fn(SharedDirectory) -> Task,
        words: usize,
        survey: Survey,
        method: Method,
    ) -> Result<Self> {
        let directory = match survey.extent.0 {
            Some((min, max)) if max.abs_diff(min) < (words * DENSE_CELLS_PER_WORD) as u64 => {
                SharedDirectory::Dense(SharedDense::new(min as u64, (max - min) as usize + 1)?)
            }
            _ => SharedDirectory::Lines(SharedLines::new(words, method.mixer)?),
        };
        Ok(Self { task: task(directory), survey, method, words })
    }

    pub fn bytes(&self) -> usize {
        match &self.task {
            Task::SetBits(presence) | Task::Rank(presence) => presence.bytes(),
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
            Task::Rank(presence) => presence.slices(),
            Task::Place(directory, _) => directory.slices(),
            #[cfg(feature = "reference")]
            Task::Chain(linkage) => linkage.tasks(source.parts()),
        }
    }

    pub fn run(&self, task: usize, source: &dyn Source, writers: Writers) -> Result<(), Conflict> {
        match &self.task {
            Task::SetBits(presence) => {
                source.read_words(task, &mut |words| presence.set_bits(words, writers));
                Ok(())
            }
            Task::Rank(presence) => {
                presence.rank(task);
                Ok(())
            }
            Task::Unique(directory) => source.read(task, &mut |words, values| {
                let salt = self.method.mixer.seed();
                if self.method.drops_repeats {
                    // Any row will do, and asking whether there is one already would mispredict.
                    return directory.enter(words, writers, |at, cell| {
                        cell.store(values[at] ^ salt, Relaxed);
                        (values[at] != salt).then_some(()).ok_or(Conflict)
                    });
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
            Task::Chain(linkage) => linkage.run(task, |writer| {
                source.read(task, &mut |words, values| {
                    words.iter().zip(values).for_each(|(&word, &value)| writer.insert(word, value));
                    Ok(())
                })
            }),
        }
    }

    /// What follows once every task has run.
    pub fn next(self) -> Result<Next> {
        let Self { task, survey, method, words } = self;
        let mixer = method.mixer;
        let index = |body| Ok(Next::Index(Index::new(body, mixer, words)));
        let task = match task {
            Task::SetBits(presence) => Task::Rank(presence),
            Task::Rank(presence) => {
                let ranked = presence.into_directory()?;
                let words = ranked.words();
                let needs_no_runs = words == survey.rows || method.drops_repeats;
                let task = if needs_no_runs { Task::Unique } else { Task::Count };
                let task = task(SharedDirectory::Ranked(ranked));
                return Ok(Next::Stage(Self { task, survey, method, words }));
            }
            Task::Count(directory) => Task::Place(directory, AtomicU64::new(0)),
            Task::Place(directory, placed) => {
                assert_eq!(
                    placed.into_inner(),
                    survey.rows as u64,
                    "each row has a place in a run"
                );
                Task::Fill(directory, zeroed(survey.rows + RUN_STRIDE)?)
            }
            Task::Unique(directory) => {
                return index(Body::Flat(directory.freeze(), Cells::Values { salt: mixer.seed() }));
            }
            Task::Fill(directory, runs) => {
                return index(Body::Flat(directory.freeze(), Cells::Runs(Frozen::new(runs))));
            }
            #[cfg(feature = "reference")]
            Task::Chain(linkage) => return index(Body::Chained(linkage.finish())),
        };
        Ok(Next::Stage(Self { task, survey, method, words }))
    }

    /// Starts again after a conflict, with runs and room for every row to differ. That cannot
    /// conflict.
    pub fn retry(self) -> Result<Next> {
        let may_conflict = match self.task {
            Task::Unique(_) => true,
            Task::Count(_) => self.words < self.survey.rows,
            _ => false,
        };
        assert!(may_conflict, "a conflict although there was room for every row");
        drop(self.task);
        Self::new(Task::Count, self.survey.rows, self.survey, self.method).map(Next::Stage)
    }
}

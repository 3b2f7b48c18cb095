//! The stages by which an index is made. Each is a set of tasks that may run in any order and at
//! once.
//!
//! Words that look unique get one stage. Repeated words get three: count each word's rows, place
//! the runs, and fill them. A ranked directory takes two more before those: note the words, and
//! rank them. A [`Conflict`] starts over with a more general plan.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{Region, prefetch};

use super::dense::SharedDense;
use super::frozen::Frozen;
use super::lines::SharedLines;
use super::ranked::{Presence, SharedRanked};
use super::{
    AHEAD, Body, Cells, Conflict, Directory, Index, RUN_STRIDE, Source, Survey, Writers, zeroed,
};
use crate::hash::Mixer;
#[cfg(feature = "reference")]
use crate::reference;
use crate::{JoinOptions, Result};

/// A dense directory may take as much memory as lines would.
const DENSE_CELLS_PER_WORD: usize = 4;

/// A ranked directory takes two reads for a hit. Up to this range, the first finds its bit in the
/// cache; beyond, the directory must be much smaller than lines to be worth it.
const RANKED_CACHED_RANGE: u64 = 8 << 20;
const RANKED_LARGE_RANGE_PER_WORD: u64 = 16;
/// The range at which it takes as much memory as lines would.
const RANKED_RANGE_PER_WORD: u64 = 96;
/// With padding, the range whose bits are cleared and counted in the time that the words take to
/// be indexed, and one that takes next to no time.
const RANKED_PADDED_RANGE_PER_WORD: u64 = 1024;
const RANKED_PADDED_RANGE_MIN: u64 = 1 << 18;

/// Lines for this many words fill a huge page, which is quicker to get than a quarter as much
/// memory in small pages.
const HUGE_PAGE_WORDS: usize = 1 << 16;

/// How a join makes its indexes.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub mixer: Mixer,
    is_padded: bool,
    /// Whether one row of each word is enough, since a probe only asks if there is any.
    pub drops_repeats: bool,
    #[cfg(feature = "reference")]
    pub chaining: Option<reference::Chaining>,
}

impl Method {
    pub fn new(options: &JoinOptions, mixer: Mixer) -> Self {
        Self {
            mixer,
            is_padded: options.pads_index && options.budget_bytes.is_none(),
            drops_repeats: false,
            #[cfg(feature = "reference")]
            chaining: options.reference.chaining(),
        }
    }

    /// How many words to make room for, if there are `words`.
    fn room(&self, words: usize) -> usize {
        let is_padded = self.is_padded && words >= HUGE_PAGE_WORDS / 4;
        if is_padded { words.max(HUGE_PAGE_WORDS) } else { words }
    }

    /// The widest range of `words` that gets a ranked directory.
    fn ranked_range(&self, words: usize) -> u64 {
        let words = words as u64;
        let affordable = if self.is_padded {
            (words * RANKED_PADDED_RANGE_PER_WORD).max(RANKED_PADDED_RANGE_MIN)
        } else {
            words * RANKED_RANGE_PER_WORD
        };
        affordable.min(RANKED_CACHED_RANGE).max(words * RANKED_LARGE_RANGE_PER_WORD)
    }

    /// The most memory that an index takes whatever its rows, and for each row.
    pub fn cost(&self) -> (usize, usize) {
        #[cfg(feature = "reference")]
        if self.chaining.is_some() {
            return reference::COST;
        }
        // Half a line, a place in a run, the Bloom filter and a mark.
        (12 << 10, 32 + 8 + 2)
    }
}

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
    Note(Presence),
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
            let task = Task::Note(Presence::new(min as u64, max.abs_diff(min) + 1)?);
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
            Task::Note(presence) | Task::Rank(presence) => presence.bytes(),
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
            Task::Note(_) | Task::Unique(_) | Task::Count(_) | Task::Fill(..) => source.parts(),
            Task::Rank(presence) => presence.slices(),
            Task::Place(SharedDirectory::Ranked(ranked), _) => ranked.slices(),
            Task::Place(SharedDirectory::Dense(dense), _) => dense.slices(),
            Task::Place(SharedDirectory::Lines(lines), _) => lines.slices(),
            #[cfg(feature = "reference")]
            Task::Chain(linkage) => linkage.tasks(source),
        }
    }

    pub fn run(&self, task: usize, source: &dyn Source, writers: Writers) -> Result<(), Conflict> {
        match &self.task {
            Task::Note(presence) => {
                source.read_words(task, &mut |words| presence.note(words, writers));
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
                match directory {
                    SharedDirectory::Dense(dense) => place(dense.cells(task), placed),
                    SharedDirectory::Ranked(ranked) => place(ranked.cells(task), placed),
                    SharedDirectory::Lines(lines) => place(lines.cells(task), placed),
                }
                Ok(())
            }
            Task::Fill(directory, runs) => {
                let mut places = Vec::new();
                source.read(task, &mut |words, values| {
                    directory.fill(words, values, runs, writers, &mut places)
                })
            }
            #[cfg(feature = "reference")]
            Task::Chain(linkage) => linkage.run(task, source),
        }
    }

    /// What follows once every task has run.
    pub fn next(self) -> Result<Next> {
        let Self { task, survey, method, words } = self;
        let mixer = method.mixer;
        let index = |body| Ok(Next::Index(Index::new(body, mixer, words)));
        let task = match task {
            Task::Note(presence) => Task::Rank(presence),
            Task::Rank(presence) => {
                let ranked = presence.into_directory()?;
                let words = ranked.words();
                let needs_no_runs = words == survey.rows || method.drops_repeats;
                let task = if needs_no_runs { Task::Unique } else { Task::Count };
                let task = task(SharedDirectory::Ranked(ranked));
                return Ok(Next::Stage(Self { task, survey, method, words }));
            }
            Task::Count(directory) => Task::Place(directory, AtomicU64::new(0)),
            Task::Place(directory, _) => Task::Fill(directory, zeroed(survey.rows + RUN_STRIDE)?),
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

    /// What follows a conflict: runs, with room for every row to differ, which always works.
    pub fn retry(self) -> Result<Next> {
        drop(self.task);
        Self::new(Task::Count, self.survey.rows, self.survey, self.method).map(Next::Stage)
    }
}

/// Turns counts into the starts of empty runs.
fn place<'a>(cells: impl Iterator<Item = &'a AtomicU64> + Clone, placed: &AtomicU64) {
    let total = cells.clone().map(|cell| cell.load(Relaxed)).sum();
    let mut start = placed.fetch_add(total, Relaxed);
    cells.for_each(|cell| {
        let count = cell.load(Relaxed);
        cell.store(std::hint::select_unpredictable(count == 0, 0, start << 32), Relaxed);
        start += count;
    });
}

#[derive(Debug)]
enum SharedDirectory {
    Dense(SharedDense),
    Ranked(SharedRanked),
    Lines(SharedLines),
}

impl SharedDirectory {
    #[inline]
    fn enter(
        &self,
        words: &[u64],
        writers: Writers,
        visit: impl FnMut(usize, &AtomicU64) -> Result<(), Conflict>,
    ) -> Result<(), Conflict> {
        match self {
            Self::Dense(dense) => dense.enter(words, visit),
            Self::Ranked(ranked) => ranked.enter(words, visit),
            Self::Lines(lines) => lines.enter(words, writers, visit),
        }
    }

    fn fill(
        &self,
        words: &[u64],
        values: &[u64],
        runs: &[AtomicU64],
        writers: Writers,
        places: &mut Vec<u32>,
    ) -> Result<(), Conflict> {
        places.resize(words.len(), 0);
        self.enter(words, writers, |at, cell| {
            let run = writers.increment(cell);
            places[at] = (run >> 32) as u32 + run as u32;
            Ok(())
        })?;
        for (at, (&place, &value)) in places.iter().zip(values).enumerate() {
            if let Some(&later) = places.get(at + AHEAD) {
                prefetch(runs.as_ptr().wrapping_add(later as usize));
            }
            runs[place as usize].store(value, Relaxed);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.bytes(),
            Self::Ranked(ranked) => ranked.bytes(),
            Self::Lines(lines) => lines.bytes(),
        }
    }

    fn freeze(self) -> Directory {
        match self {
            Self::Dense(dense) => Directory::Dense(dense.freeze()),
            Self::Ranked(ranked) => Directory::Ranked(ranked.freeze()),
            Self::Lines(lines) => Directory::Lines(lines.freeze()),
        }
    }
}

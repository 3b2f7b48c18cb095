//! The three kinds of directory behind one type.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::prefetch;

use super::dense::{Dense, SharedDense};
use super::lines::Lines;
use super::memory::AHEAD;
use super::ranked::{Ranked, SharedRanked};
use super::shared_lines::SharedLines;
use super::source::Conflict;
use super::writers::Writers;

/// A finished directory.
#[derive(Debug)]
pub enum Directory {
    Dense(Dense),
    Ranked(Ranked),
    Lines(Lines),
}

impl Directory {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.bytes(),
            Self::Ranked(ranked) => ranked.bytes(),
            Self::Lines(lines) => lines.bytes(),
        }
    }
}

/// A directory while threads fill it.
#[derive(Debug)]
pub enum SharedDirectory {
    Dense(SharedDense),
    Ranked(SharedRanked),
    Lines(SharedLines),
}

impl SharedDirectory {
    /// Calls `visit` with the position and cell of each word.
    #[inline]
    pub fn enter(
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

    /// The units of work for [`SharedDirectory::place_runs`].
    pub fn slices(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.slices(),
            Self::Ranked(ranked) => ranked.slices(),
            Self::Lines(lines) => lines.slices(),
        }
    }

    /// Places one slice's runs after the `placed` values of other slices.
    pub fn place_runs(&self, slice: usize, placed: &AtomicU64) {
        match self {
            Self::Dense(dense) => place(dense.cells(slice), placed),
            Self::Ranked(ranked) => place(ranked.cells(slice), placed),
            Self::Lines(lines) => place(lines.cells(slice), placed),
        }
    }

    /// Appends each value to the run of its word. `places` is scratch space.
    pub fn fill(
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

    pub fn bytes(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.bytes(),
            Self::Ranked(ranked) => ranked.bytes(),
            Self::Lines(lines) => lines.bytes(),
        }
    }

    pub fn freeze(self) -> Directory {
        match self {
            Self::Dense(dense) => Directory::Dense(dense.freeze()),
            Self::Ranked(ranked) => Directory::Ranked(ranked.freeze()),
            Self::Lines(lines) => Directory::Lines(lines.freeze()),
        }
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

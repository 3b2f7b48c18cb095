//! The probe rows that found a cell, and the candidate pairs that they expand to.

use std::ops::Range;

use pagecache::memory::prefetch;

use super::line::GROUP;
use super::memory::AHEAD;

/// Values are copied this many at a time, so the last run is followed by as many spare ones.
pub const RUN_STRIDE: usize = 4;

/// A run takes several cache lines, and longer than a row.
const RUNS_AHEAD: usize = AHEAD / 4;

/// Probe rows, ascending, each with what is left of its cell.
#[derive(Debug, Default)]
pub struct Hits {
    pub rows: Vec<u32>,
    pub cells: Vec<u64>,
    /// The first hit that has not been expanded in full.
    next: usize,
    pub(super) hashes: Vec<[u64; GROUP]>,
    /// A bit for each word.
    pub(super) masks: Vec<u64>,
    /// Groups of words, with a bit for each word whose home line was full and did not hold it.
    pub(super) displaced: Vec<(u32, u32)>,
    /// Whether most rows of the last piece found nothing.
    pub(super) mostly_missed: bool,
}

/// Probe rows, each with the value of a build row.
#[derive(Debug, Default)]
pub struct Pairs {
    pub rows: Vec<u32>,
    pub values: Vec<u64>,
}

impl Pairs {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.values.clear();
    }

    #[inline]
    pub fn push(&mut self, row: u32, value: u64) {
        self.rows.push(row);
        self.values.push(value);
    }

    /// Keeps the pairs for which `keep`, given the position, row and value, is true.
    #[inline]
    pub fn retain(&mut self, keep: impl FnMut(usize, u32, u64) -> bool) {
        compact(&mut self.rows, &mut self.values, keep);
    }
}

/// Filters two arrays in step, without a branch on the outcome.
#[inline]
fn compact(
    rows: &mut Vec<u32>,
    words: &mut Vec<u64>,
    mut keep: impl FnMut(usize, u32, u64) -> bool,
) {
    let (row_slice, mut kept) = (&mut rows[..], 0);
    let word_slice = &mut words[..row_slice.len()];
    for at in 0..row_slice.len() {
        let (row, word) = (row_slice[at], word_slice[at]);
        (row_slice[kept], word_slice[kept]) = (row, word);
        kept += usize::from(keep(at, row, word));
    }
    rows.truncate(kept);
    words.truncate(kept);
}

/// The positions of the bits that are set in `masks`, 64 to each.
#[inline]
pub fn for_each_set_bit(masks: &[u64], mut visit: impl FnMut(usize)) {
    for (first, &mask) in (0..).step_by(64).zip(masks) {
        let mut rest = mask;
        while rest != 0 {
            visit(first + rest.trailing_zeros() as usize);
            rest &= rest - 1;
        }
    }
}

/// Takes up to `limit` places from the front of a run.
#[inline]
pub(super) fn pop_run(cell: &mut u64, limit: usize) -> Range<usize> {
    let (start, len) = ((*cell >> 32) as usize, *cell as u32 as usize);
    let taken = len.min(limit);
    *cell = if taken == len { 0 } else { ((start + taken) as u64) << 32 | (len - taken) as u64 };
    start..start + taken
}

impl Hits {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The first row that may have candidates left.
    pub fn next_row(&self) -> Option<u32> {
        self.rows.get(self.next).copied()
    }

    /// Passes over what is left of that row's candidates.
    pub fn skip_row(&mut self) {
        self.next += 1;
    }

    /// Starts over with the rows that have candidates left and are `wanted`.
    pub fn rewind(&mut self, mut wanted: impl FnMut(u32) -> bool) {
        compact(&mut self.rows, &mut self.cells, |_, row, cell| (cell != 0) & wanted(row));
        self.next = 0;
    }

    /// Moves one candidate of each of the next `limit` rows to `pairs`.
    pub fn take_one_each(
        &mut self,
        pop: impl Fn(&mut u64) -> u64,
        limit: usize,
        pairs: &mut Pairs,
    ) {
        let range = self.next..self.len().min(self.next.saturating_add(limit));
        self.next = range.end;
        pairs.clear();
        pairs.rows.extend_from_slice(&self.rows[range.clone()]);
        pairs.values.extend(self.cells[range].iter_mut().map(pop));
    }

    pub(super) fn start(&mut self, len: usize, live: Option<&[u32]>) {
        self.next = 0;
        self.rows.clear();
        match live {
            Some(live) => self.rows.extend_from_slice(live),
            None => self.rows.extend(0..len as u32),
        }
    }

    pub(super) fn drop_empty(&mut self) {
        if self.cells.contains(&0) {
            self.rewind(|_| true);
        }
    }

    pub(super) fn expand_values(&mut self, salt: u64, limit: usize, pairs: &mut Pairs) {
        self.take_one_each(|cell| *cell ^ salt, limit, pairs);
    }

    pub(super) fn expand_runs(&mut self, runs: &[u64], limit: usize, pairs: &mut Pairs) {
        while self.next < self.len() && pairs.len() < limit {
            if let Some(&later) = self.cells.get(self.next + RUNS_AHEAD) {
                let run = runs.as_ptr().wrapping_add((later >> 32) as usize);
                let last = (later as u32 as usize).next_multiple_of(RUN_STRIDE) - 1;
                // Up to three cache lines; a longer run is left to the hardware prefetcher.
                for at in [0, last.min(8), last.min(16)] {
                    prefetch(run.wrapping_add(at));
                }
            }
            let (row, cell) = (self.rows[self.next], &mut self.cells[self.next]);
            let run = pop_run(cell, limit - pairs.len());
            // Copying too much at a fixed size is faster than a call of `memcpy`.
            let end = pairs.len() + run.len();
            for start in run.step_by(RUN_STRIDE) {
                pairs.values.extend_from_slice(&runs[start..start + RUN_STRIDE]);
                pairs.rows.extend_from_slice(&[row; RUN_STRIDE]);
            }
            pairs.values.truncate(end);
            pairs.rows.truncate(end);
            self.next += usize::from(*cell == 0);
        }
    }

    #[cfg(feature = "reference")]
    #[inline]
    pub(super) fn expand_by(
        &mut self,
        pop: impl Fn(&mut u64) -> u64,
        limit: usize,
        pairs: &mut Pairs,
    ) {
        while self.next < self.len() && pairs.len() < limit {
            let cell = &mut self.cells[self.next];
            pairs.push(self.rows[self.next], pop(cell));
            self.next += usize::from(*cell == 0);
        }
    }
}

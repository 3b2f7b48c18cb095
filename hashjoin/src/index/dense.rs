//! The directory for words that fill their range: an array of cells.

use std::sync::atomic::AtomicU64;

use pagecache::memory::{Region, prefetch};

use super::bloom::Bloom;
use super::frozen::Frozen;
use super::hits::Hits;
use super::memory::{AHEAD, SLICE_CELLS, zeroed};
use super::source::Conflict;
use crate::Result;

/// A directory up to this size stays in the cache, and a prefetch is only more work.
const CACHED_BYTES_MAX: usize = 256 << 10;

/// The directory while threads fill it.
#[derive(Debug)]
pub struct SharedDense {
    /// One for each word of the range, and a last one that stays zero for all words outside it.
    cells: Region<AtomicU64>,
    first: u64,
}

impl SharedDense {
    pub fn new(first: u64, len: usize) -> Result<Self> {
        Ok(Self { cells: zeroed(len + 1)?, first })
    }

    pub fn bytes(&self) -> usize {
        size_of_val::<[AtomicU64]>(&self.cells)
    }

    /// Calls `visit` with the position and cell of each word.
    #[inline]
    pub fn enter(
        &self,
        words: &[u64],
        mut visit: impl FnMut(usize, &AtomicU64) -> Result<(), Conflict>,
    ) -> Result<(), Conflict> {
        let cells = &*self.cells;
        let place = |word: u64| word.wrapping_sub(self.first) as usize;
        for (at, &word) in words.iter().enumerate() {
            if let Some(&later) = words.get(at + AHEAD) {
                prefetch(cells.as_ptr().wrapping_add(place(later)));
            }
            visit(at, &cells[place(word)])?;
        }
        Ok(())
    }

    pub fn slices(&self) -> usize {
        self.cells.len().div_ceil(SLICE_CELLS)
    }

    pub fn cells(&self, slice: usize) -> impl Iterator<Item = &AtomicU64> + Clone {
        self.cells[slice * SLICE_CELLS..].iter().take(SLICE_CELLS)
    }

    pub fn freeze(self) -> Dense {
        Dense { cells: Frozen::new(self.cells), first: self.first }
    }
}

/// The finished directory.
#[derive(Debug)]
pub struct Dense {
    cells: Frozen<AtomicU64>,
    first: u64,
}

impl Dense {
    pub fn bytes(&self) -> usize {
        self.cells.bytes()
    }

    #[inline]
    fn place(&self, word: u64) -> usize {
        word.wrapping_sub(self.first).min(self.cells.len() as u64 - 1) as usize
    }

    #[inline]
    pub fn cell(&self, word: u64) -> u64 {
        self.cells[self.place(word)]
    }

    pub fn find(&self, words: &[u64], hits: &mut Hits) {
        let cells = &*self.cells;
        hits.cells.clear();
        if self.bytes() <= CACHED_BYTES_MAX && hits.len() == words.len() {
            return hits.cells.extend(words.iter().map(|&word| cells[self.place(word)]));
        }
        let look_up = |at: usize| {
            if let Some(&later) = words.get(at + AHEAD) {
                prefetch(cells.as_ptr().wrapping_add(self.place(later)));
            }
            cells[self.place(words[at])]
        };
        hits.cells.extend(hits.rows.iter().map(|&row| look_up(row as usize)));
    }

    pub fn fill(&self, slice: usize, bloom: &mut Bloom) -> bool {
        let Some(cells) = self.cells.chunks(SLICE_CELLS).nth(slice) else { return false };
        let places = (slice * SLICE_CELLS..).zip(cells).filter(|(_, cell)| **cell != 0);
        places.for_each(|(place, _)| bloom.add(self.first.wrapping_add(place as u64)));
        true
    }
}

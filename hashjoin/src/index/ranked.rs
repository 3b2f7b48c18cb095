//! The directory for words that lie scattered over a modest range: a bit for each word of the
//! range, and a cell for each bit that is set, in the same order.
//!
//! A miss costs one bit of a small array, and words that come in order read memory in order.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{Region, prefetch};

use super::bloom::Bloom;
use super::frozen::Frozen;
use super::hits::{Hits, for_each_set_bit};
use super::memory::{AHEAD, SLICE_CELLS, zeroed};
use super::source::Conflict;
use super::writers::Writers;
use crate::Result;

/// A block has this many bits in its low half, and the place of its first cell in its high half.
const BLOCK_WORDS: u64 = 32;
const SLICE_BLOCKS: usize = SLICE_CELLS / BLOCK_WORDS as usize;

/// The place of a cell, if the bit at `offset` from the first word is set in its `block`.
#[inline]
fn place(block: u64, offset: u64) -> usize {
    let below = block as u32 & !(u32::MAX << (offset % BLOCK_WORDS));
    (block >> BLOCK_WORDS) as usize + below.count_ones() as usize
}

/// Which words there are, while threads find that out.
#[derive(Debug)]
pub struct WordBits {
    /// The last one stays zero, for all words outside the range.
    blocks: Region<AtomicU64>,
    first: u64,
    /// The cells that have been given a place.
    ranked: AtomicU64,
}

impl WordBits {
    pub fn new(first: u64, len: u64) -> Result<Self> {
        let blocks = zeroed(len.div_ceil(BLOCK_WORDS) as usize + 1)?;
        Ok(Self { blocks, first, ranked: AtomicU64::new(0) })
    }

    pub fn bytes(&self) -> usize {
        size_of_val::<[AtomicU64]>(&self.blocks)
    }

    pub fn set_bits(&self, words: &[u64], writers: Writers) {
        let (blocks, first) = (&*self.blocks, self.first);
        for offset in words.iter().map(|word| word.wrapping_sub(first)) {
            writers.set_bits(&blocks[(offset / BLOCK_WORDS) as usize], 1 << (offset % BLOCK_WORDS));
        }
    }

    pub fn slices(&self) -> usize {
        self.blocks.len().div_ceil(SLICE_CELLS)
    }

    /// Places the cells of one slice of the blocks, once all bits are set.
    pub fn rank(&self, slice: usize) {
        let blocks = self.blocks[slice * SLICE_CELLS..].iter().take(SLICE_CELLS);
        let count = |block: &AtomicU64| u64::from((block.load(Relaxed) as u32).count_ones());
        let mut start = self.ranked.fetch_add(blocks.clone().map(count).sum(), Relaxed);
        for block in blocks {
            block.store(block.load(Relaxed) | start << BLOCK_WORDS, Relaxed);
            start += count(block);
        }
    }

    /// Once all slices are ranked.
    pub fn into_directory(self) -> Result<SharedRanked> {
        let cells = zeroed(self.ranked.into_inner() as usize)?;
        Ok(SharedRanked { blocks: Frozen::new(self.blocks), cells, first: self.first })
    }
}

/// The directory while threads fill it.
#[derive(Debug)]
pub struct SharedRanked {
    blocks: Frozen<AtomicU64>,
    cells: Region<AtomicU64>,
    first: u64,
}

impl SharedRanked {
    /// How many words differ.
    pub fn words(&self) -> usize {
        self.cells.len()
    }

    pub fn bytes(&self) -> usize {
        self.blocks.bytes() + size_of_val::<[AtomicU64]>(&self.cells)
    }

    /// Calls `visit` with the position and cell of each word.
    #[inline]
    pub fn enter(
        &self,
        words: &[u64],
        mut visit: impl FnMut(usize, &AtomicU64) -> Result<(), Conflict>,
    ) -> Result<(), Conflict> {
        let (blocks, cells, first) = (&*self.blocks, &*self.cells, self.first);
        let mut places = [0; AHEAD];
        for (start, words) in (0..).step_by(places.len()).zip(words.chunks(places.len())) {
            for (found, word) in places.iter_mut().zip(words) {
                let offset = word.wrapping_sub(first);
                *found = place(blocks[(offset / BLOCK_WORDS) as usize], offset);
                prefetch(cells.as_ptr().wrapping_add(*found));
            }
            for (at, &place) in places[..words.len()].iter().enumerate() {
                visit(start + at, &cells[place])?;
            }
        }
        Ok(())
    }

    pub fn slices(&self) -> usize {
        self.cells.len().div_ceil(SLICE_CELLS)
    }

    pub fn cells(&self, slice: usize) -> impl Iterator<Item = &AtomicU64> + Clone {
        self.cells[slice * SLICE_CELLS..].iter().take(SLICE_CELLS)
    }

    pub fn freeze(self) -> Ranked {
        Ranked { blocks: self.blocks, cells: Frozen::new(self.cells), first: self.first }
    }
}

/// The finished directory.
#[derive(Debug)]
pub struct Ranked {
    blocks: Frozen<AtomicU64>,
    cells: Frozen<AtomicU64>,
    first: u64,
}

impl Ranked {
    pub fn bytes(&self) -> usize {
        self.blocks.bytes() + self.cells.bytes()
    }

    /// Gives a word's block, and its offset from the first word.
    #[inline]
    fn locator(&self) -> impl Fn(u64) -> (u64, u64) {
        let (blocks, first) = (&*self.blocks, self.first);
        let last = blocks.len().checked_sub(1).expect("there is a block for words out of range");
        move |word| {
            let offset = word.wrapping_sub(first);
            (blocks[(offset / BLOCK_WORDS).min(last as u64) as usize], offset)
        }
    }

    #[inline]
    pub fn cell(&self, word: u64) -> u64 {
        let (block, offset) = self.locator()(word);
        if bit(block, offset) == 0 { 0 } else { self.cells[place(block, offset)] }
    }

    /// Keeps only the rows whose words are present, and fills in their cells.
    pub fn find(&self, words: &[u64], hits: &mut Hits) {
        let (Hits { rows, cells: found, masks, .. }, locate) = (hits, self.locator());
        let shift_in = |mask: u64, &word: &u64| {
            let (block, offset) = locate(word);
            mask << 1 | bit(block, offset)
        };
        // Reading each chunk backwards would spare the reversal, but defeat the hardware prefetcher.
        let mask =
            |words: &[u64]| words.iter().fold(0, shift_in).reverse_bits() >> (64 - words.len());
        masks.clear();
        masks.extend(words.chunks(64).map(mask));
        let present = masks.iter().map(|mask| mask.count_ones() as usize).sum();
        if rows.len() < words.len() {
            rows.retain(|&row| masks[row as usize / 64] >> (row % 64) & 1 == 1);
        } else if present < words.len() {
            rows.truncate(present);
            let (rows, mut kept) = (&mut rows[..], 0);
            for_each_set_bit(masks, |row| {
                rows[kept] = row as u32;
                kept += 1;
            });
        }

        let cells = &*self.cells;
        found.clear();
        for rows in rows.chunks(AHEAD) {
            let start = found.len();
            found.extend(rows.iter().map(|&row| {
                let (block, offset) = locate(words[row as usize]);
                let place = place(block, offset);
                prefetch(cells.as_ptr().wrapping_add(place));
                place as u64
            }));
            found[start..].iter_mut().for_each(|found| *found = cells[*found as usize]);
        }
    }

    pub fn fill(&self, slice: usize, bloom: &mut Bloom) -> bool {
        let Some(blocks) = self.blocks.chunks(SLICE_BLOCKS).nth(slice) else { return false };
        for (number, &block) in ((slice * SLICE_BLOCKS) as u64..).zip(blocks) {
            let first = self.first.wrapping_add(number * BLOCK_WORDS);
            let bits = u64::from(block as u32);
            for_each_set_bit(&[bits], |at| bloom.add(first.wrapping_add(at as u64)));
        }
        true
    }
}

#[inline]
fn bit(block: u64, offset: u64) -> u64 {
    u64::from(block as u32 >> (offset % BLOCK_WORDS) & 1)
}

//! The directory for any words: cache lines of four hashes and their cells.
//!
//! A hash goes to the first free slot from its home line on. A free slot holds the hash zero, so
//! the one word that hashes to zero has a slot set aside: the first of the first line, its home.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{Region, prefetch};

use super::bloom::Bloom;
use super::frozen::Frozen;
use super::hits::{Hits, for_each_set_bit};
use super::line::{Line, SLOTS, SharedLine};
use super::memory::{AHEAD, SLICE_CELLS, zeroed};
use super::search::{LineSearch, search_lines};
use super::source::Conflict;
use super::writers::Writers;
use crate::Result;
use crate::hash::{Mixer, scale};

/// At this load one word in 25 is not in its home line.
const WORDS_PER_LINE: usize = 2;
const SLICE_LINES: usize = SLICE_CELLS / SLOTS;

#[inline]
fn following(line: usize, len: usize) -> usize {
    if line + 1 == len { 0 } else { line + 1 }
}

/// The directory while threads fill it.
#[derive(Debug)]
pub struct SharedLines {
    lines: Region<SharedLine>,
    mixer: Mixer,
}

impl SharedLines {
    pub fn new(words: usize, mixer: Mixer) -> Result<Self> {
        Ok(Self { lines: zeroed(words / WORDS_PER_LINE + 1)?, mixer })
    }

    pub fn bytes(&self) -> usize {
        size_of_val::<[SharedLine]>(&self.lines)
    }

    /// Calls `visit` with the position and cell of each word, in no fixed order.
    #[inline]
    pub fn enter(
        &self,
        words: &[u64],
        writers: Writers,
        mut visit: impl FnMut(usize, &AtomicU64) -> Result<(), Conflict>,
    ) -> Result<(), Conflict> {
        let (lines, mixer) = (&*self.lines, self.mixer);
        let home = |hash| scale(hash, lines.len());
        let prefetch_line = |line| prefetch(lines.as_ptr().wrapping_add(line));
        // A word whose home is full waits until the next line has been fetched.
        let mut displaced = Vec::new();
        words.iter().take(AHEAD).for_each(|&word| prefetch_line(home(mixer.mix(word))));
        for (at, &word) in words.iter().enumerate() {
            if let Some(&later) = words.get(at + AHEAD) {
                prefetch_line(home(mixer.mix(later)));
            }
            let hash = mixer.mix(word);
            match claim(lines, home(hash), hash, writers) {
                Some(cell) => visit(at, cell)?,
                None => {
                    prefetch_line(home(hash) + 1);
                    displaced.push((at, hash));
                }
            }
        }
        for (at, hash) in displaced {
            let mut others = (home(hash) + 1..lines.len()).chain(0..home(hash));
            visit(at, others.find_map(|line| claim(lines, line, hash, writers)).ok_or(Conflict)?)?;
        }
        Ok(())
    }

    pub fn slices(&self) -> usize {
        self.lines.len().div_ceil(SLICE_LINES)
    }

    pub fn cells(&self, slice: usize) -> impl Iterator<Item = &AtomicU64> + Clone {
        let lines = self.lines[slice * SLICE_LINES..].iter().take(SLICE_LINES);
        lines.flat_map(|line| &line.cells)
    }

    pub fn freeze(self) -> Lines {
        Lines(Frozen::new(self.lines))
    }
}

/// Finds or takes a slot for `hash` in one line, unless others have them all, and gives its cell.
// Out of line, it adds a sixth to the instructions of filling the directory.
#[inline(always)]
fn claim(lines: &[SharedLine], at: usize, hash: u64, writers: Writers) -> Option<&AtomicU64> {
    let line = &lines[at];
    loop {
        // Every slot before the first that is free or ours stays another hash's.
        let mut open = 0u32;
        for slot in 0..SLOTS {
            let held = line.hashes[slot].load(Relaxed);
            open |= u32::from((held == 0) | (held == hash)) << slot;
        }
        if at == 0 && hash != 0 {
            open &= !1;
        }
        if open == 0 {
            return None;
        }
        let slot = open.trailing_zeros() as usize % SLOTS;
        if writers == Writers::One {
            line.hashes[slot].store(hash, Relaxed);
        } else if line.hashes[slot].load(Relaxed) != hash
            && !writers.set_if_zero(&line.hashes[slot], hash)
        {
            continue;
        }
        return Some(&line.cells[slot]);
    }
}

/// The finished directory.
#[derive(Debug)]
pub struct Lines(Frozen<SharedLine>);

impl Lines {
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    #[inline]
    pub fn cell(&self, hash: u64) -> u64 {
        search_from(&self.0, scale(hash, self.0.len()), hash, Line::cell)
    }

    /// Fills in the cell for each of the hashes in `hits`.
    pub fn find(&self, hits: &mut Hits) {
        let Hits { hashes, cells, masks, displaced, .. } = hits;
        cells.resize(hashes.len(), 0);
        masks.resize(hashes.len().div_ceil(64), 0);
        search_lines(Search { lines: &self.0, hashes, cells, masks, displaced });
    }

    pub fn fill(&self, slice: usize, bloom: &mut Bloom) -> bool {
        let Some(lines) = self.0.chunks(SLICE_LINES).nth(slice) else { return false };
        // Free slots go in too: that is cheaper than a branch, and covers the hash zero.
        for line in lines {
            line.hashes.iter().for_each(|&hash| bloom.add_hash(hash));
        }
        true
    }
}

#[inline]
fn search_from(lines: &[Line], mut at: usize, hash: u64, cell: impl Fn(&Line, u64) -> u64) -> u64 {
    for _ in 0..lines.len() {
        let found = cell(&lines[at], hash);
        if (found != 0) | !lines[at].is_full() {
            return found;
        }
        at = following(at, lines.len());
    }
    0
}

struct Search<'a> {
    lines: &'a [Line],
    hashes: &'a [u64],
    cells: &'a mut [u64],
    masks: &'a mut [u64],
    displaced: &'a mut Vec<u32>,
}

impl LineSearch for Search<'_> {
    /// Looks only at home lines at first, without a branch, and then at the few that overflowed.
    // Out of line, it would not be compiled for AVX2.
    #[inline(always)]
    fn run(self, cell: impl Fn(&Line, u64) -> u64) {
        let Self { lines, hashes, cells, masks, displaced } = self;
        let home = |hash| scale(hash, lines.len());
        let prefetch_line = |at| prefetch(lines.as_ptr().wrapping_add(at));
        hashes.iter().take(AHEAD).for_each(|&hash| prefetch_line(home(hash)));
        for (block, (cells, mask)) in cells.chunks_mut(64).zip(&mut *masks).enumerate() {
            let (rest, mut overflowed) = (&hashes[block * 64..], 0);
            for (at, (&hash, found)) in rest.iter().zip(cells).enumerate() {
                if let Some(&later) = rest.get(at + AHEAD) {
                    prefetch_line(home(later));
                }
                let line = &lines[home(hash)];
                let cell = cell(line, hash);
                overflowed |= u64::from((cell == 0) & line.is_full()) << at;
                *found = cell;
            }
            *mask = overflowed;
        }
        displaced.clear();
        for_each_set_bit(masks, |at| displaced.push(at as u32));
        let second = |position: u32| following(home(hashes[position as usize]), lines.len());
        displaced.iter().take(AHEAD).for_each(|&position| prefetch_line(second(position)));
        for (at, &position) in displaced.iter().enumerate() {
            if let Some(&later) = displaced.get(at + AHEAD) {
                prefetch_line(second(later));
            }
            cells[position as usize] =
                search_from(lines, second(position), hashes[position as usize], &cell);
        }
    }
}

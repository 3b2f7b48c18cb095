//! The directory for any words: cache lines of four hashes and their cells.
//!
//! A hash goes to the first free slot from its home line on. A free slot holds the hash zero, so
//! the one word that hashes to zero has a slot set aside: the first of the first line, its home.

use pagecache::memory::prefetch;

use super::bloom::Bloom;
use super::frozen::Frozen;
use super::hits::Hits;
use super::line::{GROUP, Line, SLOTS, SharedLine};
use super::memory::{AHEAD, SLICE_CELLS};
use super::search::{LineSearch, search_lines};
use crate::hash::{Mixer, scale};

pub const SLICE_LINES: usize = SLICE_CELLS / SLOTS;

#[inline]
pub fn following(line: usize, len: usize) -> usize {
    if line + 1 == len { 0 } else { line + 1 }
}

/// The finished directory.
#[derive(Debug)]
pub struct Lines(pub(super) Frozen<SharedLine>);

impl Lines {
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    #[inline]
    pub fn cell(&self, hash: u64) -> u64 {
        search_from(&self.0, scale(hash, self.0.len()), hash)
    }

    /// Fills in the cell for each of `words`, which are those of the rows of `hits`.
    pub fn find(&self, words: &[u64], mixer: Mixer, hits: &mut Hits) {
        let (Hits { hashes, cells, displaced, .. }, (groups, rest)) = (hits, words.as_chunks());
        cells.resize(words.len(), 0);
        hashes.resize(groups.len(), [0; GROUP]);
        let (cells, rest_cells) = cells.as_chunks_mut();
        search_lines(Search { lines: &self.0, mixer, groups, hashes, cells, displaced });
        for (cell, &word) in rest_cells.iter_mut().zip(rest) {
            *cell = self.cell(mixer.mix(word));
        }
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
fn search_from(lines: &[Line], mut at: usize, hash: u64) -> u64 {
    for _ in 0..lines.len() {
        let found = lines[at].cell(hash);
        if (found != 0) | !lines[at].is_full() {
            return found;
        }
        at = following(at, lines.len());
    }
    0
}

struct Search<'a> {
    lines: &'a [Line],
    mixer: Mixer,
    groups: &'a [[u64; GROUP]],
    hashes: &'a mut [[u64; GROUP]],
    cells: &'a mut [[u64; GROUP]],
    displaced: &'a mut Vec<(u32, u32)>,
}

impl LineSearch for Search<'_> {
    /// Looks only at home lines at first, without a branch, and then at the few that overflowed.
    // Out of line, it would not be compiled for AVX2.
    #[inline(always)]
    fn run(self, search: impl Fn([&Line; GROUP], &[u64; GROUP]) -> ([u64; GROUP], u32)) {
        let Self { lines, mixer, groups, hashes, cells, displaced } = self;
        let (hashes, cells) = (&mut hashes[..groups.len()], &mut cells[..groups.len()]);
        // Hashing on the way lets the wait for the words overlap with that for the lines.
        let fetch = |word| {
            let hash = mixer.mix(word);
            prefetch(lines.as_ptr().wrapping_add(scale(hash, lines.len())));
            hash
        };
        for (hashes, words) in hashes.iter_mut().zip(groups).take(AHEAD / GROUP) {
            *hashes = words.map(fetch);
        }
        displaced.resize(groups.len(), (0, 0));
        let (displaced, mut len) = (&mut displaced[..], 0);
        for at in 0..groups.len() {
            if let Some(&[a, b, c, d]) = groups.get(at + AHEAD / GROUP) {
                hashes[at + AHEAD / GROUP] = [fetch(a), fetch(b), fetch(c), fetch(d)];
            }
            let home = |lane: usize| &lines[scale(hashes[at][lane], lines.len())];
            let (found, lanes) = search([home(0), home(1), home(2), home(3)], &hashes[at]);
            (cells[at], displaced[len]) = (found, (at as u32, lanes));
            len += usize::from(lanes != 0);
        }
        search_displaced(lines, hashes, cells, &mut displaced[..len]);
    }
}

/// Takes one word of each group a round, so that little depends on a branch.
fn search_displaced(
    lines: &[Line],
    hashes: &[[u64; GROUP]],
    cells: &mut [[u64; GROUP]],
    mut displaced: &mut [(u32, u32)],
) {
    let first = |(at, lanes): (u32, u32)| (at as usize, lanes.trailing_zeros() as usize % GROUP);
    let second_line = |hash| following(scale(hash, lines.len()), lines.len());
    let fetch = |&group: &(u32, u32)| {
        let (at, lane) = first(group);
        prefetch(lines.as_ptr().wrapping_add(second_line(hashes[at][lane])));
    };
    while !displaced.is_empty() {
        displaced.iter().take(AHEAD).for_each(fetch);
        let mut kept = 0;
        for number in 0..displaced.len() {
            displaced.get(number + AHEAD).into_iter().for_each(fetch);
            let (group, lanes) = displaced[number];
            let (at, lane) = first((group, lanes));
            cells[at][lane] = search_from(lines, second_line(hashes[at][lane]), hashes[at][lane]);
            displaced[kept] = (group, lanes & (lanes - 1));
            kept += usize::from(lanes & (lanes - 1) != 0);
        }
        displaced = &mut displaced[..kept];
    }
}

//! [`Lines`] while threads fill them.

// Relaxed: see `Writers`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{Region, prefetch};

use super::frozen::Frozen;
use super::line::{SLOTS, SharedLine};
use super::lines::{Lines, SLICE_LINES, following};
use super::memory::{AHEAD, zeroed};
use super::source::Conflict;
use super::writers::Writers;
use crate::Result;
use crate::hash::{Mixer, scale};

/// At this load one word in 25 is not in its home line.
const WORDS_PER_LINE: usize = 2;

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
        let displaced = self.try_homes(words, |at, hash, home| {
            claim(&self.lines, home, hash, writers)
                .map_or(Ok(false), |cell| visit(at, cell).map(|()| true))
        })?;
        displaced
            .into_iter()
            .try_for_each(|(at, hash)| visit(at, self.claim_anywhere(hash, writers)?))
    }

    /// Gives each word a slot with its value, and fails on a repeat. It takes half the instructions
    /// of [`SharedLines::enter`], and whoever wins a slot may store its cell plainly.
    #[inline]
    pub fn append(
        &self,
        words: &[u64],
        values: &[u64],
        salt: u64,
        writers: Writers,
    ) -> Result<(), Conflict> {
        let (lines, values) = (&*self.lines, &values[..words.len()]);
        let displaced = self.try_homes(words, |at, hash, home| {
            let line = &lines[home];
            let [a, b, c, d] = line.hashes.each_ref().map(|held| held.load(Relaxed));
            if d != 0 || a == hash || b == hash || c == hash || home == 0 || values[at] == salt {
                return Ok(false);
            }
            let taken = u32::from(a != 0) | u32::from(b != 0) << 1 | u32::from(c != 0) << 2;
            let slot = taken.trailing_ones() as usize;
            if writers == Writers::One {
                line.hashes[slot].store(hash, Relaxed);
            } else if !writers.set_if_zero(&line.hashes[slot], hash) {
                return Ok(false);
            }
            line.cells[slot].store(values[at] ^ salt, Relaxed);
            Ok(true)
        })?;
        displaced
            .into_iter()
            .try_for_each(|(at, hash)| self.append_anywhere(hash, values[at] ^ salt, writers))
    }

    fn append_anywhere(&self, hash: u64, cell: u64, writers: Writers) -> Result<(), Conflict> {
        let lines = &*self.lines;
        if hash == 0 || cell == 0 {
            let fits = cell != 0 && writers.set_if_zero(&lines[0].cells[0], cell);
            return fits.then_some(()).ok_or(Conflict);
        }
        let mut at = scale(hash, lines.len());
        for _ in 0..lines.len() {
            for slot in usize::from(at == 0)..SLOTS {
                let held = &lines[at].hashes[slot];
                if held.load(Relaxed) == 0 && writers.set_if_zero(held, hash) {
                    lines[at].cells[slot].store(cell, Relaxed);
                    return Ok(());
                }
                if held.load(Relaxed) == hash {
                    return Err(Conflict);
                }
            }
            at = following(at, lines.len());
        }
        Err(Conflict)
    }

    /// Calls `place` with each word's position, hash and home line, once that is fetched. Returns
    /// those that it did not place, whose next lines are on their way.
    #[inline]
    fn try_homes(
        &self,
        words: &[u64],
        mut place: impl FnMut(usize, u64, usize) -> Result<bool, Conflict>,
    ) -> Result<Vec<(usize, u64)>, Conflict> {
        let (lines, mixer) = (&*self.lines, self.mixer);
        let fetch = |word| {
            let hash = mixer.mix(word);
            let home = scale(hash, lines.len());
            prefetch(lines.as_ptr().wrapping_add(home));
            (hash, home)
        };
        let (mut fetched, mut displaced) = ([(0, 0); AHEAD], Vec::new());
        fetched.iter_mut().zip(words).for_each(|(fetched, &word)| *fetched = fetch(word));
        for at in 0..words.len() {
            let (hash, home) = fetched[at % AHEAD];
            if let Some(&later) = words.get(at + AHEAD) {
                fetched[at % AHEAD] = fetch(later);
            }
            if !place(at, hash, home)? {
                prefetch(lines.as_ptr().wrapping_add(home + 1));
                displaced.push((at, hash));
            }
        }
        Ok(displaced)
    }

    fn claim_anywhere(&self, hash: u64, writers: Writers) -> Result<&AtomicU64, Conflict> {
        let lines = &*self.lines;
        let mut at = scale(hash, lines.len());
        for _ in 0..lines.len() {
            if let Some(cell) = claim(lines, at, hash, writers) {
                return Ok(cell);
            }
            at = following(at, lines.len());
        }
        Err(Conflict)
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

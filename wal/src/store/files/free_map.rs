//! Which pages of a file are free.
//!
//! Like a tally, the map changes inside the gate, is saved by checkpoints, and needs no latch. A
//! thread that wants a page first *claims* it, which only other claimants see. The page stays free
//! until a commit takes it, so neither an abandoned change nor a crash can leak it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use pagecache::memory::Growing;
use pagecache::sync::native::Mutex;

use crate::store::format::FreePages;

const WORD_PAGES: u32 = u64::BITS;

#[derive(Default)]
struct Word {
    /// Changed with Release and tested with Acquire, so that whoever sees a truncation's bits gone sees
    /// its length, and whoever sees a step's sees the file hidden. Otherwise Relaxed: the gate,
    /// `unclaimed` or a latch orders it.
    free: AtomicU64,
    /// A part of `free`. Set with Release and cleared with Acquire, so that the record that takes a
    /// page follows the one that freed it.
    unclaimed: AtomicU64,
}

#[derive(Default)]
pub struct FreeMap {
    words: Growing<Word>,
    /// The pages that are free and unclaimed. Relaxed: it only spares searches that must fail.
    unclaimed: AtomicI64,
    /// The page at which a search starts. Relaxed: a search that finds nothing wraps around.
    hint: AtomicU32,
    /// Where the snapshots since the last change expect a copy of the map.
    promised: Mutex<Weak<OnceLock<FreePages>>>,
    /// Whether there is such a place. Cleared (Release) once it is filled, and tested with Acquire.
    is_frozen: AtomicBool,
}

impl FreeMap {
    pub fn new(saved: &FreePages) -> Self {
        let map = Self::default();
        saved.words().for_each(|(at, bits)| map.free_bits(at, bits));
        map
    }

    pub fn save(&self) -> FreePages {
        self.words.iter().map(|(at, word)| (at, word.free.load(Relaxed))).collect()
    }

    /// Promises a copy of the map as it is, which most snapshots never need. No commit may run.
    pub fn freeze(&self) -> Arc<OnceLock<FreePages>> {
        let mut promised = self.promised.lock();
        let copy = promised.upgrade().unwrap_or_default();
        *promised = Arc::downgrade(&copy);
        self.is_frozen.store(true, Relaxed);
        copy
    }

    /// What [`FreeMap::freeze`] promised. A change waits while this copies.
    pub fn frozen<'c>(&self, copy: &'c OnceLock<FreePages>) -> &'c FreePages {
        copy.get_or_init(|| self.save())
    }

    /// Comes before each change.
    fn thaw(&self) {
        if self.is_frozen.load(Acquire) {
            let mut promised = self.promised.lock();
            std::mem::take(&mut *promised).upgrade().inspect(|copy| _ = self.frozen(copy));
            self.is_frozen.store(false, Release);
        }
    }

    /// Makes just the pages of `saved` free. Those that are free already keep their claims.
    pub fn reset_to(&self, saved: &FreePages) {
        self.thaw();
        for (at, word) in self.words.iter() {
            let in_use = !saved.word(at);
            self.claim_bits(word, word.free.fetch_and(!in_use, Release) & in_use);
        }
        saved.words().for_each(|(at, bits)| self.free_bits(at, bits));
    }

    /// The free pages that nobody has claimed.
    pub fn unclaimed(&self) -> u32 {
        self.unclaimed.load(Relaxed).max(0) as u32
    }

    /// Whether each of `pages` is `free`, or each is not.
    pub fn are(&self, pages: Range<u32>, free: bool) -> bool {
        masks(pages).all(|(at, mask)| {
            let bits = self.words.get(at).map_or(0, |word| word.free.load(Acquire));
            bits & mask == if free { mask } else { 0 }
        })
    }

    pub fn mark(&self, pages: Range<u32>, free: bool) {
        self.thaw();
        for (at, mask) in masks(pages) {
            if free {
                self.free_bits(at, mask);
            } else if let Some(word) = self.words.get(at) {
                word.free.fetch_and(!mask, Release);
                self.claim_bits(word, mask);
            }
        }
    }

    /// Claims one of the free pages in `within`: the first, unless threads race.
    pub fn claim(&self, within: Range<u32>) -> Option<u32> {
        if self.unclaimed() == 0 {
            return None;
        }
        let hint = self.hint.load(Relaxed);
        let start = hint.max(within.start).min(within.end);
        let page = self.search(start..within.end).or_else(|| self.search(within.start..start))?;
        if within.start <= hint {
            // If this fails, a page before it has come free.
            _ = self.hint.compare_exchange(hint, page, Relaxed, Relaxed);
        }
        Some(page)
    }

    /// Claims all the free ones of `pages`, or none if one is claimed already. No commit may run.
    pub fn claim_all(&self, pages: Range<u32>) -> bool {
        let words = masks(pages).filter_map(|(at, mask)| Some((at, self.words.get(at)?, mask)));
        let mut won = Vec::new();
        let has_all = { words }.all(|(at, word, mask)| {
            let bits = self.claim_bits(word, mask);
            won.push((at, word, bits));
            bits == mask & word.free.load(Relaxed)
        });
        if !has_all {
            won.into_iter().for_each(|(at, word, bits)| self.offer_bits(at, word, bits));
        }
        has_all
    }

    /// Gives up the claim on pages that no commit took.
    pub fn unclaim(&self, pages: Range<u32>) {
        for (at, mask) in masks(pages) {
            if let Some(word) = self.words.get(at) {
                self.offer_bits(at, word, mask & word.free.load(Relaxed));
            }
        }
    }

    fn search(&self, pages: Range<u32>) -> Option<u32> {
        masks(pages).find_map(|(at, mask)| {
            let word = self.words.get(at)?;
            loop {
                let bits = word.unclaimed.load(Relaxed) & mask;
                let bit = (bits != 0).then(|| bits.trailing_zeros())?;
                if self.claim_bits(word, 1 << bit) != 0 {
                    return Some(at * WORD_PAGES + bit);
                }
            }
        })
    }

    /// Returns the bits that were not claimed before.
    fn claim_bits(&self, word: &Word, bits: u64) -> u64 {
        let won = word.unclaimed.fetch_and(!bits, Acquire) & bits;
        if won != 0 {
            self.unclaimed.fetch_sub(won.count_ones().into(), Relaxed);
        }
        won
    }

    fn free_bits(&self, at: u32, bits: u64) {
        let word = self.words.get_or_new(at);
        self.offer_bits(at, word, bits & !word.free.fetch_or(bits, Release));
    }

    fn offer_bits(&self, at: u32, word: &Word, bits: u64) {
        let added = bits & !word.unclaimed.fetch_or(bits, Release);
        if added != 0 {
            self.unclaimed.fetch_add(added.count_ones().into(), Relaxed);
            self.hint.fetch_min(at * WORD_PAGES + added.trailing_zeros(), Relaxed);
        }
    }
}

/// The words that cover `pages`, each with the bits of those pages.
fn masks(pages: Range<u32>) -> impl Iterator<Item = (u32, u64)> {
    let Range { start, end } = pages;
    let words = if start < end { start / WORD_PAGES..end.div_ceil(WORD_PAGES) } else { 0..0 };
    words.map(move |at| {
        let first = at * WORD_PAGES;
        let (low, high) = (start.saturating_sub(first), (end - first).min(WORD_PAGES));
        (at, u64::MAX << low & u64::MAX >> (WORD_PAGES - high))
    })
}

//! A Bloom filter that keeps all of a word's bits in one block of 64.

use std::sync::Arc;
use std::sync::OnceLock;
// Relaxed throughout: a filter is read only after the threads that filled it were joined by a
// mutex or a `OnceLock`.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{Region, prefetch};
use parking_lot::Mutex;

use super::hits::{Hits, for_each_set_bit};
use super::memory::{AHEAD, zeroed};
use crate::Result;
use crate::hash::{Mixer, scale};

/// Gives about one false positive in fifty.
const WORDS_PER_BLOCK: usize = 6;

#[derive(Debug)]
pub struct Bloom {
    blocks: Region<AtomicU64>,
    mixer: Mixer,
}

/// Sets of four bits. A look-up here is cheaper than four shifts.
static MASKS: [u64; 2048] = {
    let (mut masks, mut at, mut state) = ([0u64; 2048], 0, 1u64);
    while at < masks.len() {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        masks[at] |= 1 << (state >> 58);
        at += (masks[at].count_ones() == 4) as usize;
    }
    masks
};

#[inline]
fn mask(hash: u64) -> u64 {
    MASKS[(hash >> 20) as usize % MASKS.len()]
}

impl Bloom {
    pub fn new(bytes: usize, mixer: Mixer) -> Result<Self> {
        Ok(Self { blocks: zeroed((bytes / size_of::<u64>()).max(1))?, mixer })
    }

    #[inline]
    fn block(&self, hash: u64) -> &AtomicU64 {
        &self.blocks[scale(hash, self.blocks.len())]
    }

    #[inline]
    pub fn add(&mut self, word: u64) {
        self.add_hash(self.mixer.mix(word));
    }

    #[inline]
    pub(super) fn add_hash(&mut self, hash: u64) {
        let at = scale(hash, self.blocks.len());
        *self.blocks[at].get_mut() |= mask(hash);
    }

    /// Adds words while other threads do the same.
    pub fn add_shared(&self, words: &[u64]) {
        for (at, &word) in words.iter().enumerate() {
            if let Some(&later) = words.get(at + AHEAD) {
                prefetch(self.block(self.mixer.mix(later)));
            }
            let hash = self.mixer.mix(word);
            self.block(hash).fetch_or(mask(hash), Relaxed);
        }
    }

    #[inline]
    pub fn may_contain(&self, word: u64) -> bool {
        self.may_contain_hash(self.mixer.mix(word))
    }

    #[inline]
    fn may_contain_hash(&self, hash: u64) -> bool {
        mask(hash) & !self.block(hash).load(Relaxed) == 0
    }

    /// Takes the word of each of the rows, drops the rows that are surely absent, and returns
    /// the words of the others.
    pub(super) fn retain_passing(&self, words: &[u64], hits: &mut Hits) -> Vec<u64> {
        let Hits { rows, cells: hashes, masks, .. } = hits;
        hashes.clear();
        hashes.extend(words.iter().map(|&word| self.mixer.mix(word)));
        masks.clear();
        for first in (0..hashes.len()).step_by(64) {
            let (rest, mut passed) = (&hashes[first..], 0);
            for (at, &hash) in rest.iter().enumerate().take(64) {
                if let Some(&later) = rest.get(at + AHEAD) {
                    prefetch(self.block(later));
                }
                passed |= u64::from(self.may_contain_hash(hash)) << at;
            }
            masks.push(passed);
        }
        let mut kept = Vec::with_capacity(masks.iter().map(|it| it.count_ones() as usize).sum());
        for_each_set_bit(masks, |at| {
            rows[kept.len()] = rows[at];
            kept.push(words[at]);
        });
        rows.truncate(kept.len());
        kept
    }
}

/// An index's filter, built a slice at a time by the probes that would gain from it.
///
/// `fill` adds one slice of the index's words, or returns `false` if there is no such slice.
#[derive(Debug)]
pub struct LazyBloom {
    bytes: usize,
    mixer: Mixer,
    /// The filter so far, and its next slice.
    partial: Mutex<Option<(Bloom, usize)>>,
    whole: OnceLock<Arc<Bloom>>,
}

impl LazyBloom {
    pub fn new(words: usize, mixer: Mixer) -> Self {
        let bytes = words.div_ceil(WORDS_PER_BLOCK) * size_of::<u64>();
        Self { bytes, mixer, partial: Mutex::new(None), whole: OnceLock::new() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The filter if it is whole. If not, adds a slice, unless another thread is doing so.
    pub fn advance(&self, fill: impl Fn(usize, &mut Bloom) -> bool) -> Option<&Bloom> {
        if self.whole.get().is_none() {
            // Without memory for the filter, probes simply go on without it.
            self.add_slice(fill, &mut *self.partial.try_lock()?).ok()?;
        }
        self.whole.get().map(|bloom| &**bloom)
    }

    pub fn complete(&self, fill: impl Fn(usize, &mut Bloom) -> bool) -> Result<Arc<Bloom>> {
        loop {
            if let Some(bloom) = self.whole.get() {
                return Ok(Arc::clone(bloom));
            }
            self.add_slice(&fill, &mut self.partial.lock())?;
        }
    }

    fn add_slice(
        &self,
        fill: impl Fn(usize, &mut Bloom) -> bool,
        partial: &mut Option<(Bloom, usize)>,
    ) -> Result<()> {
        if self.whole.get().is_some() {
            return Ok(());
        }
        let (mut bloom, slice) = match partial.take() {
            Some(so_far) => so_far,
            None => (Bloom::new(self.bytes, self.mixer)?, 0),
        };
        if fill(slice, &mut bloom) {
            *partial = Some((bloom, slice + 1));
        } else {
            self.whole.get_or_init(|| Arc::new(bloom));
        }
        Ok(())
    }
}

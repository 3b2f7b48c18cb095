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
use super::writers::Writers;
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

    /// Adds words, while up to `threads` do so in all.
    pub fn add_shared(&self, words: &[u64], threads: usize) {
        let writers = if threads == 1 { Writers::One } else { Writers::Many };
        for (at, &word) in words.iter().enumerate() {
            if let Some(&later) = words.get(at + AHEAD) {
                prefetch(self.block(self.mixer.mix(later)));
            }
            let hash = self.mixer.mix(word);
            writers.set_bits(self.block(hash), mask(hash));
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
        let Hits { rows, masks, .. } = hits;
        let blocks = &*self.blocks;
        let fetch = |word| {
            let hash = self.mixer.mix(word);
            let block = &blocks[scale(hash, blocks.len())];
            prefetch(block);
            (block, mask(hash))
        };
        // Each chunk is tested while the next but one is fetched.
        let mut fetched = [[(&blocks[0], 0); 64]; AHEAD / 64];
        let mut chunks = words.chunks(64);
        for (fetched, words) in fetched.iter_mut().zip(&mut chunks) {
            fetched.iter_mut().zip(words).for_each(|(fetched, &word)| *fetched = fetch(word));
        }
        masks.clear();
        for (number, len) in words.chunks(64).map(<[_]>::len).enumerate() {
            let (later, mut passed) = (chunks.next().unwrap_or_default(), 0u64);
            for (at, fetched) in fetched[number % (AHEAD / 64)][..len].iter_mut().enumerate() {
                passed = 2 * passed + u64::from(fetched.1 & !fetched.0.load(Relaxed) == 0);
                if let Some(&word) = later.get(at) {
                    *fetched = fetch(word);
                }
            }
            masks.push(passed.reverse_bits() >> (64 - len));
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

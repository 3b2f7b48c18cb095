//! How much memory an index may spend on speed, and which arm makes it.

use crate::JoinOptions;
use crate::hash::Mixer;
#[cfg(feature = "reference")]
use crate::reference;

/// A ranked directory takes two reads for a hit. Up to this range, the first finds its bit in the
/// cache; beyond, the directory must be much smaller than lines to be worth it.
const RANKED_CACHED_RANGE: u64 = 8 << 20;
const RANKED_LARGE_RANGE_PER_WORD: u64 = 16;
/// The range at which it takes as much memory as lines would.
const RANKED_RANGE_PER_WORD: u64 = 96;
/// With padding, the range whose bits are cleared and counted in the time that the words take to
/// be indexed, and one that takes next to no time.
const RANKED_PADDED_RANGE_PER_WORD: u64 = 1024;
const RANKED_PADDED_RANGE_MIN: u64 = 1 << 18;

/// With padding, lines and Bloom filters have room for several times their words, up to this many.
const PADDED_WORDS_MAX: usize = 1 << 17;

/// How a join makes its indexes.
#[derive(Clone, Copy, Debug)]
pub struct IndexPolicy {
    pub mixer: Mixer,
    is_padded: bool,
    /// Whether one row of each word is enough, since a probe only asks if there is any.
    pub drops_repeats: bool,
    #[cfg(feature = "reference")]
    pub chaining: Option<reference::Chaining>,
}

impl IndexPolicy {
    pub fn new(options: &JoinOptions, mixer: Mixer) -> Self {
        Self {
            mixer,
            is_padded: options.pads_index && options.budget_bytes.is_none(),
            drops_repeats: false,
            #[cfg(feature = "reference")]
            chaining: options.reference.chaining(),
        }
    }

    /// How many words to make room for, if there are `words`. Fewer then overflow their lines.
    pub(super) fn room(&self, words: usize) -> usize {
        self.padded(words, 4)
    }

    /// The same for a Bloom filter, which then has next to no false positives.
    pub(super) fn filter_room(&self, words: usize) -> usize {
        self.padded(words, 8)
    }

    fn padded(&self, words: usize, factor: usize) -> usize {
        if self.is_padded { words.max(PADDED_WORDS_MAX.min(words * factor)) } else { words }
    }

    /// The widest range of `words` that gets a ranked directory.
    pub(super) fn ranked_range(&self, words: usize) -> u64 {
        let words = words as u64;
        let affordable = if self.is_padded {
            (words * RANKED_PADDED_RANGE_PER_WORD).max(RANKED_PADDED_RANGE_MIN)
        } else {
            words * RANKED_RANGE_PER_WORD
        };
        affordable.min(RANKED_CACHED_RANGE).max(words * RANKED_LARGE_RANGE_PER_WORD)
    }

    /// The most memory that an index takes whatever its rows, and for each row.
    pub fn cost(&self) -> (usize, usize) {
        #[cfg(feature = "reference")]
        if self.chaining.is_some() {
            return reference::COST;
        }
        // Half a line, a place in a run, the Bloom filter and a mark.
        (12 << 10, 32 + 8 + 2)
    }
}

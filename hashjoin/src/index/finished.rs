//! An index that is ready for look-ups.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::bloom::{Bloom, LazyBloom};
use super::directory::Directory;
use super::frozen::Frozen;
use super::hits::{self, Hits, Pairs};
use super::lines::Lines;
use crate::hash::Mixer;
#[cfg(feature = "reference")]
use crate::reference::Chained;
use crate::{Layout, Result};

/// The most rows of one index: runs have 32-bit starts and lengths.
pub const ROWS_MAX: u64 = u32::MAX as u64;

/// Below this size a look into the directory costs no more than a look into a Bloom filter.
const FILTERED_BYTES_MIN: usize = 4 << 20;

/// A finished index.
#[derive(Debug)]
pub struct Index {
    body: Body,
    mixer: Mixer,
    bloom: LazyBloom,
}

#[derive(Debug)]
pub(super) enum Body {
    Flat(Directory, Cells),
    #[cfg(feature = "reference")]
    Chained(Chained),
}

/// What a directory's cells mean.
#[derive(Debug)]
pub(super) enum Cells {
    /// A value, exclusive-or the salt.
    Values { salt: u64 },
    /// A start in the high half and a length in the low half.
    Runs(Frozen<AtomicU64>),
}

impl Index {
    pub(super) fn new(body: Body, mixer: Mixer, words: usize) -> Self {
        Self { body, mixer, bloom: LazyBloom::new(words, mixer) }
    }

    pub fn layout(&self) -> Layout {
        match &self.body {
            Body::Flat(Directory::Lines(_), Cells::Values { .. }) => Layout::Unique,
            Body::Flat(Directory::Dense(_), Cells::Values { .. }) => Layout::Dense,
            Body::Flat(Directory::Lines(_), Cells::Runs(_)) => Layout::Unchained,
            Body::Flat(Directory::Dense(_), Cells::Runs(_)) => Layout::DenseUnchained,
            Body::Flat(Directory::Ranked(_), Cells::Values { .. }) => Layout::Ranked,
            Body::Flat(Directory::Ranked(_), Cells::Runs(_)) => Layout::RankedUnchained,
            #[cfg(feature = "reference")]
            Body::Chained(_) => Layout::Chained,
        }
    }

    /// Its memory, with that of the Bloom filter that it may come to build.
    pub fn bytes(&self) -> usize {
        let body = match &self.body {
            Body::Flat(directory, Cells::Values { .. }) => directory.bytes(),
            Body::Flat(directory, Cells::Runs(runs)) => directory.bytes() + runs.bytes(),
            #[cfg(feature = "reference")]
            Body::Chained(chained) => chained.bytes(),
        };
        body + self.bloom.bytes()
    }

    /// Looks up the `live` ones of `words`, and leaves those that are present in `hits`.
    pub fn find(&self, words: &[u64], live: Option<&[u32]>, hits: &mut Hits) {
        hits.start(words.len(), live);
        let asked = hits.len();
        match &self.body {
            Body::Flat(Directory::Dense(dense), _) => dense.find(words, hits),
            Body::Flat(Directory::Ranked(ranked), _) => ranked.find(words, hits),
            Body::Flat(Directory::Lines(lines), _) => self.find_in_lines(lines, words, hits),
            #[cfg(feature = "reference")]
            Body::Chained(chained) => chained.find(words, &hits.rows, &mut hits.cells),
        }
        hits.drop_empty();
        debug_assert_eq!(hits.rows.len(), hits.cells.len(), "each hit has a cell");
        debug_assert!(hits.rows.is_sorted(), "hits keep the order of the probe rows");
        hits.mostly_missed = hits.len() < asked / 2;
    }

    fn find_in_lines(&self, lines: &Lines, all: &[u64], hits: &mut Hits) {
        let mut words = Cow::Borrowed(all);
        if hits.len() < all.len() {
            words = hits.rows.iter().map(|&row| all[row as usize]).collect();
        }
        if hits.mostly_missed
            && lines.bytes() >= FILTERED_BYTES_MIN
            && let Some(bloom) = self.bloom.advance(|slice, bloom| self.fill(slice, bloom))
        {
            words = bloom.retain_passing(&words, hits).into();
        }
        lines.find(&words, self.mixer, hits);
    }

    /// The cell of one word, for [`Index::pop`].
    #[inline]
    pub fn cell(&self, word: u64) -> u64 {
        match &self.body {
            Body::Flat(Directory::Dense(dense), _) => dense.cell(word),
            Body::Flat(Directory::Ranked(ranked), _) => ranked.cell(word),
            Body::Flat(Directory::Lines(lines), _) => lines.cell(self.mixer.mix(word)),
            #[cfg(feature = "reference")]
            Body::Chained(chained) => chained.cell(word),
        }
    }

    /// Takes the first value out of a cell that is not zero. The last one leaves it zero.
    #[inline]
    pub fn pop(&self, cell: &mut u64) -> u64 {
        debug_assert_ne!(*cell, 0, "the cell has no value left");
        match &self.body {
            Body::Flat(_, Cells::Values { salt }) => std::mem::take(cell) ^ salt,
            Body::Flat(_, Cells::Runs(runs)) => runs[hits::pop_run(cell, 1).start],
            #[cfg(feature = "reference")]
            Body::Chained(chained) => chained.pop(cell),
        }
    }

    /// Moves up to `limit` candidates from `hits` to `pairs`, in the order of the probe rows.
    pub fn expand(&self, hits: &mut Hits, limit: usize, pairs: &mut Pairs) {
        pairs.clear();
        match &self.body {
            Body::Flat(_, Cells::Values { salt }) => hits.expand_values(*salt, limit, pairs),
            Body::Flat(_, Cells::Runs(runs)) => hits.expand_runs(runs, limit, pairs),
            #[cfg(feature = "reference")]
            Body::Chained(chained) => hits.expand_by(|cell| chained.pop(cell), limit, pairs),
        }
    }

    /// The Bloom filter of all words, which is built now unless probes have already asked for it.
    pub fn bloom(&self) -> Result<Arc<Bloom>> {
        self.bloom.complete(|slice, bloom| self.fill(slice, bloom))
    }

    /// Adds one slice of the words to `bloom`. Returns `false` if there is no such slice.
    fn fill(&self, slice: usize, bloom: &mut Bloom) -> bool {
        match &self.body {
            Body::Flat(Directory::Dense(dense), _) => dense.fill(slice, bloom),
            Body::Flat(Directory::Ranked(ranked), _) => ranked.fill(slice, bloom),
            Body::Flat(Directory::Lines(lines), _) => lines.fill(slice, bloom),
            #[cfg(feature = "reference")]
            Body::Chained(chained) => {
                chained.words(slice).map(|words| words.for_each(|word| bloom.add(word))).is_some()
            }
        }
    }
}

//! The map from key words to values, in the layout that suits the build side.
//!
//! A *directory* gives each word a *cell*, which is zero if the word is absent. Where words are
//! unique the cell is the row's value, disguised so as not to be zero. Otherwise it is the start
//! and length of the word's *run* in an array of values.

mod bloom;
mod dense;
mod frozen;
mod hits;
mod lines;
mod linking;
mod ranked;
mod search;
mod stage;
mod survey;
mod writers;

use std::sync::atomic::AtomicU64;

pub use bloom::Bloom;
pub use hits::{Hits, Pairs};
pub use linking::{Linking, Manner, Source, Visit};
use pagecache::memory::Region;
pub use stage::{Method, Stage};
pub use survey::{Extent, Survey};
pub use writers::Writers;
use zerocopy::FromZeros;

use self::bloom::LazyBloom;
use self::dense::Dense;
use self::frozen::Frozen;
use self::lines::Lines;
use self::ranked::Ranked;
use crate::hash::Mixer;
#[cfg(feature = "reference")]
use crate::reference::Chained;
use crate::{Error, Result};

/// The most rows of one index: runs have 32-bit starts and lengths.
pub const ROWS_MAX: u64 = u32::MAX as u64;

/// Below this size a look into the directory costs no more than a look into a Bloom filter.
const FILTERED_BYTES_MIN: usize = 4 << 20;

/// How a table is laid out. It is chosen from the build side's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// No key repeats: cache lines of four keys with their values.
    Unique,
    /// Integer keys that fill their range, none repeated: an array of values.
    Dense,
    /// Keys repeat: cache lines of four keys, each leading to its values, which lie side by side.
    Unchained,
    /// Integer keys that fill their range and repeat: an array that leads to each key's values.
    DenseUnchained,
    /// Integer keys scattered over a modest range, none repeated: a bit for each integer of the
    /// range, and a value for each bit that is set.
    Ranked,
    /// Such keys that repeat: each bit that is set leads to its key's values.
    RankedUnchained,
    /// Linked lists of rows, in the reference arms.
    Chained,
}

/// A finished index.
#[derive(Debug)]
pub struct Index {
    body: Body,
    mixer: Mixer,
    bloom: LazyBloom,
}

#[derive(Debug)]
enum Body {
    Flat(Directory, Cells),
    #[cfg(feature = "reference")]
    Chained(Chained),
}

#[derive(Debug)]
enum Directory {
    Dense(Dense),
    Ranked(Ranked),
    Lines(Lines),
}

/// What a directory's cells mean.
#[derive(Debug)]
enum Cells {
    /// A value, exclusive-or the salt.
    Values { salt: u64 },
    /// A start in the high half and a length in the low half.
    Runs(Frozen<AtomicU64>),
}

impl Index {
    fn new(body: Body, mixer: Mixer, words: usize) -> Self {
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
            Body::Flat(Directory::Lines(lines), _) => {
                hits.hash(words, self.mixer);
                if hits.mostly_missed
                    && lines.bytes() >= FILTERED_BYTES_MIN
                    && let Some(bloom) = self.bloom.advance(self)
                {
                    bloom.screen(hits);
                }
                lines.find(hits);
            }
            #[cfg(feature = "reference")]
            Body::Chained(chained) => chained.find(words, hits),
        }
        hits.drop_spent();
        hits.mostly_missed = hits.len() < asked / 2;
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
    pub fn bloom(&self) -> Result<std::sync::Arc<Bloom>> {
        self.bloom.complete(self)
    }

    /// Adds one slice of the words to `bloom`. Returns `false` if there is no such slice.
    fn fill(&self, slice: usize, bloom: &mut Bloom) -> bool {
        match &self.body {
            Body::Flat(Directory::Dense(dense), _) => dense.fill(slice, bloom),
            Body::Flat(Directory::Ranked(ranked), _) => ranked.fill(slice, bloom),
            Body::Flat(Directory::Lines(lines), _) => lines.fill(slice, bloom),
            #[cfg(feature = "reference")]
            Body::Chained(chained) => chained.fill(slice, bloom),
        }
    }
}

impl Directory {
    fn bytes(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.bytes(),
            Self::Ranked(ranked) => ranked.bytes(),
            Self::Lines(lines) => lines.bytes(),
        }
    }
}

/// How many rows ahead memory is prefetched: enough to cover a miss to main memory.
const AHEAD: usize = 32;

/// Values are copied this many at a time, so the last run is followed by as many spare ones.
const RUN_STRIDE: usize = 4;

/// The cells of one slice, which is the unit of work on a whole directory.
const SLICE_CELLS: usize = 1 << 17;

/// An attempt at a layout met a row that does not fit it.
#[derive(Debug)]
pub struct Conflict;

/// The positions of the bits that are set in `masks`, 64 to each.
#[inline(always)]
fn for_each_set_bit(masks: &[u64], mut visit: impl FnMut(usize)) {
    for (first, &mask) in (0..).step_by(64).zip(masks) {
        let mut rest = mask;
        while rest != 0 {
            visit(first + rest.trailing_zeros() as usize);
            rest &= rest - 1;
        }
    }
}

fn zeroed<T: FromZeros>(len: usize) -> Result<Region<T>> {
    const PAGE_BYTES: usize = 4 << 10;
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let bytes = len.saturating_mul(size_of::<T>());
    let mut region = Region::<T>::zeroed(len).map_err(|_| Error::Resources { bytes })?;
    // A page that is read before it is written faults twice, so write to the small ones now.
    let in_small_pages = &mut region[(bytes - bytes % HUGE_PAGE_BYTES) / size_of::<T>()..];
    in_small_pages.iter_mut().step_by(PAGE_BYTES / size_of::<T>()).for_each(T::zero);
    Ok(region)
}

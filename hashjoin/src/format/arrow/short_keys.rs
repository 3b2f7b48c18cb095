//! A copy of the build side's short string keys, each in half a cache line of huge pages.
//!
//! Comparing a key where it was pushed takes two cache misses, for its offset and for its bytes,
//! and both in small pages. Here it takes one.

use std::sync::Once;
// Relaxed: a piece's `Once` orders its stores before the table is published.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{Region, prefetch};

use super::key_column::ByteValues;
use crate::format::RowRefs;
use crate::hash::ShortKey;
use crate::index::{AHEAD, Pairs};

/// The keys of fewer rows stay in the processor's cache anyway.
const ROWS_MIN: usize = 1 << 16;

#[derive(Debug)]
pub struct ShortKeys {
    keys: Region<[AtomicU64; 4]>,
    /// The place of each piece's first key.
    starts: Vec<usize>,
    copied: Vec<Once>,
}

impl ShortKeys {
    /// Room for pieces of these lengths, unless that would not pay or the memory is refused.
    pub fn new(lengths: impl Iterator<Item = usize>) -> Option<Self> {
        let mut rows = 0;
        let starts: Vec<_> = lengths.map(|len| (rows, rows += len).0).collect();
        let keys = Region::zeroed_brief(Some(rows).filter(|&rows| rows >= ROWS_MIN)?).ok()?;
        Some(Self { keys, copied: starts.iter().map(|_| Once::new()).collect(), starts })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.keys)
    }

    /// Copies the `len` keys of a piece, unless that is done.
    pub fn copy(&self, piece: usize, column: &ByteValues, len: usize) {
        self.copied[piece].call_once(|| {
            for (row, place) in self.keys[self.starts[piece]..][..len].iter().enumerate() {
                let words = place.iter().zip(ShortKey::new(column.get(row)).0);
                words.for_each(|(place, word)| place.store(word, Relaxed));
            }
        });
    }

    /// Drops the pairs whose keys differ.
    pub fn retain_equal(&self, refs: RowRefs, probe: &ByteValues, pairs: &mut Pairs) {
        let place = |value: &u64| {
            let (piece, row) = refs.locate(*value);
            &self.keys[self.starts[piece] + row]
        };
        let places: Vec<_> = pairs.values.iter().map(place).collect();
        places.iter().take(AHEAD).for_each(|&place| prefetch(place));
        pairs.retain(|at, row, _| {
            if let Some(&later) = places.get(at + AHEAD) {
                prefetch(later);
            }
            let words = places[at].iter().zip(ShortKey::new(probe.get(row as usize)).0);
            words.fold(0, |differences, (ours, theirs)| differences | ours.load(Relaxed) ^ theirs)
                == 0
        });
    }
}

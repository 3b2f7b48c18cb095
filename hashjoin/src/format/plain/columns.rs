//! Plain rows, column by column.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut, Range};

use pagecache::memory::Region;
use zerocopy::IntoBytes;

use super::Key;
use crate::extent::Extent;
use crate::format::Keyed;
use crate::hash::BytesHasher;

/// The most that a row takes besides the bytes of its key: a word, a value, an end and a flag.
pub const ROW_BYTES: usize = 3 * size_of::<u64>() + 1;

/// Fails as a `Vec` of this many words would.
fn out_of_memory(words: usize) -> ! {
    handle_alloc_error(Layout::array::<u64>(words).unwrap_or(Layout::new::<u64>()))
}

/// Like a `Vec<u64>`, but in huge pages once it is large.
#[derive(Debug)]
pub struct Words {
    region: Region<u64>,
    len: usize,
}

impl Words {
    fn with_capacity(words: usize) -> Self {
        Self { region: Region::zeroed(words).unwrap_or_else(|_| out_of_memory(words)), len: 0 }
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        let mut grown = Self::with_capacity((self.len + more).max(2 * self.len));
        grown.extend(self);
        *self = grown;
    }

    #[inline]
    fn push(&mut self, word: u64) {
        if self.len == self.region.len() {
            self.grow(16);
        }
        self.region[self.len] = word;
        self.len += 1;
    }

    fn extend(&mut self, words: &[u64]) {
        self.extend_from_bytes(words.as_bytes());
    }

    fn extend_from_bytes(&mut self, bytes: &[u8]) {
        let more = bytes.len() / size_of::<u64>();
        if self.len + more > self.region.len() {
            self.grow(more);
        }
        self.region[self.len..][..more].as_mut_bytes().copy_from_slice(bytes);
        self.len += more;
    }
}

impl Default for Words {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Clone for Words {
    fn clone(&self) -> Self {
        let mut clone = Self::default();
        clone.extend(self);
        clone
    }
}

impl Deref for Words {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        &self.region[..self.len]
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.region[..self.len]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// Integer keys, or the hashes of byte keys once they are in a piece. Zero for NULL.
    words: Words,
    pub values: Words,
    /// Of `values` as signed numbers, in rows that are kept and may be packed.
    pub value_extent: Extent<i64>,
    /// Whether each key is NULL, up to the last that is.
    nulls: Vec<bool>,
    /// The end of each byte key in `bytes`; empty for integer keys.
    ends: Vec<u64>,
    bytes: Vec<u8>,
}

impl Keyed for Columns {
    fn words(&self) -> &[u64] {
        &self.words
    }

    fn own_values(&self) -> &[u64] {
        &self.values
    }
}

impl Columns {
    pub fn with_capacity(rows: usize) -> Self {
        let (words, values) = (Words::with_capacity(rows), Words::with_capacity(rows));
        Self { words, values, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words.len
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.words.len == self.words.region.len()
    }

    #[inline]
    pub fn push<K: Key + ?Sized>(&mut self, key: Option<&K>, value: u64) {
        if key.is_none() {
            self.nulls.resize(self.len(), false);
            self.nulls.push(true);
        }
        self.words.push(key.map_or(0, K::word));
        self.values.push(value);
        if !K::IS_WORD {
            self.bytes.extend_from_slice(key.map_or(&[], K::bytes));
            self.ends.push(self.bytes.len() as u64);
        }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row).is_some_and(|&is_null| is_null)
    }

    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    #[inline]
    fn span(&self, rows: Range<usize>) -> Range<usize> {
        let end_before = |row: usize| self.ends.get(row.wrapping_sub(1)).map_or(0, |&end| end);
        end_before(rows.start) as usize..end_before(rows.end) as usize
    }

    /// The bytes of a key that is not NULL. An integer key has none.
    #[inline]
    pub fn key(&self, row: usize) -> Option<&[u8]> {
        (!self.is_null(row)).then(|| &self.bytes[self.span(row..row + 1)])
    }

    pub fn hash_keys(&mut self, hasher: &BytesHasher) {
        for row in 0..self.ends.len() {
            self.words[row] = self.key(row).map_or(0, |key| hasher.word(key));
        }
    }

    pub fn weigh(&self, rows: Range<usize>) -> usize {
        let row_bytes = ROW_BYTES - if self.ends.is_empty() { size_of::<u64>() } else { 0 };
        rows.len() * row_bytes + self.span(rows).len()
    }

    pub fn key_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Gives back spare room, and returns the memory that is left.
    pub fn shrink(&mut self) -> usize {
        // A large region's tail costs nothing until it is touched.
        if self.len() < self.words.region.len() / 2 && self.len() <= 8192 {
            (self.words, self.values) = (self.words.clone(), self.values.clone());
        }
        self.nulls.shrink_to_fit();
        self.ends.shrink_to_fit();
        self.bytes.shrink_to_fit();
        self.words.region.len() * 16 + self.nulls.len() + self.ends.len() * 8 + self.bytes.len()
    }

    /// A copy of `parts`, end to end.
    pub fn concat(parts: &[(&Self, Range<usize>)]) -> Self {
        let mut all = Self::with_capacity(parts.iter().map(|(_, rows)| rows.len()).sum());
        for (part, rows) in parts {
            all.append_keys(part, rows.clone(), all.len());
            all.words.extend(&part.words[rows.clone()]);
            all.values.extend(&part.values[rows.clone()]);
        }
        all
    }

    pub fn select(&self, order: &[u32]) -> Self {
        let mut all = Self::with_capacity(order.len());
        for row in order.iter().map(|&row| row as usize) {
            if self.has_nulls() || !self.ends.is_empty() {
                all.append_keys(self, row..row + 1, all.len());
            }
            all.words.push(self.words[row]);
            all.values.push(self.values[row]);
        }
        all
    }

    /// Appends the NULL flags and key bytes of some rows, the first of which becomes row `at`.
    fn append_keys(&mut self, from: &Self, rows: Range<usize>, at: usize) {
        for row in (rows.start..rows.end.min(from.nulls.len())).filter(|&row| from.nulls[row]) {
            self.nulls.resize(at + row - rows.start, false);
            self.nulls.push(true);
        }
        if !from.ends.is_empty() {
            let (span, base) = (from.span(rows.clone()), self.bytes.len() as u64);
            self.ends.extend(from.ends[rows].iter().map(|end| end - span.start as u64 + base));
            self.bytes.extend_from_slice(&from.bytes[span]);
        }
    }

    /// The five columns, each after its length in bytes.
    pub fn encode(&self, into: &mut Vec<u8>) {
        let Self { words, values, nulls, ends, bytes, value_extent: _ } = self;
        let columns =
            [words.as_bytes(), values.as_bytes(), nulls.as_bytes(), ends.as_bytes(), bytes];
        into.reserve_exact(columns.iter().map(|column| 8 + column.len()).sum());
        for column in columns {
            into.extend_from_slice(&(column.len() as u64).to_le_bytes());
            into.extend_from_slice(column);
        }
    }

    pub fn decode(mut block: &[u8]) -> Self {
        let [words, values, nulls, ends, bytes] = [(); 5].map(|()| {
            let (len, rest) = block.split_first_chunk().expect("written by `encode`");
            let column;
            (column, block) = rest.split_at(u64::from_le_bytes(*len) as usize);
            column
        });
        let mut all = Self::default();
        all.words.extend_from_bytes(words);
        all.values.extend_from_bytes(values);
        all.nulls = nulls.iter().map(|&flag| flag != 0).collect();
        all.ends = ends.as_chunks().0.iter().map(|&end| u64::from_ne_bytes(end)).collect();
        all.bytes = bytes.to_vec();
        all
    }
}

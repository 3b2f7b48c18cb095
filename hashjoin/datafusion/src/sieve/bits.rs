//! A set of integer keys that has false positives, and is tested with one read.
//!
//! Unlike a Bloom filter it keeps neighbouring keys together, and is exact while they are small.

use datafusion::arrow::array::{Array, downcast_integer_array};
use datafusion::arrow::buffer::BooleanBuffer;

const BITS_MIN: usize = 1 << 18;
/// What stays in the second-level cache.
const BITS_MAX: usize = 1 << 23;
const BITS_PER_KEY: usize = 256;
/// More keys would set most of the bits.
const KEYS_MAX: usize = BITS_MAX / 2;

#[derive(Debug)]
pub struct KeyBits {
    /// A power of two of them.
    words: Vec<u64>,
    /// Every bit that any key has. If those are all low ones, a test can spare itself the fold.
    key_bits: u64,
}

#[inline]
fn fold(key: u64) -> usize {
    (key ^ key >> 23 ^ key >> 46) as usize
}

impl KeyBits {
    /// The memory of a set for this many keys, unless they are too many.
    pub fn bytes_for(keys: usize) -> Option<usize> {
        let bits = || (keys * BITS_PER_KEY).next_power_of_two().clamp(BITS_MIN, BITS_MAX);
        (keys <= KEYS_MAX).then(|| bits() / 8)
    }

    pub fn new(bytes: usize) -> Self {
        Self { words: vec![0; bytes / size_of::<u64>()], key_bits: 0 }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// Whatever lies under a NULL goes in too, which does no harm.
    pub fn add(&mut self, keys: &dyn Array) {
        downcast_integer_array!(
            keys => self.add_values(keys.values()),
            _ => self.words.fill(u64::MAX)
        )
    }

    fn add_values<T: Copy + Into<i128>>(&mut self, keys: &[T]) {
        let (last, words) = (self.words.len() - 1, &mut self.words[..]);
        self.key_bits |= keys.iter().fold(0, |bits, &key| bits | key.into() as u64);
        for bit in keys.iter().map(|&key| fold(key.into() as u64)) {
            words[(bit / 64) & last] |= 1 << (bit % 64);
        }
    }

    /// The keys of both.
    pub fn union(self, other: Self) -> Self {
        let (mut large, small) =
            if self.words.len() < other.words.len() { (other, self) } else { (self, other) };
        large.key_bits |= small.key_bits;
        for words in large.words.chunks_mut(small.words.len()) {
            words.iter_mut().zip(&small.words).for_each(|(word, other)| *word |= other);
        }
        large
    }

    /// False for the keys that were surely not added.
    pub fn test(&self, keys: &dyn Array) -> BooleanBuffer {
        downcast_integer_array!(
            keys => self.test_values(keys.values()),
            _ => BooleanBuffer::new_set(keys.len())
        )
    }

    fn test_values<T: Copy + Into<i128>>(&self, keys: &[T]) -> BooleanBuffer {
        if self.key_bits < BITS_MAX as u64 {
            self.test_bits(keys, |key| key.into() as usize)
        } else {
            self.test_bits(keys, |key| fold(key.into() as u64))
        }
    }

    fn test_bits<T: Copy>(&self, keys: &[T], bit_of: impl Fn(T) -> usize) -> BooleanBuffer {
        let words = &self.words[..];
        let last = words.len().checked_sub(1).expect("there are bits");
        let shift_in = |mask: u64, &key: &T| {
            let bit = bit_of(key);
            2 * mask + u64::from(words[(bit / 64) & last] & 1 << (bit % 64) != 0)
        };
        // Keys are read forwards, so that the processor prefetches them.
        let mask = |keys: &[T]| keys.iter().fold(0, shift_in).reverse_bits() >> (64 - keys.len());
        let masks = keys.chunks(64).map(|keys| mask(keys).to_le());
        BooleanBuffer::new(masks.collect::<Vec<_>>().into(), 0, keys.len())
    }
}

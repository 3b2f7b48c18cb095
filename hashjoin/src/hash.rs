//! Hashing. None of it is stored, so none of it need be stable.

use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;

/// A seeded bijection of 64-bit words, whose high bits are its best. Being a bijection, it lets a
/// table keep hashes in place of words.
#[derive(Clone, Copy, Debug)]
pub struct Mixer(u64);

impl Mixer {
    pub fn new(seed: Option<u64>) -> Self {
        Self(seed.unwrap_or_else(|| RandomState::new().hash_one(0u8))).derive(0)
    }

    /// An independent mixer for each `purpose`.
    pub fn derive(self, purpose: u64) -> Self {
        Self(self.mix(Self(purpose).mix(0x243f_6a88_85a3_08d3)).rotate_left(29))
    }

    #[inline]
    pub fn mix(self, word: u64) -> u64 {
        let product = (word ^ self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (product ^ (product >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    pub fn seed(self) -> u64 {
        self.0
    }
}

/// Maps a hash onto `0..len` by its high bits.
#[inline]
pub fn scale(hash: u64, len: usize) -> usize {
    ((u128::from(hash) * len as u128) >> 64) as usize
}

/// A string of up to [`ShortKey::BYTES_MAX`] bytes as four words, which are equal just if the
/// strings are. All longer strings get the same words, which no short one has.
pub struct ShortKey(pub [u64; 4]);

impl ShortKey {
    pub const BYTES_MAX: usize = 31;

    /// Reads words that overlap, so that lengths from 8 up take no branch.
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        let length = (bytes.len() as u64) << 56;
        Self(match bytes.len() {
            8..=Self::BYTES_MAX => {
                let word = |at: usize| {
                    let start = at.min(bytes.len() - 8);
                    u64::from_le_bytes(bytes[start..start + 8].try_into().expect("eight bytes"))
                };
                // The byte that makes way for the length is in an earlier word too.
                [word(0), word(8), word(16), word(24) >> 8 | length]
            }
            ..8 => [bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0, 0, length],
            _ => [0, 0, 0, u64::MAX],
        })
    }
}

/// Makes words of keys that do not fit in one.
#[derive(Clone, Debug)]
pub struct BytesHasher {
    seeds: [u64; 4],
    long: RandomState,
}

impl BytesHasher {
    pub fn new(mixer: Mixer) -> Self {
        let seeds @ [a, b, c, d] = [1, 2, 3, 4].map(|word| mixer.mix(word));
        Self { seeds, long: RandomState::with_seeds(a, b, c, d) }
    }

    #[inline]
    pub fn word(&self, bytes: &[u8]) -> u64 {
        if bytes.len() > ShortKey::BYTES_MAX {
            return self.long_word(bytes);
        }
        let ShortKey(words) = ShortKey::new(bytes);
        let fold = |left: usize, right: usize| {
            let [left, right] = [left, right].map(|at| u128::from(words[at] ^ self.seeds[at]));
            (left * right) as u64 ^ ((left * right) >> 64) as u64
        };
        fold(0, 1).wrapping_add(fold(2, 3).rotate_left(23))
    }

    #[inline(never)]
    fn long_word(&self, bytes: &[u8]) -> u64 {
        let mut hasher = self.long.build_hasher();
        hasher.write(bytes);
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_byte_and_the_length_tell_short_keys_apart() {
        let hasher = BytesHasher::new(Mixer::new(Some(1)));
        let (mut keys, mut words) = (HashSet::from([ShortKey::new(&[0; 32]).0]), HashSet::new());
        for len in 0..=ShortKey::BYTES_MAX {
            // The last round of each length changes nothing, and so tries plain zeros.
            for changed in 0..=len {
                let bytes: Vec<_> = (0..len).map(|at| u8::from(at == changed)).collect();
                assert!(keys.insert(ShortKey::new(&bytes).0), "{bytes:?}");
                assert!(words.insert(hasher.word(&bytes)), "{bytes:?}");
            }
        }
    }
}

//! Hash functions for keys.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use crate::Key;
use crate::key::chunk;

/// A hash function for keys, such as a closure.
///
/// It must depend on the key's bytes alone, and must not use the table. The low 32 bits choose
/// the bucket and the top eight tell its keys apart; a poor hash makes a table slow, but never wrong.
pub trait KeyHasher<K>: Send + Sync + 'static {
    /// The hash of `key`.
    fn hash(&self, key: &K) -> u64;
}

impl<K, F: Fn(&K) -> u64 + Send + Sync + 'static> KeyHasher<K> for F {
    #[inline]
    fn hash(&self, key: &K) -> u64 {
        self(key)
    }
}

/// The default hash function: fast, and seeded at random for each table.
///
/// It takes two multiplications for a key of up to 24 bytes, about half of what a general hasher
/// takes. It is not meant to withstand an attacker who can time the table.
#[derive(Clone)]
pub struct RandomHasher {
    seeds: [u64; 2],
}

impl Default for RandomHasher {
    fn default() -> Self {
        let random = RandomState::new();
        Self { seeds: [0, 1].map(|index: u8| random.hash_one(index)) }
    }
}

impl fmt::Debug for RandomHasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RandomHasher").finish_non_exhaustive()
    }
}

impl<K: Key> KeyHasher<K> for RandomHasher {
    #[inline]
    fn hash(&self, key: &K) -> u64 {
        /// The first 64 bits of the golden ratio's fraction.
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let word = |index| u64::from_ne_bytes(chunk(key, index));
        let words = size_of::<K>().div_ceil(size_of::<u64>());
        // An unpaired last word enters both rounds: the first mixes it well, and the second keeps
        // it distinct from the word that it shared an operand with.
        let odd = if words % 2 == 1 { word(words - 1) } else { 0 };
        let [mut hash, seed] = self.seeds;
        for pair in 0..(words / 2).max(1) {
            hash = fold(hash ^ word(2 * pair), seed ^ odd ^ word(2 * pair + 1));
        }
        fold(hash ^ odd, MIXER)
    }
}

/// The two halves of the full product, combined.
#[inline]
fn fold(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use pagecache::{FileId, PageId, PageNo};

    use super::*;
    use crate::tuned::Place;

    /// How many pairs of keys agree in the hash bits `mask`, as a multiple of what chance gives.
    fn crowding<K: Key>(rng: &mut Rng, mask: u64, key: impl Fn(u32) -> K) -> f64 {
        const KEYS: u32 = 1 << 15;
        let hasher = RandomHasher { seeds: [rng.u64(..), rng.u64(..)] };
        // The table's place for a key, below its fingerprint.
        let cell = |hash: u64| (hash & 0xff << 56 | u64::from(Place::of(hash).0)) & mask;
        let mut cells: Vec<u64> = (0..KEYS).map(|number| cell(hasher.hash(&key(number)))).collect();
        cells.sort_unstable();
        let pairs: usize = cells.chunk_by(u64::eq).map(|cell| cell.len() * (cell.len() - 1)).sum();
        pairs as f64 * 2f64.powi(mask.count_ones() as i32) / f64::from(KEYS).powi(2)
    }

    #[test]
    fn the_default_hash_spreads_regular_keys() {
        const BUCKET: u64 = 0xfff << 20;
        let rng = &mut Rng::with_seed(0);
        let page = |file, page| PageId::new(FileId::new(file), PageNo::new(page));
        for mask in [BUCKET, BUCKET | 0xff << 56] {
            for shift in 0..=17 {
                let crowdings = [
                    crowding(rng, mask, |n| page(1, n << shift)),
                    crowding(rng, mask, |n| page(n >> shift, n % (1 << shift))),
                    crowding(rng, mask, |n| [1663, 5, 16_384, 0, n << shift]),
                    crowding(rng, mask, |n| [1663, 5, n >> shift, 0, n % (1 << shift)]),
                    crowding(rng, mask, |n| u128::from(n) << (5 * shift)),
                ];
                assert!(crowdings.iter().all(|&ratio| ratio < 1.3), "{shift}: {crowdings:?}");
            }
        }
    }
}

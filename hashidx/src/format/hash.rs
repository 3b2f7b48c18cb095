//! From a key to its hash, and from a hash to its bucket.

use std::hash::{BuildHasher, Hasher, RandomState};

use twox_hash::XxHash3_64;

/// A number that differs between calls and between processes.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0u8)
}

/// The bits of an XXH3 that count, so that a pointer can keep a hash in six bytes.
pub(super) const KEPT_BITS: u64 = 0xffff_0000_ffff_ffff;

/// XXH3. Short keys are hashed in line, where a call would cost as much as the hash.
#[inline(always)]
pub(super) fn hash(seed: u64, key: &[u8]) -> u64 {
    match key.len() {
        8 => XxHash3_64::oneshot_with_seed(seed, &key[..8]),
        4..=16 => XxHash3_64::oneshot_with_seed(seed, key),
        _ => hash_any(seed, key),
    }
}

#[inline(never)]
fn hash_any(seed: u64, key: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, key)
}

/// Orders the values in a tree. A leaf's values share the top bits, so the low 16 pick a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ValueHash(pub u64);

/// Computes the [`ValueHash`] of a value that comes in pieces.
pub(crate) struct ValueHasher(XxHash3_64);

impl ValueHasher {
    pub fn new(seed: u64) -> Self {
        Self(XxHash3_64::with_seed(seed))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    pub fn finish(&self) -> ValueHash {
        ValueHash(self.0.finish() & KEPT_BITS)
    }
}

/// The low bits pick a bucket, and the top 16 a slot in the bucket's pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyHash(pub u64);

impl KeyHash {
    /// The bucket of this hash in an index of `buckets` buckets.
    #[inline]
    pub fn bucket(self, buckets: u32) -> Bucket {
        let mask = (2 << (buckets | 1).ilog2()) - 1;
        let wide = self.0 & mask;
        // Which half a hash falls in is a coin toss, so a branch here would often be mispredicted.
        let number = std::hint::select_unpredictable(wide < buckets.into(), wide, wide & mask >> 1);
        Bucket(number as u32)
    }

    /// The hash's place in scan order. Every bucket covers one interval of places, and a split
    /// halves an interval, so a place means the same however the index grows or shrinks.
    pub fn place(self) -> u64 {
        self.0.reverse_bits()
    }

    pub fn at_place(place: u64) -> Self {
        Self(place.reverse_bits())
    }
}

/// A bucket's number, which is also the low bits of every hash in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bucket(pub u32);

impl Bucket {
    /// A hash that lies in this bucket for as long as the bucket exists.
    pub fn first_hash(self) -> KeyHash {
        KeyHash(self.0.into())
    }

    /// The hashes that this bucket gets when it is split off. Bucket 0 never is.
    pub fn first_range(self) -> HashRange {
        HashRange { bucket: self, bits: self.0.ilog2() as u8 + 1 }
    }
}

/// The hashes whose lowest `bits` bits equal the bucket's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HashRange {
    pub bucket: Bucket,
    pub bits: u8,
}

impl HashRange {
    pub const ALL: Self = Self { bucket: Bucket(0), bits: 0 };
    pub const BITS_MAX: u8 = 32;

    /// What `bucket` covers in an index of `buckets` buckets.
    pub fn of(bucket: Bucket, buckets: u32) -> Self {
        assert!(bucket.0 < buckets, "no such bucket");
        let bits = buckets.ilog2() as u8;
        let has_split = u64::from(bucket.0 | 1 << bits) < buckets.into();
        Self { bucket, bits: bits + u8::from(has_split) }
    }

    pub fn covers(self, hash: KeyHash) -> bool {
        hash.0 & ((1 << self.bits) - 1) == self.bucket.0.into()
    }

    /// The range that was split to make this one.
    pub fn parent(self) -> Self {
        assert!(self.bits > 0, "the range of all hashes has no parent");
        let bits = self.bits - 1;
        Self { bucket: Bucket(self.bucket.0 & !(1 << bits)), bits }
    }

    /// The half that stays in the bucket when this range is split.
    pub fn lower_half(self) -> Self {
        Self { bits: self.bits + 1, ..self }
    }

    /// The first place in scan order after this range, unless it is the last.
    pub fn next_place(self) -> Option<u64> {
        (self.bucket.first_hash().place() | u64::MAX >> self.bits).checked_add(1)
    }
}

/// A key as pages store it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum StoredKey<'k> {
    Exact(&'k [u8]),
    /// In a hash-only index, the hash of the caller's key stands in for the key.
    Hashed([u8; 8]),
}

impl StoredKey<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Exact(key) => key,
            Self::Hashed(hash) => hash,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_of_an_index_tile_the_scan_order() {
        for buckets in 1..70 {
            let (mut place, mut visited) = (Some(0), 0);
            while let Some(at) = place {
                let hash = KeyHash::at_place(at);
                let range = HashRange::of(hash.bucket(buckets), buckets);
                assert!(range.covers(hash));
                assert_eq!(range.bucket.first_hash(), hash);
                (place, visited) = (range.next_place(), visited + 1);
            }
            assert_eq!(visited, buckets);
        }
    }
}

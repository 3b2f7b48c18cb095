//! One access for each word.

use std::sync::atomic::Ordering::Relaxed;

use crate::sync::atomic::{AtomicU32, AtomicU64};

#[inline]
pub(crate) fn word_equals(word: &AtomicU32, value: u32) -> bool {
    word.load(Relaxed) == value
}

#[inline]
pub(crate) fn long_equals(word: &AtomicU64, value: u64) -> bool {
    word.load(Relaxed) == value
}

#[inline]
pub(crate) fn quad_equals(words: &[AtomicU32; 4], bytes: [u8; 16]) -> bool {
    let wanted: [u32; 4] = zerocopy::transmute!(bytes);
    words.iter().zip(wanted).all(|(word, wanted)| word.load(Relaxed) == wanted)
}

#[inline]
pub(crate) fn store_quad(words: &[AtomicU32; 4], bytes: [u8; 16]) {
    let values: [u32; 4] = zerocopy::transmute!(bytes);
    words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
}

/// The caller is the only writer of `words`.
#[inline]
pub(crate) fn store_byte(words: &[AtomicU32; 4], index: usize, byte: u8) {
    let mut bytes = words[index / 4].load(Relaxed).to_le_bytes();
    bytes[index % 4] = byte;
    words[index / 4].store(u32::from_le_bytes(bytes), Relaxed);
}

/// Sixteen bytes.
#[derive(Clone, Copy)]
pub(crate) struct Bytes([u64; 2]);

impl Bytes {
    /// The last three of `words`. The first four bytes of the result mean nothing.
    #[inline]
    pub fn load_tail(words: &[AtomicU32; 4]) -> Self {
        let word = |index: usize| u64::from(words[index].load(Relaxed));
        Self([word(1) << 32, word(2) | word(3) << 32])
    }

    #[inline]
    pub fn repeat(byte: u8) -> Self {
        Self([u64::from_ne_bytes([byte; 8]); 2])
    }

    /// The top byte of `hash`, or one if that is zero, repeated.
    #[inline]
    pub fn fingerprint(hash: u64) -> Self {
        Self::repeat(hash.to_be_bytes()[0].max(1))
    }

    /// A bit for each byte, lowest first, set where the two are equal.
    #[inline]
    pub fn equal(self, other: Self) -> u32 {
        const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
        /// Multiplying by this gathers the top bit of each byte in the top byte.
        const GATHER: u64 = 0x0002_0408_1020_4081;
        let half = |index: usize| {
            let difference = self.0[index] ^ other.0[index];
            let zeros = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            (zeros.wrapping_mul(GATHER) >> 56) as u32
        };
        half(0) | half(1) << 8
    }
}

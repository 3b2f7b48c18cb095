//! One instruction for several words, or for a load and a comparison. Rust has no such atomic
//! access, so these are assembly: the processor never tears an aligned word within a wider access,
//! and orders it like any other.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::{
    __m128i, _mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_max_epu8, _mm_movemask_epi8, _mm_set1_epi8,
    _mm_shuffle_epi32, _mm_shufflehi_epi16, _mm_unpacklo_epi8,
};
use std::sync::atomic::{AtomicU32, AtomicU64};

#[inline]
pub(crate) fn word_equals(word: &AtomicU32, value: u32) -> bool {
    // SAFETY: reads `word`, as a load could.
    unsafe {
        asm!(
            "cmp [{word}], {value:e}",
            "jne {differs}",
            word = in(reg) word,
            value = in(reg) value,
            differs = label { return false },
            options(nostack, readonly),
        );
    }
    true
}

#[inline]
pub(crate) fn long_equals(word: &AtomicU64, value: u64) -> bool {
    // SAFETY: reads `word`, as a load could.
    unsafe {
        asm!(
            "cmp [{word}], {value}",
            "jne {differs}",
            word = in(reg) word,
            value = in(reg) value,
            differs = label { return false },
            options(nostack, readonly),
        );
    }
    true
}

#[inline]
pub(crate) fn quad_equals(words: &[AtomicU32; 4], bytes: [u8; 16]) -> bool {
    let [first, second]: [u64; 2] = zerocopy::transmute!(bytes);
    // SAFETY: reads the sixteen bytes of `words`, as relaxed loads could.
    unsafe {
        asm!(
            "cmp [{words}], {first}",
            "jne {differs}",
            "cmp [{words} + 8], {second}",
            "jne {differs}",
            words = in(reg) words,
            first = in(reg) first,
            second = in(reg) second,
            differs = label { return false },
            options(nostack, readonly),
        );
    }
    true
}

#[inline]
pub(crate) fn store_quad(words: &[AtomicU32; 4], bytes: [u8; 16]) {
    let [first, second]: [u64; 2] = zerocopy::transmute!(bytes);
    // SAFETY: writes the sixteen bytes of `words`, as relaxed stores could.
    unsafe {
        asm!(
            "mov [{words}], {first}",
            "mov [{words} + 8], {second}",
            words = in(reg) words,
            first = in(reg) first,
            second = in(reg) second,
            options(nostack, preserves_flags),
        );
    }
}

#[inline]
pub(crate) fn store_byte(words: &[AtomicU32; 4], index: usize, byte: u8) {
    assert!(index < size_of_val(words));
    // SAFETY: changes one of `words`, as a relaxed load and store by its only writer could.
    unsafe {
        asm!(
            "mov [{words} + {index}], {byte}",
            words = in(reg) words,
            index = in(reg) index,
            byte = in(reg_byte) byte,
            options(nostack, preserves_flags),
        );
    }
}

/// Sixteen bytes.
#[derive(Clone, Copy)]
pub(crate) struct Bytes(__m128i);

impl Bytes {
    /// The last three of `words`. The first four bytes of the result mean nothing.
    #[inline]
    pub fn load_tail(words: &[AtomicU32; 4]) -> Self {
        let bytes;
        // SAFETY: reads the sixteen bytes of `words`, as relaxed loads could.
        unsafe {
            asm!(
                "movdqu {bytes}, [{words}]",
                bytes = out(xmm_reg) bytes,
                words = in(reg) words,
                options(nostack, preserves_flags, readonly),
            );
        }
        Self(bytes)
    }

    #[inline]
    pub fn repeat(byte: u8) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe { _mm_set1_epi8(byte.cast_signed()) })
    }

    /// The top byte of `hash`, or one if that is zero, repeated.
    #[inline]
    pub fn fingerprint(hash: u64) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe {
            let bytes = _mm_cvtsi64_si128(hash.cast_signed());
            let top = _mm_shufflehi_epi16::<0xff>(_mm_unpacklo_epi8(bytes, bytes));
            _mm_max_epu8(_mm_shuffle_epi32::<0xff>(top), _mm_set1_epi8(1))
        })
    }

    /// A bit for each byte, lowest first, set where the two are equal.
    #[inline]
    pub fn equal(self, other: Self) -> u32 {
        // SAFETY: every x86-64 processor has SSE2.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, other.0)) }.cast_unsigned()
    }
}

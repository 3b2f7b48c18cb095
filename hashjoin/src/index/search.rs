//! Choosing the processor's best way to compare the hashes of a line.
#![allow(unsafe_code)]

use super::line::Line;

/// Work that looks into many lines.
pub trait LineSearch {
    /// Does the work, with `cell` to find a hash's cell in a line. Must be inlined, so that it is
    /// compiled for the same processor as `cell`.
    fn run(self, cell: impl Fn(&Line, u64) -> u64);
}

/// Runs `search` with the best comparison that this processor has.
pub fn search_lines(search: impl LineSearch) {
    #[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { search_with_avx2(search) };
    }
    search.run(Line::cell);
}

#[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
#[target_feature(enable = "avx2")]
fn search_with_avx2(search: impl LineSearch) {
    use std::arch::x86_64::{
        __m256i, _mm256_castsi256_pd, _mm256_cmpeq_epi64, _mm256_movemask_pd, _mm256_set1_epi64x,
    };

    search.run(|line, hash| {
        let hashes: __m256i = zerocopy::transmute!(line.hashes);
        let equal = _mm256_cmpeq_epi64(hashes, _mm256_set1_epi64x(hash as i64));
        let found = _mm256_movemask_pd(_mm256_castsi256_pd(equal));
        let cell = line.cells[(found | 8).trailing_zeros() as usize & 3];
        std::hint::select_unpredictable(found != 0, cell, 0)
    });
}

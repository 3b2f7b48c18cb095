//! Choosing the processor's best way to compare the hashes of a group of lines.
#![allow(unsafe_code)]

use super::line::{GROUP, Line};

/// Work that looks into many lines.
pub trait LineSearch {
    /// Does the work. `search` gives each hash's cell in its line, and a bit for each hash that a
    /// full line lacks. Must be inlined, so that it is compiled for the same processor as `search`.
    fn run(self, search: impl Fn([&Line; GROUP], &[u64; GROUP]) -> ([u64; GROUP], u32));
}

/// Runs `work` with the best comparison that this processor has.
pub fn search_lines(work: impl LineSearch) {
    #[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { search_with_avx2(work) };
    }
    work.run(|lines, hashes| {
        let cells = std::array::from_fn(|lane| lines[lane].cell(hashes[lane]));
        let bit = |lane: usize| u32::from((cells[lane] == 0) & lines[lane].is_full()) << lane;
        (cells, (0..GROUP).map(bit).sum())
    });
}

#[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
#[target_feature(enable = "avx2")]
fn search_with_avx2(work: impl LineSearch) {
    use std::arch::x86_64::{
        __m256i, _mm256_and_si256 as and, _mm256_andnot_si256 as and_not, _mm256_castsi256_pd,
        _mm256_cmpeq_epi64 as equal, _mm256_movemask_pd, _mm256_or_si256 as or,
        _mm256_permute2x128_si256 as halves, _mm256_set1_epi64x as splat,
        _mm256_unpackhi_epi64 as odds, _mm256_unpacklo_epi64 as evens,
    };

    use zerocopy::transmute;

    work.run(|lines, hashes| {
        let held = |lane: usize| -> __m256i { transmute!(lines[lane].hashes) };
        // At most one cell of a line survives, and or-ing across the line brings it to its lane.
        let kept = |lane: usize| {
            and(equal(held(lane), splat(hashes[lane] as i64)), transmute!(lines[lane].cells))
        };
        let pair = |a, b| or(evens(a, b), odds(a, b));
        let (front, back) = (pair(kept(0), kept(1)), pair(kept(2), kept(3)));
        let cells = or(halves::<0x20>(front, back), halves::<0x31>(front, back));
        let last_hashes = halves::<0x31>(odds(held(0), held(1)), odds(held(2), held(3)));
        let overflowed = and_not(equal(last_hashes, splat(0)), equal(cells, splat(0)));
        (transmute!(cells), _mm256_movemask_pd(_mm256_castsi256_pd(overflowed)) as u32)
    });
}

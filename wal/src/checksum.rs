//! CRC-32C, with a short cut for short records.
#![allow(unsafe_code)]

use crc_fast::{CrcAlgorithm, Digest};

/// From about here on `crc_fast` is the faster.
#[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
const SHORT_BYTES_MAX: usize = 1536;

#[inline]
pub(crate) fn crc(bytes: &[u8]) -> u32 {
    #[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
    if bytes.len() <= SHORT_BYTES_MAX && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has the instructions.
        return unsafe { short_crc(bytes) };
    }
    any_crc(bytes)
}

#[inline(never)]
fn any_crc(bytes: &[u8]) -> u32 {
    set_up();
    crc_fast::crc32_iscsi(bytes)
}

/// The first checksum chooses an implementation, under a lock that a child must not inherit.
fn set_up() {
    static CHOSEN: std::sync::Once = std::sync::Once::new();
    pagecache::Process::once(&CHOSEN, || _ = crc_fast::crc32_iscsi(&[]));
}

/// The same checksum, for bytes that arrive in pieces.
pub(crate) fn digest() -> Digest {
    set_up();
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

/// At these lengths `crc_fast` spends most of its time on choosing an implementation, and on
/// stepping byte by byte to an aligned address.
#[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
#[target_feature(enable = "sse4.2")]
fn short_crc(bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u32, _mm_crc32_u64};

    let (words, rest) = bytes.as_chunks();
    let (half_word, rest) = rest.as_chunks();
    let crc =
        words.iter().fold(u32::MAX.into(), |crc, w| _mm_crc32_u64(crc, u64::from_le_bytes(*w)));
    let crc =
        half_word.first().map_or(crc as u32, |w| _mm_crc32_u32(crc as u32, u32::from_le_bytes(*w)));
    !rest.iter().fold(crc, |crc, &byte| _mm_crc32_u8(crc, byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_alignment_gives_the_standard_checksum() {
        assert_eq!(crc(b"123456789"), 0xe306_9283);
        let mut bytes = [0; 1600];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for (start, end) in (0..8).flat_map(|start| (start..1600).map(move |end| (start, end))) {
            assert_eq!(crc(&bytes[start..end]), any_crc(&bytes[start..end]), "{start}..{end}");
        }
    }
}

//! Accesses to atomic words in fewer instructions than the compiler gives them.
//!
//! A lookup in a large table waits for memory, so its speed is set by how many lookups fit in the
//! core's window at once: by its count of instructions. Each function here acts as relaxed accesses
//! to its words, one by one and in no particular order.

#[cfg(not(all(target_arch = "x86_64", not(any(dbparts_portable, all(test, dbparts_loom))))))]
#[path = "portable.rs"]
mod target;
#[cfg(all(target_arch = "x86_64", not(any(dbparts_portable, all(test, dbparts_loom)))))]
#[path = "x86_64.rs"]
mod target;

pub(crate) use self::target::{
    Bytes, long_equals, quad_equals, store_byte, store_quad, word_equals,
};

#[cfg(all(test, not(dbparts_loom)))]
mod tests {
    use std::sync::atomic::AtomicU32;

    use super::*;

    #[test]
    fn exactly_the_equal_bytes_are_found() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..10_000 {
            let hash = rng.u64(..);
            let byte = hash.to_be_bytes()[0].max(1);
            let near = [0, byte, byte, byte ^ 1, byte ^ 0x7f, byte ^ 0x80];
            let bytes = [(); 16].map(|()| near[rng.usize(..near.len())]);
            let words = [0, 1, 2, 3].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
            let loaded = Bytes::load_tail(&words.map(AtomicU32::new));
            for (wanted, byte) in [(Bytes::fingerprint(hash), byte), (Bytes::repeat(0), 0)] {
                let expected: u32 = (4..16).map(|at| u32::from(bytes[at] == byte) << at).sum();
                assert_eq!(loaded.equal(wanted) & !0xf, expected);
            }
        }
    }
}

//! A hint for the processor's cache.
#![allow(unsafe_code)]

/// Asks the processor to start loading the cache line at `at`, which may be any address.
///
/// Does nothing on targets other than x86-64.
#[inline]
pub fn prefetch<T>(at: *const T) {
    #[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(at.cast());
    }
    let _ = at;
}

//! A hint for the processor's cache.
#![allow(unsafe_code)]

/// Asks the processor to start loading the cache line at `at`, which may be any address.
///
/// Does nothing on targets other than x86-64 and aarch64.
#[inline]
pub fn prefetch<T>(at: *const T) {
    #[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(at.cast());
    }
    #[cfg(all(target_arch = "aarch64", not(dbparts_portable)))]
    // SAFETY: it never faults and changes nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) at.addr(), options(nomem, nostack, preserves_flags));
    }
    let _ = at;
}

/// Like [`prefetch`] for a line that is about to be written. If another core has it, it then moves
/// once and not twice.
#[inline]
pub fn prefetch_to_write<T>(at: *const T) {
    // The intrinsic gives this instruction only to programs that are built for newer processors.
    #[cfg(all(target_arch = "x86_64", not(dbparts_portable)))]
    // SAFETY: it never faults and changes nothing. Processors without it take it for a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) at.addr(), options(nomem, nostack, preserves_flags));
    }
    #[cfg(all(target_arch = "aarch64", not(dbparts_portable)))]
    // SAFETY: it never faults and changes nothing.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) at.addr(), options(nomem, nostack, preserves_flags));
    }
    let _ = at;
}

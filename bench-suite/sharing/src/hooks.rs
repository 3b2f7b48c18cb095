//! The functions that take the place of atomic instructions, under the names that the compiler
//! calls. Each does the operation, and records it if it writes.
//!
//! SeqCst throughout: it is at least as strong as any ordering that a caller passes.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{self, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::trace::record;

macro_rules! hooks {
    ($bits:literal, $atomic:ty, $word:ty) => {
        const _: () = {
            // SAFETY: only ThreadSanitizer's own library has these names, and it is not linked.
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_load"))]
            extern "C" fn load(at: &$atomic, _: c_int) -> $word {
                at.load(SeqCst)
            }

            // SAFETY: as above.
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_store"))]
            extern "C" fn store(at: &$atomic, new: $word, _: c_int) {
                record(at.as_ptr().addr());
                at.store(new, SeqCst);
            }

            /// A failed one counts too, as it takes the line all the same.
            // SAFETY: as above.
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_compare_exchange_val"))]
            extern "C" fn swap_if(at: &$atomic, old: $word, new: $word, _: c_int, _: c_int) -> $word {
                record(at.as_ptr().addr());
                at.compare_exchange(old, new, SeqCst, SeqCst).unwrap_or_else(|found| found)
            }
        };
        hooks!(
            $bits, $atomic, $word,
            exchange: swap,
            fetch_add: fetch_add,
            fetch_sub: fetch_sub,
            fetch_and: fetch_and,
            fetch_or: fetch_or,
            fetch_xor: fetch_xor
        );
    };
    ($bits:literal, $atomic:ty, $word:ty, $($name:ident: $method:ident),*) => {$(
        const _: () = {
            // SAFETY: as above.
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_", stringify!($name)))]
            extern "C" fn change(at: &$atomic, operand: $word, _: c_int) -> $word {
                record(at.as_ptr().addr());
                at.$method(operand, SeqCst)
            }
        };
    )*};
}

hooks!(8, AtomicU8, u8);
hooks!(16, AtomicU16, u16);
hooks!(32, AtomicU32, u32);
hooks!(64, AtomicU64, u64);

// SAFETY: as above.
#[unsafe(export_name = "__tsan_atomic_thread_fence")]
extern "C" fn thread_fence(_: c_int) {
    atomic::fence(SeqCst);
}

// SAFETY: as above.
#[unsafe(export_name = "__tsan_atomic_signal_fence")]
extern "C" fn signal_fence(_: c_int) {
    atomic::compiler_fence(SeqCst);
}

//! Traces a thread's atomic writes.
//!
//! `xtask/instrumenting-rustc` has the compiler turn each atomic instruction of our crates into a
//! call, with the pass that it has for ThreadSanitizer. This crate is what those calls reach, so it
//! alone is built without that pass. The pass sees the finished code, so it also finds the atomics
//! inside an `Arc` or a mutex, and the libraries need no hooks. It does not see the functions that
//! other crates have compiled already, such as the one in which a mutex waits.

mod hooks;
mod trace;

pub use trace::{Line, blame, trace};

//! The pool, through its public API.

mod damage;
mod eviction;
mod faults;
mod files;
mod latches;
mod model;
mod races;
mod resize;
#[cfg(debug_assertions)]
mod self_waits;
mod stress;
mod support;
mod unwinding;
mod write_back;

//! The pool, through its public API.

mod damage;
mod eviction;
mod faults;
mod files;
mod latches;
mod model;
mod races;
mod resize;
mod stress;
mod support;
mod write_back;

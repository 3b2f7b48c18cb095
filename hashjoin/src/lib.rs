#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - Every key becomes one 64-bit *word*: the key itself where it fits, or else its hash, in which
//!   case each candidate's key is compared in full. The index maps words to 64-bit values.
//! - Inputs are cut into *pieces* of bounded size, and no call but those documented as blocking
//!   works on more than a few of them.
//! - Nobody waits for another thread after emitting rows: the last prober to close inherits
//!   whatever output remains.
//! - A thread that fails, or is dropped while it holds rows, fails the join. Rows are never
//!   lost silently.
//! - Spill files have no name, or lose it at once, so no rows are left after any kind of exit.

#[cfg(feature = "arrow")]
pub mod arrow;
mod error;
mod extent;
mod format;
mod hash;
mod index;
mod join;
mod kind;
mod limits;
mod meter;
mod options;
pub mod plain;
mod plan;
#[cfg(feature = "reference")]
pub mod reference;
mod role;
mod spill;
mod spill_dir;
mod stats;

pub use error::{Error, Result};
pub use format::Format;
pub use join::{Builder, Join, KeyFilter, Linker, Prober, Remainder, Step, Table};
pub use kind::{JoinKind, Side};
pub use options::JoinOptions;
pub use stats::{Footprint, Layout, Stats};

#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - A key maps to at most one frame, and a frame holds at most one key.
//! - A key lives in exactly one bucket or that bucket's overflow chain. Nothing probes further.
//! - A bucket and its chain change only under the bucket's lock, inside an edit that raises its
//!   version. A lookup that overlaps an edit is repeated, in the end under the lock.
//! - Lock order: the resize lock, one queue, its buckets, the overflow allocator. No call returns a
//!   guard, and only a resize runs the user's hasher under a lock.
//! - Memory is reserved once and never moves, so a stale reader is never out of bounds.

mod any_table;
mod error;
mod handle;
mod hash;
mod key;
mod line;
mod options;
mod pool;
#[cfg(feature = "reference")]
pub mod reference;
mod sync;
mod table;
mod tuned;
mod wide;

pub use error::{InsertError, SizeError};
pub use handle::BufTable;
pub use hash::{KeyHasher, RandomHasher};
pub use key::Key;
pub use options::TableOptions;
pub use pagecache::FrameId;
pub use pool::page_table;

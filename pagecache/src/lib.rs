#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - A page is in at most one frame, and its bytes are touched only under that frame's latch.
//! - A page is written only after the log is flushed to its position, and leaves the pool only
//!   after its last change is written, unless its file is cut or dropped.
//! - After a failed sync, a write that fails other than for space, or a panic in mid-change, no
//!   further write starts.
//! - No I/O happens under a lock of the page table, and a miss never waits for another page's latch.
//! - The pool never waits for a latch while it holds one, so the latch order is its caller's alone.
//! - Disks may tear, reorder or lose any write that has not been synced.

mod counter;
mod error;
mod frame;
pub mod fs;
mod ids;
pub mod memory;
mod page;
mod pool;
mod process;
mod seams;
// For the other dbparts crates.
#[doc(hidden)]
pub mod sync;
mod table;
mod verify;
mod worker;

pub use error::{Error, Result};
pub use ids::{FileId, FrameId, Lsn, PageId, PageNo};
pub use page::{BODY_BYTES, Body, PAGE_BYTES, PageVersion};
pub use pool::{Located, PageCopy, Pool, PoolOptions, ReadGuard, Scan, Stats, WriteGuard};
pub use seams::{LogFlush, PageTable, PageVersions, TableSize};
pub use verify::{verify_page, verify_page_lsn};
// For the other dbparts crates.
#[doc(hidden)]
pub use {counter::Counter, process::Process, worker::Worker};

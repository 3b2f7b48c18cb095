#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - Two groups never hold one tag in conflicting modes. A handle without workers is a group of one.
//! - A waiter is granted as soon as it conflicts with no holder and with no waiter ahead of it.
//! - Between requests the waits-for graph has no cycle, so a new one passes through the requester.
//! - A deadlock's victim has the lowest rank on its cycle: by priority, then age, then locks.
//! - While a strong lock on a hot tag is held or awaited, no fast path has a lock on that tag.
//! - Latch order: the quota, the list of handles, the detector, fast paths, partitions, a handle's
//!   standing. Only the detector's holder takes more than one fast path or partition. Wakers run
//!   under no latch.
//! - The crate starts no thread, sets no timer and has no `unsafe` code.

#![forbid(unsafe_code)]

mod cancel;
mod conflicts;
mod deadlock;
mod design;
mod error;
mod fast_path;
mod handle;
mod held;
mod ids;
mod local;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod manager;
mod mode;
mod options;
mod priority;
mod quota;
#[cfg(feature = "reference")]
pub mod reference;
mod release;
mod shared;
mod signal;
mod slots;
mod snapshot;
mod stack;
mod standing;
mod stats;
mod sync;
mod table;
mod tag;

pub use cancel::CancelToken;
pub use error::{LockError, ModeError, ReleaseError, Wait};
pub use handle::{Handle, LockFuture, Request, Transaction};
pub use ids::{GroupId, HandleId};
pub use manager::LockManager;
pub use mode::{Intent, LockMode, MODES_MAX, Mode};
pub use options::LockOptions;
pub use pagecache::{FileId, PageId, PageNo};
pub use priority::{Age, Priority};
pub use snapshot::{LockInfo, Snapshot};
pub use stats::Stats;
pub use tag::{LockTag, Tag, Target};

static_assertions::assert_impl_all!(LockManager: Send, Sync, Clone);
static_assertions::assert_impl_all!(CancelToken: Send, Sync, Clone);
static_assertions::assert_impl_all!(Handle: Send, Sync);
static_assertions::assert_impl_all!(Transaction<'static>: Send, Sync);
static_assertions::assert_impl_all!(LockFuture<'static>: Send, Unpin);
static_assertions::assert_impl_all!(LockError: std::error::Error, Send, Sync);

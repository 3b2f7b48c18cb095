#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - A bucket is a chain of pages. The latch on its first page, the primary, guards all of it.
//! - Every log record leaves a sound index, so recovery has nothing to finish.
//! - An insert that neither splits nor overflows writes one page, and never needs the metapage.
//! - Latch order: the caller's own pages; then index by index, primary pages by ascending page
//!   number, and the other pages of those buckets; then metapage and directory. Nobody who holds
//!   a value page waits for a latch.
//! - Each call answers from one state, which has no step of a long change that is not its own.
//! - An answer, a refusal included, waits until the pages behind it are as durable as its handle.
//! - Any bytes in a page give an answer or an error, never a panic or an endless walk.

mod bucket;
mod bulk;
mod check;
mod error;
mod file;
mod format;
mod handle;
mod pairs;
mod read;
mod redo;
#[cfg(feature = "reference")]
pub mod reference;
mod salvage;
mod space;
mod stats;
mod tree;
mod txn;
mod typed;
mod upkeep;
mod v1;
mod values;
mod write;

pub use bulk::{BulkLoad, OnExisting};
pub use check::{CheckReport, Problem};
pub use error::{Error, Result};
pub use format::{ENTRY_BYTES_MAX, KEY_BYTES_MAX, Keys, TypeNames, VALUE_BYTES_MAX};
pub use handle::options::{
    DEFAULT_CACHE_BYTES, DEFAULT_NAME, IndexOptions, index_names, pool_options, store_options,
};
pub use handle::{HashIndex, Snapshot, Transaction, TransactionIndex, commit_together};
pub use read::{Scan, ValueReader, Values};
pub use salvage::{Salvage, SalvagedIndex, salvage, salvage_on};
pub use stats::Stats;
pub use typed::{Canonical, Codec, CodecError};
#[cfg(feature = "serde")]
pub use typed::{Serde, SerdeKey};
pub use typed::{TypedBulkLoad, TypedIndex, TypedSnapshot, TypedTransaction};
pub use wal::{self, Durability};
pub use write::{Batch, Commit, LAG_BYTES_MAX};

static_assertions::assert_impl_all!(HashIndex: Send, Sync, Clone);
static_assertions::assert_impl_all!(Scan: Send);
static_assertions::assert_impl_all!(ValueReader: Send);
static_assertions::assert_impl_all!(BulkLoad: Send);
static_assertions::assert_impl_all!(Error: Send, Sync);
static_assertions::assert_impl_all!(Snapshot: Send, Sync, Clone);
static_assertions::assert_impl_all!(Transaction<'static>: Send);
static_assertions::assert_impl_all!(TypedIndex<u64, String>: Send, Sync, Clone);
static_assertions::assert_impl_all!(TypedSnapshot<u64, String>: Send, Sync, Clone);

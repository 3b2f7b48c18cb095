#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - After any crash a log holds a prefix of its appends, in whole groups, that includes every
//!   append reported as synced.
//! - A record's position depends only on the log's first position and the lengths before it.
//! - No mark on disk calls a byte synced before that byte's sync has returned.
//! - Disk space is secured before a record gets its position, so a full disk refuses it cleanly.
//! - After a failed write or sync nothing more is written until the log is reopened.
//! - Progress never depends on a background thread: whoever waits does the I/O.

mod checksum;
mod dirs;
mod log;
#[cfg(feature = "reference")]
pub mod reference;
mod store;
mod sync;
mod twin_file;

pub use log::{
    DroppedTail, Durability, FRAMING_BYTES, Follower, Log, LogError, LogId, LogOptions, LogSalvage,
    RECORD_BYTES_MAX, Reader, Record, WaitFuture,
};
pub use pagecache::{self, Lsn};
pub use store::{
    BadOp, Change, Claim, DamagedStore, FileKind, Held, Located, LogStream, Logging, LongChange,
    Progress, RawFile, RecordEntry, RecordInfo, Records, Redo, Snapshot, Standby, Store,
    StoreError, StoreFile, StoreOptions, StorePool, StoreSalvage, StoreStats, StreamFault, Tally,
};

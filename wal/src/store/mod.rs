//! A log joined to a pool: atomic changes of pages, checkpoints, recovery, backup and standbys.
//!
//! Imports run one way: `format`, `snapshot`, `files`, `checkpoint`, `commit`, `long`, `recovery`,
//! `replication`, `handles`. Each folder uses only those before it.
//!
//! Invariants:
//! - A commit changes its pages and appends its one record while it holds their latches, inside
//!   the gate. Nobody waits for a latch inside the gate.
//! - The redo point moves only behind the closed gate, and a marker record ends at it.
//! - The first record after a marker to use a page brings its image or blanks it.
//! - No page reaches the disk before its record does, and no log is trimmed before the control file
//!   names a later checkpoint.
//! - A record's space in the log is claimed before any page changes, so a full disk refuses a commit
//!   whole.
//! - A page that comes from the disk is the one that was last written there, or an error.
//! - After a failed write or sync, or a panic in mid-change, no page is written again.
//! - A page that an open snapshot sees is kept before it changes or is cut off.
//! - Only a long change writes to its files, and nobody else sees its steps before it commits.
//! - Lock order: a pass, the checkpointer's turn, the files of a long change, latches, the naming of files or a file's `resizing`, the
//!   gate, the catalog. The control file is never locked together with the gate.

mod checkpoint;
mod commit;
mod error;
mod files;
mod format;
mod handles;
mod listing;
mod long;
mod parts;
mod recovery;
mod redo;
mod replication;
mod settings;
mod snapshot;
mod stats;
mod storage;

pub use commit::Held;
pub use error::{StoreError, StreamFault};
pub use format::{Logging, Tally};
pub use handles::{
    Change, Claim, Located, LongChange, Snapshot, Standby, Store, StoreFile, StoreOptions,
    StorePool,
};
pub use listing::{RecordEntry, RecordInfo, Records};
pub use recovery::{DamagedStore, RawFile, StoreSalvage};
pub use redo::{BadOp, FileKind, Redo};
pub use replication::LogStream;
pub use stats::{Progress, StoreStats};

static_assertions::assert_impl_all!(Store: Send, Sync, Clone);
static_assertions::assert_impl_all!(StoreFile: Send, Sync, Clone);
static_assertions::assert_impl_all!(Standby: Send, Sync, Clone);
static_assertions::assert_impl_all!(StoreError: Send, Sync);
static_assertions::assert_impl_all!(LogStream: Send);
static_assertions::assert_impl_all!(Snapshot: Send, Sync, Clone);
static_assertions::assert_impl_all!(LongChange: Send, Sync);

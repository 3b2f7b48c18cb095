//! A log joined to a pool: atomic changes of pages, checkpoints, recovery, backup and standbys.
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

mod backup;
mod catalog;
mod change;
mod checkpoint;
mod commit;
mod control;
mod control_file;
mod creation;
mod damaged;
mod dir;
mod doubts;
mod durable;
mod encoder;
mod error;
mod file;
mod files;
mod frame;
mod gate;
mod handle;
mod history;
mod image;
mod latches;
mod lease;
mod ledger;
mod listing;
mod open;
mod options;
mod owner;
mod pool;
mod quick;
mod quota;
mod record;
mod recovery;
mod redo;
mod replay;
mod reshape;
mod salvage;
mod schedule;
mod scratch;
mod shared;
mod ship;
mod space;
mod standby;
mod stats;
mod upgrade;
mod wire;

pub use change::{Change, Held};
pub use damaged::{DamagedStore, RawFile};
pub use error::StoreError;
pub use file::{Logging, StoreFile, Tally};
pub use frame::StreamFault;
pub use handle::Store;
pub use listing::{RecordEntry, RecordInfo, Records};
pub use options::StoreOptions;
pub use pool::{Located, StorePool};
pub use quick::{QuickChange, QuickPage};
pub use recovery::Progress;
pub use redo::{BadOp, FileKind, Redo};
pub use salvage::StoreSalvage;
pub use ship::LogStream;
pub use standby::Standby;
pub use stats::StoreStats;

static_assertions::assert_impl_all!(Store: Send, Sync, Clone);
static_assertions::assert_impl_all!(StoreFile: Send, Sync, Clone);
static_assertions::assert_impl_all!(Standby: Send, Sync, Clone);
static_assertions::assert_impl_all!(StoreError: Send, Sync);
static_assertions::assert_impl_all!(LogStream: Send);

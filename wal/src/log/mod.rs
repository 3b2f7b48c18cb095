//! A segmented log of opaque records. `docs/log.md` explains the protocol.
//!
//! `ring`, `storage`, `space`, `watermark` and `quota` each own their state, and `shared` holds one
//! of each. `append`, `flush`, `mirror`, `maintain` and `background` are the protocols that span
//! them.

mod adopt;
mod append;
mod background;
mod control;
mod dir;
mod error;
mod find_end;
mod flush;
mod format;
mod future;
mod handle;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod maintain;
mod mirror;
mod mirror_file;
mod open;
mod options;
mod quota;
mod reader;
mod rescue;
mod ring;
mod scan;
mod segments;
mod shared;
mod space;
mod status;
mod storage;
mod syncs;
mod tail;
mod waking;
mod watermark;

use static_assertions::assert_impl_all;

pub use self::error::LogError;
pub use self::find_end::DroppedTail;
pub use self::format::{FRAMING_BYTES, LogId, RECORD_BYTES_MAX};
pub use self::future::WaitFuture;
pub use self::handle::Log;
pub(crate) use self::open::InspectedLog;
pub use self::open::LogSalvage;
pub use self::options::{Durability, LogOptions};
pub use self::reader::{Follower, Reader, Record};
pub(crate) use self::space::{Claim, Urgency};
pub(crate) use self::waking::is_waking;

assert_impl_all!(Log: Send, Sync, Clone);
assert_impl_all!(WaitFuture: Send, Sync, Unpin);
assert_impl_all!(Follower: Send);
assert_impl_all!(LogError: Send, Sync);

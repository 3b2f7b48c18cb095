//! From a directory in any state to a running store.
//!
//! `open` inspects and changes nothing, `start` then brings the files to the end of the log, and
//! `salvage` does both for a store that `open` refuses.

mod creation;
mod damaged;
mod latches;
mod missing_data;
mod open;
mod replay;
mod roll_forward;
mod salvage;
mod start;
mod unlisted;
mod upgrade;

pub use damaged::{DamagedStore, RawFile};
pub use missing_data::MissingData;
pub use open::{Opening, Purpose};
pub use replay::Replay;
pub use salvage::{StoreSalvage, salvage};
pub use start::open;

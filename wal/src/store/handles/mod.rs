//! The types that users hold. They carry a durability, and leave the work to the store's parts.

mod allocator;
mod change;
mod committing;
mod file;
mod latching;
mod lengthen;
mod long;
mod options;
mod owner;
mod pool;
mod reads;
mod snapshot;
mod staging;
mod standby;
mod store;

pub use allocator::Claim;
pub use change::Change;
pub use file::StoreFile;
pub use long::LongChange;
pub use options::StoreOptions;
pub use pool::{Located, StorePool};
pub use snapshot::Snapshot;
pub use standby::Standby;
pub use store::Store;

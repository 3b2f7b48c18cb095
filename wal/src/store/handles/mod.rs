//! The types that users hold. They carry a durability, and leave the work to the store's parts.

mod allocator;
mod change;
mod file;
mod options;
mod owner;
mod pool;
mod standby;
mod store;

pub use allocator::Claim;
pub use change::Change;
pub use file::StoreFile;
pub use options::StoreOptions;
pub use pool::{Located, StorePool};
pub use standby::Standby;
pub use store::Store;

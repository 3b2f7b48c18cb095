//! The buffer pool. `core` has its state, and the other modules have its public calls.

mod access;
mod copy;
mod core;
mod files;
mod guard;
mod handle;
mod options;
mod resize;
mod scan;
mod stats;

pub use access::Located;
pub use copy::PageCopy;
pub use guard::{ReadGuard, WriteGuard};
pub use handle::Pool;
pub use options::PoolOptions;
pub use scan::Scan;
pub use stats::Stats;

//! The primitives that loom replaces when it checks the shipped code.

#[cfg(all(test, dbparts_loom))]
pub(crate) use pagecache::sync::model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use pagecache::sync::native::*;
// Smaller and fairer than the above, but not safe to use in a forked child.
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use parking_lot::{Mutex, MutexGuard, RwLock};

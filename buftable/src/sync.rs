//! The primitives that loom replaces when it checks the shipped code.

#[cfg(all(test, dbparts_loom))]
pub(crate) use pagecache::sync::model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use pagecache::sync::native::*;

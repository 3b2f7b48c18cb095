//! The primitives that ship.

pub use std::sync::atomic;
pub use std::thread;

pub use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};

pub use crate::memory::Region;

/// Lets code shrink its counts of spins and stripes to what loom can explore.
pub const IS_MODEL: bool = false;

//! The primitives that ship.
//!
//! Each lock keeps its own waiters. `parking_lot` lists them in one table for the whole process,
//! which a forked child inherits half locked, with entries that point into other threads' stacks.

pub use std::sync::{RwLockReadGuard, RwLockWriteGuard, atomic};
pub use std::thread;

pub use super::fair_mutex::{FairGuard, FairMutex};
pub use super::fair_rwlock::RwLock;
pub use super::mutex::{Condvar, Mutex, MutexGuard};
pub use super::turnstile::{Pass, Turnstile};
pub use crate::memory::Region;

/// Lets code shrink its counts of spins and stripes to what loom can explore.
pub const IS_MODEL: bool = false;

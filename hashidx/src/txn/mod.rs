//! Serializable transactions, which take no lock.
//!
//! A transaction keeps its writes to itself, and notes each answer that it gets as a *fact*. Its
//! commit latches the buckets of both, checks the facts, and logs one record. So it takes effect at
//! that moment, at which all that it read is true, whoever else writes and however.
//!
//! Its reads go through up to three stages, each of which shows one state:
//!
//! 1. The pages themselves, while none is newer than its [`Horizon`](horizon::Horizon).
//! 2. A snapshot, once it scans, or keeps meeting newer pages.
//! 3. A long change, once it outgrows its memory or keeps losing. Nothing can conflict with that.

mod commit;
mod facts;
mod horizon;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod part;
mod reads;
mod retry;
mod state;
mod writes;

pub(crate) use retry::Attempts;
pub(crate) use state::{PartId, Txn};

//! Changing what the index holds.
//!
//! Every write is a list of [`Edit`]s and takes the same road: latch the buckets, [`plan`] where
//! each edit goes, stage the plan, commit it as one log record, and only then split or tidy.

pub(crate) mod batch;
pub(crate) mod bulk;
pub(crate) mod chain;
pub(crate) mod commit;
pub(crate) mod edit;
mod plan;
mod shortcut;
mod spool;
pub(crate) mod together;

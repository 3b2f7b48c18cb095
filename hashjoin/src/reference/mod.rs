//! The arms that the benchmarks compare with the default: PostgreSQL's chained table, without and
//! with the proposed patch that links rows into their buckets in groups.
//!
//! An arm replaces the index and nothing else. Plain rows with integer keys are linked as they
//! arrive, into buckets sized by [`JoinOptions::expected_build_rows`], provided that the join has
//! no budget and returns no build rows on their own. Other rows are linked once all have arrived.
//!
//! [`JoinOptions::expected_build_rows`]: crate::JoinOptions::expected_build_rows

mod arm;
mod chained;
mod chains;

pub(crate) use arm::Settings;
pub use arm::{Arm, Chaining};
pub(crate) use chained::{ChainLinking, Chained};
pub(crate) use chains::{COST, ChainWriter, Chains};

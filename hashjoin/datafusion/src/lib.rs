#![cfg_attr(docsrs, feature(doc_cfg))]
#![doc = include_str!("../README.md")]
//!
//! # Invariants
//!
//! - The operator keeps the [`HashJoinExec`](datafusion::physical_plan::joins::HashJoinExec) that
//!   it replaces, and has that one's properties, but for an order that cannot matter.
//! - Rows come in the stock operator's order wherever a plan could rely on it, declared or not.
//! - Every build row in memory is covered by a reservation in the session's pool.
//! - A row leaves by the partition that its probe row came in by, wherever the plan says so.
//! - Work is done in short steps, and the task yields between them.

mod build;
mod coalesce;
#[cfg(feature = "proto")]
mod codec;
mod concat;
mod context;
mod dictionaries;
mod emitter;
mod error;
mod exec;
mod key_form;
mod left_alone;
mod memory;
mod metrics;
mod order;
mod probe;
mod proxy;
mod pushdown;
mod recipe;
mod repartition;
mod rule;
mod sieve;
mod spill;
mod stock;
mod team;

#[cfg(feature = "proto")]
pub use codec::SpillingJoinCodec;
pub use exec::SpillingHashJoinExec;
pub use rule::{SessionStateBuilderExt, SpillingJoinRule};
pub use sieve::KeySieveExec;

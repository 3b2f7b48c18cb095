//! The promises of transactions, snapshots and large atomic writes, through the public API.

#[macro_use]
#[path = "../index/support.rs"]
#[allow(dead_code, reason = "the tests of the index use the rest")]
mod support;
#[macro_use]
mod ways;

#[path = "../index/allocator.rs"]
mod allocator;
mod anomalies;
mod api;
mod calls;
mod checker;
mod conflicts;
mod crashes;
mod histories;
mod interleavings;
mod large;
mod memory;
mod model;
mod one_state;
#[path = "../index/pages.rs"]
#[allow(dead_code, reason = "the tests of the index use the rest")]
mod pages;
mod snapshots;
mod world;

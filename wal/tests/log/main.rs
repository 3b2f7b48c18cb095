//! Tests of `Log`, through its public API.

#[macro_use]
mod support;

mod allocation;
mod appends;
mod concurrency;
mod crashes;
mod damage;
mod durable_reads;
mod failures;
mod files;
mod maintenance;
mod model;
mod readers;
mod tears;
mod wakers;

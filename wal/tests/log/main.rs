//! Tests of `Log`, through its public API.

#[macro_use]
mod support;

mod allocation;
mod appends;
mod concurrency;
mod control_files;
mod crashes;
mod damage;
mod directory;
mod failures;
mod files;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod maintenance;
mod mirror;
mod model;
mod readers;
mod space;
mod tears;
mod upgrade;
mod wakers;

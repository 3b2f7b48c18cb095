//! The store, through its public API.

mod allocation;
mod allocator;
mod back_pressure;
mod backup;
mod btree;
mod changes;
mod checkpoints;
mod crashes;
mod damage;
mod damaged_store;
mod directory;
mod durable_reads;
mod faults;
mod files;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod format;
mod heap;
mod model;
mod nesting;
mod opening;
mod read_only;
mod space;
mod standby;
mod streams;
mod support;
mod threads;
mod unwinding;
mod upgrade;
mod versions;
mod wakers;
mod workload;

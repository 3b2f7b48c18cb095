//! The promises of the index, through its public API.

#[macro_use]
mod support;

mod allocator;
mod api;
mod bulk;
mod callbacks;
mod cold;
mod collisions;
mod concurrent;
mod crashes;
mod damage;
mod durable_reads;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod format;
mod full_disk;
mod growth;
mod large;

mod memory;
mod model;
mod pages;
mod processes;
mod salvage;
mod scrub;
mod space;
mod stalls;
mod stores;
mod trees;
mod unwinding;
mod upgrade;
mod versions;
mod workload;

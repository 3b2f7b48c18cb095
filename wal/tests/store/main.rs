//! The store, through its public API.

mod allocation;
mod backup;
mod changes;
mod checkpoints;
mod crashes;
mod damage;
mod directory;
mod faults;
mod files;
mod format;
mod heap;
mod model;
mod opening;
mod quick;
mod read_only;
mod space;
mod standby;
mod streams;
mod support;
mod threads;
mod versions;
mod wakers;
mod workload;

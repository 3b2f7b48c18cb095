//! The store, through its public API.

mod allocation;
mod backup;
mod changes;
mod checkpoints;
mod crashes;
mod damage;
mod faults;
mod files;
mod format;
mod heap;
mod model;
mod opening;
mod quick;
mod standby;
mod streams;
mod support;
mod threads;
mod wakers;
mod workload;

//! The store, through its public API.

mod allocation;
mod back_pressure;
mod backup;
mod changes;
mod checkpoints;
mod crashes;
mod damage;
mod durable_reads;
mod faults;
mod files;
mod format;
mod heap;
mod model;
mod nesting;
mod opening;
mod quick;
mod standby;
mod streams;
mod support;
mod threads;
mod unwinding;
mod wakers;
mod workload;

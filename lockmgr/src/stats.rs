//! Counts of waits and of how they ended. A request that is granted at once counts nothing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A manager's counters since it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that waited in a queue, however they ended.
    pub waits: u64,
    /// The time spent in the waits that have ended.
    pub wait_time: Duration,
    /// Requests whose deadline passed.
    pub timeouts: u64,
    /// Requests that were cancelled, or whose future was dropped while it waited.
    pub cancellations: u64,
    /// Requests that were refused as a deadlock's victim.
    pub deadlocks: u64,
    /// Requests that closed a cycle which a new order of the queues solved.
    pub reorderings: u64,
    /// Holders, waiters and tags that were looked at to search for deadlocks and to grant waiters.
    /// It measures the work that waiting causes; how it is counted may change.
    pub steps: u64,
}

/// Relaxed throughout: a count publishes no other data.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) waits: Count,
    pub(crate) wait_micros: Count,
    pub(crate) timeouts: Count,
    pub(crate) cancellations: Count,
    pub(crate) deadlocks: Count,
    pub(crate) reorderings: Count,
}

impl Counters {
    pub(crate) fn read(&self, steps: &Count) -> Stats {
        Stats {
            waits: self.waits.get(),
            wait_time: Duration::from_micros(self.wait_micros.get()),
            timeouts: self.timeouts.get(),
            cancellations: self.cancellations.get(),
            deadlocks: self.deadlocks.get(),
            reorderings: self.reorderings.get(),
            steps: steps.get(),
        }
    }
}

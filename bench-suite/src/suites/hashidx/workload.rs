//! What a case does.

use std::time::Duration;

use super::{Preload, Setup};

/// The latency of one commit in this many is measured.
pub(crate) const COMMITS_PER_SAMPLE: u32 = 61;

/// An eighth of the 32 bytes or so that a row takes in the index.
const SMALL_CACHE_BYTES_PER_ROW: usize = 4;
/// No store opens with much less.
const CACHE_BYTES_MIN: usize = 512 << 10;

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Inserting new rows, this many to a commit.
    Insert(usize),
    /// Inserting values under one key, one to a commit.
    InsertDuplicates,
    /// Loading the rows of the preload into an empty store.
    Load,
    /// Removing rows, one to a commit.
    Remove,
    /// Looking up random rows, this many to a call.
    Get(usize),
    /// Looking up random keys that the store does not hold.
    GetAbsent,
    /// Nine lookups to each replacement, of rows whose popularity follows Zipf's law.
    Mixed,
}

/// All that defines a run, but for the store.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What is timed.
    pub work: Work,
    /// What the store holds before.
    pub preload: Preload,
    /// How it is opened.
    pub setup: Setup,
    /// The number of threads.
    pub threads: usize,
    /// The number of rows that they handle together.
    pub ops: usize,
    pub(super) time_limit: Option<Duration>,
    pub(super) times_every_commit: bool,
    pub(super) measures_disk: bool,
    pub(super) measures_memory: bool,
}

impl Workload {
    pub(super) fn new(work: Work, preload: &Preload, ops: usize, threads: usize) -> Self {
        Self {
            work,
            preload: preload.clone(),
            setup: preload.setup(),
            threads,
            ops,
            time_limit: None,
            times_every_commit: false,
            measures_disk: false,
            measures_memory: true,
        }
    }

    /// Makes the cache too small for the data, which matters only to a store that obeys it.
    pub(super) fn shrink_cache(&mut self) {
        let cache_bytes = (self.preload.count * SMALL_CACHE_BYTES_PER_ROW).max(CACHE_BYTES_MIN);
        self.setup = Setup { cache_bytes, exceeds_cache: true, ..self.setup };
    }
}

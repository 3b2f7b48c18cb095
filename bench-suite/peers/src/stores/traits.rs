//! Which cases a store can take part in.

use dbparts_bench::suites::hashidx::{Durability, Work, Workload};

/// What tells the cases that a store can take part in.
#[derive(Clone, Copy)]
pub struct Traits {
    pub keeps_a_log: bool,
    pub obeys_cache_size: bool,
}

impl Traits {
    pub fn support(self, workload: &Workload) -> bool {
        let is_about_ours = workload.setup.checkpoint_bytes.is_some()
            || matches!(workload.work, Work::InsertDuplicates | Work::Load);
        // Unsynced, all of them let one writer in at a time, so more threads tell nothing new.
        let is_crowded = workload.threads > 16 && workload.setup.durability != Durability::Sync;
        !is_about_ours
            && !is_crowded
            && (self.keeps_a_log || workload.setup.durability != Durability::Written)
            && (self.obeys_cache_size || !workload.setup.exceeds_cache)
    }
}

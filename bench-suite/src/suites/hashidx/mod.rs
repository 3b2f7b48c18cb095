//! The cases of the `hashidx` crate.
//!
//! The workloads know a store only as an [`Engine`], so other stores can run the same code: wrap
//! each in a [`Contender`] and pass them to [`declare_with`].

mod cases;
mod contender;
mod contests;
mod engine;
mod ours;
mod patches;
mod preload;
mod preloaded;
mod reads;
mod recovery;
mod rows;
mod setup;
mod space;
mod workload;
mod writes;

pub use contender::Contender;
pub use engine::{Db, Engine, Session};
pub use hashidx::Durability;
pub use preload::{Preload, allocated_bytes};
pub use rows::{Row, Rows};
pub use setup::Setup;
pub use workload::{Work, Workload};
#[cfg(feature = "txn")]
pub(super) use {
    ours::Index, preloaded::open_copy, preloaded::template, workload::COMMITS_PER_SAMPLE,
};
#[cfg(feature = "rows")]
pub(super) use {ours::Ours, preload::copy_dir, rows::scramble};

use self::cases::Cases;
use crate::harness::{Plan, Suite};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("hashidx", "the durable hash index", |plan| declare_with(plan, &[])).taking_keys();

/// Declares the suite's cases. Each of `peers` joins those that are not about the proposed patches
/// and that it [supports](Engine::supports).
pub fn declare_with(plan: &mut Plan, peers: &[Contender]) {
    plan.note(
        "An op is a row. Unless a case says otherwise: random 8-byte keys and values, all in the \
         cache, on tmpfs, Buffered, timed until all is in its final files: for us, \
         through a checkpoint. A run starts just after a \
         checkpoint, so it also logs an image of each page, which log_bytes_per_row leaves out. \
         resident_bytes is what the process grew by, and is not taken for peers. \
         Only --full has every case at its full size. \
         Latencies come from one commit in 61, unless a case times every commit.",
    );
    if !peers.is_empty() {
        plan.note(
            "A peer's writes stop after 1.5 s, which spares it the rest of the growth. Each runs \
             in its fastest mode without a sync, which for RocksDB is without its log. LMDB and \
             tkrzw still keep their commits through a kill of the process, which Buffered does \
             not. In insert-written, every arm writes its log at each commit.",
        );
    }
    match plan.keys() {
        Some(keys) => Cases::on_keys(plan, peers, keys),
        None => Cases::on_random_rows(plan, peers),
    }
}

//! The cases of the `hashjoin` crate: the builds of the proposed patch, and whole joins.

mod builds;
mod cases;
mod inputs;
mod joins;
mod peer;

pub use self::inputs::{Answer, Inputs};
pub use self::peer::{Peers, Workload};
use crate::harness::{Plan, Suite};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("hashjoin", "the hash join", |plan| declare_with(plan, &|_, _| {})).taking_keys();

/// Declares the suite's cases.
pub fn declare_with(plan: &mut Plan, peers: Peers<'_>) {
    if let Some(keys) = plan.keys() {
        return joins::declare_own_keys(plan, keys, peers);
    }
    builds::declare(plan);
    joins::declare(plan, peers);
}

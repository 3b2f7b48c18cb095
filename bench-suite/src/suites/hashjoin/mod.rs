//! The cases of the `hashjoin` crate: the builds of the proposed patch, and whole joins.

mod builds;
mod inputs;
mod joins;

use anyhow::Result;
use hashjoin::reference::Arm;

pub use self::inputs::{Answer, Inputs};
use crate::harness::{Case, Lazy, Plan, Size, Suite};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("hashjoin", "the hash join", |plan| declare_with(plan, &|_, _| {})).taking_keys();

const ARMS: [(&str, Arm); 3] =
    [("baseline", Arm::Baseline), ("patched", Arm::Patched), ("tuned", Arm::Tuned)];

/// Adds arms to the case of a whole join.
pub type Peers<'a> = &'a dyn Fn(&mut Case, &Workload);

/// A whole join: build, probe, count the rows and sum each side's payload.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The two sides, and the right answer.
    pub inputs: Lazy<Inputs>,
    /// The number of threads.
    pub threads: usize,
}

/// Declares the suite's cases.
pub fn declare_with(plan: &mut Plan, peers: Peers<'_>) {
    if let Some(keys) = plan.keys() {
        return joins::declare_own_keys(plan, keys, peers);
    }
    builds::declare(plan);
    joins::declare(plan, peers);
}

/// A case whose runs are long enough that by default there is time for only two rounds.
fn long_case<'a>(plan: &'a mut Plan, name: &str) -> &'a mut Case {
    let is_default = plan.size() == Size::Default;
    let case = plan.case(name);
    if is_default { case.rounds(2) } else { case }
}

/// Readies the memory of a table of `rows`.
fn wake_memory(rows: usize) -> Result<()> {
    crate::harness::wake_memory(rows * 64)
}

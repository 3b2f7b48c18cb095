//! What the cases of builds and of whole joins have in common.

use anyhow::Result;
use hashjoin::reference::Arm;

use crate::harness::{Case, Plan, Size};

pub(super) const ARMS: [(&str, Arm); 3] =
    [("baseline", Arm::Baseline), ("patched", Arm::Patched), ("tuned", Arm::Tuned)];

/// A case whose runs are long enough that by default there is time for only two rounds.
pub(super) fn long_case<'a>(plan: &'a mut Plan, name: &str) -> &'a mut Case {
    let is_default = plan.size() == Size::Default;
    let case = plan.case(name);
    if is_default { case.rounds(2) } else { case }
}

/// Readies the memory of a table of `rows`.
pub(super) fn wake_memory(rows: usize) -> Result<()> {
    crate::harness::wake_memory(rows * 64)
}

//! What the cases of builds and of whole joins have in common.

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

/// The most memory that any arm's table takes for a row.
pub(super) const TABLE_ROW_BYTES: usize = 64;

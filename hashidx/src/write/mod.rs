//! Changing what the index holds.
//!
//! Every write is a list of [`Edit`]s: latch their buckets, plan where each goes, stage the plan,
//! and commit it as one log record. A commit only says what upkeep is due, and does none.

mod batch;
pub(crate) mod commit;
mod count;
mod due;
pub(crate) mod edit;
mod fact;
mod key_state;
mod member;
mod overwrite;
mod plan;
mod replace;
pub(crate) mod shortcut;

pub use batch::Batch;
pub(crate) use batch::SpareBatch;
pub use commit::Commit;
pub use count::LAG_BYTES_MAX;
pub(crate) use count::{Count, Split, Splits, Tallied};
pub(crate) use due::{Due, KeyDue};
pub(crate) use edit::{Action, Edit, Edits};
pub(crate) use fact::Fact;
pub(crate) use member::commit_member;
pub(crate) use overwrite::overwrite;
pub(crate) use plan::Plan;
pub(crate) use replace::replace;

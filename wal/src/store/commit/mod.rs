//! From a change's first latch to its record.
//!
//! [`Admission`] gives a change its [`Ticket`], the change fills a [`WriteSet`], and the
//! [`Pipeline`] commits that. Changes to whole files go through [`FileOps`].

mod admission;
mod buffers;
mod edits;
mod exclusion;
mod file_ops;
mod frame_quota;
mod holds;
mod keep;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod marks;
mod pipeline;
mod shared_latches;
mod staged;
mod write_set;

pub use admission::{Admission, Ticket};
pub use exclusion::{LongId, Pass, Scope};
pub use file_ops::FileOps;
pub use frame_quota::{FrameQuota, Reservation};
pub use holds::{
    Callback, check_holds_no_latch, check_holds_nothing, check_outside_callback, holds_anything,
    latch_out_of_order,
};
pub use marks::{Claimed, ClaimedRuns, Marks};
pub use pipeline::{Kind, Pipeline};
pub use staged::Held;
pub use write_set::WriteSet;

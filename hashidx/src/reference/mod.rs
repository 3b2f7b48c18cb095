//! PostgreSQL's algorithm and the patches proposed for it, to compare with the default.
//!
//! The arms differ only in how they count entries and how they allocate pages. They share the file
//! format, so any arm opens any index; but one index must not be open with two arms at once, as
//! the baseline takes two latches in the opposite order.

mod count;
mod hint;
mod instruments;
mod space;

use std::any::Any;
use std::sync::Arc;

use self::count::InMetapage;
use self::hint::Hinted;
use self::instruments::{Instruments, Measured};
pub use self::instruments::{LatchWait, Measurements, Purpose};
use self::space::{BatchedBitmap, UnderMetapage};
use crate::error::Result;
use crate::file::IndexFile;
use crate::space::{Pooled, Space};
use crate::upkeep::Writer;
use crate::write::{Count, Tallied};

/// The entries that a handle of the patch publishes at once.
const COUNT_BATCH: u64 = 64;

/// An algorithm other than the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arm {
    /// Every commit latches and logs the metapage, and allocating or freeing a page needs it too.
    Baseline,
    /// Both halves of the patch.
    Patched,
    /// The first half: a handle publishes its count every 64 entries. As in the patch, what it has
    /// not published is lost with it, so `len` can be wrong until a vacuum at rest.
    PatchedCount,
    /// The second half: bitmaps are searched under a shared latch, 64 pages are added at once, and
    /// freeing a page does without the metapage.
    PatchedOverflow,
    /// Both halves, but the published count is a hint that only a split takes into the log. So
    /// `len`, a standby and a recovery miss every entry since the last split.
    PatchedHint,
}

/// What the options ask of this module.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Choice {
    pub arm: Option<Arm>,
    pub timing: bool,
}

impl Choice {
    pub fn open(self, file: IndexFile) -> Result<Writer> {
        let instruments = Arc::new(Instruments::new(self.timing));
        let space: Box<dyn Space> = match self.arm {
            None => Box::<Pooled>::default(),
            Some(Arm::Baseline | Arm::PatchedCount) => Box::<UnderMetapage>::default(),
            Some(Arm::Patched | Arm::PatchedOverflow | Arm::PatchedHint) => {
                let (first_bitmap, end) = Default::default();
                Box::new(BatchedBitmap { first_bitmap, end, instruments: instruments.clone() })
            }
        };
        let every = |entries| Box::new(InMetapage::every(entries, &file, &instruments));
        let count: Box<dyn Count> = match self.arm {
            None => Box::<Tallied>::default(),
            Some(Arm::Baseline | Arm::PatchedOverflow) => every(1),
            Some(Arm::Patched | Arm::PatchedCount) => every(COUNT_BATCH),
            Some(Arm::PatchedHint) => Box::new(Hinted::every(COUNT_BATCH, &file)?),
        };
        let writer = Writer::new(file, Box::new(Measured(space, instruments)), count)?;
        // PostgreSQL leaves a backlog to later inserts.
        if self.arm.is_none() {
            writer.catch_up();
        }
        Ok(writer)
    }
}

/// Takes the measurements of an index whose allocator came from [`Choice::open`].
pub(crate) fn take_measurements(space: &dyn Space) -> Measurements {
    let measured = (space as &dyn Any).downcast_ref::<Measured>();
    measured.expect("every handle's allocator is measured").1.take()
}

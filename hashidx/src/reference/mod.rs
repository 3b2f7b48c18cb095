//! PostgreSQL's algorithm and the patches proposed for it, to compare with the default.
//!
//! The arms differ only in how they count entries and how they allocate pages. They share the file
//! format, so any arm opens any index; but one index must not be open with two arms at once, as
//! the baseline takes two latches in the opposite order.

mod count;
mod instruments;
mod space;

use wal::{Store, StoreFile};

use self::count::InMetapage;
pub(crate) use self::instruments::Instruments;
pub use self::instruments::{LatchWait, Measurements};
use self::space::{BatchedBitmap, UnderMetapage};
use crate::core::Core;
use crate::count::{Count, Tallied};
use crate::error::Result;
pub use crate::instrument::Purpose;
use crate::options::Settings;
use crate::upkeep::space::{Pooled, Space};
use crate::{HashIndex, IndexOptions};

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
}

/// What the options ask of this module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Choice {
    arm: Option<Arm>,
    timing: bool,
}

impl Choice {
    pub fn open(
        self,
        store: &Store,
        file: StoreFile,
        if_new: Settings,
    ) -> Result<(Core, Box<dyn Count>)> {
        let space: Box<dyn Space> = match self.arm {
            None => Box::<Pooled>::default(),
            Some(Arm::Baseline | Arm::PatchedCount) => Box::<UnderMetapage>::default(),
            Some(Arm::Patched | Arm::PatchedOverflow) => Box::<BatchedBitmap>::default(),
        };
        let core = Core::open(store, file, if_new, space, Instruments::new(self.timing))?;
        let count: Box<dyn Count> = match self.arm {
            None => Box::new(Tallied::open(&core)?),
            Some(Arm::Baseline | Arm::PatchedOverflow) => Box::new(InMetapage::every(1, &core)),
            Some(Arm::Patched | Arm::PatchedCount) => Box::new(InMetapage::every(64, &core)),
        };
        Ok((core, count))
    }
}

impl IndexOptions {
    /// Runs `arm` instead of the default algorithm.
    pub fn reference(mut self, arm: Arm) -> Self {
        self.reference.arm = Some(arm);
        self
    }

    /// Times splits and the waits for index-wide pages, for [`HashIndex::take_measurements`].
    pub fn timing(mut self, timing: bool) -> Self {
        self.reference.timing = timing;
        self
    }
}

impl HashIndex {
    /// What was measured since the last call. Times need [`IndexOptions::timing`].
    pub fn take_measurements(&self) -> Measurements {
        self.core.instruments.take()
    }
}

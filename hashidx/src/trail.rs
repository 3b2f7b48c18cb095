//! Following links that may be corrupt.

use pagecache::PageNo;

use crate::core::Core;
use crate::error::Result;
use crate::format::Malformed;

/// Guards a walk along links that may lead out of the file or in a circle.
pub(crate) struct Trail {
    /// These stay latched during the walk, so a link to one would latch it twice.
    latched: [PageNo; 2],
    at: PageNo,
    /// Brent's method: a page passed earlier, replaced whenever `steps` reaches a power of two.
    landmark: PageNo,
    steps: u64,
}

impl Trail {
    #[inline]
    pub fn new(primary: PageNo) -> Self {
        Self { latched: [primary; 2], at: primary, landmark: primary, steps: 0 }
    }

    /// For a list, whose stub is in `page`.
    pub fn through(self, page: PageNo) -> Self {
        Self { latched: [self.latched[0], page], at: page, ..self }
    }

    /// Steps to `next`, which the page last stepped to points at.
    #[inline]
    pub fn follow(&mut self, core: &Core, next: PageNo) -> Result<PageNo> {
        if self.latched.contains(&next) || next == self.landmark {
            return Err(core.corrupt(self.at)(Malformed("its link leads in a circle")));
        }
        if next.get() >= core.file.page_count() {
            return Err(core.corrupt(self.at)(Malformed("its link leads out of the file")));
        }
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.landmark = next;
        }
        self.at = next;
        Ok(next)
    }
}

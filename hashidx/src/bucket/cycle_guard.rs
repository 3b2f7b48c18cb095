//! Following links that may be corrupt.

use pagecache::PageNo;

use crate::error::Result;
use crate::file::IndexFile;

/// Stops a walk along links that lead out of the file or in a circle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CycleGuard {
    /// These stay latched during the walk, so a link to one would latch it twice.
    latched: [PageNo; 2],
    at: PageNo,
    /// Brent's method: a page passed earlier, replaced whenever `steps` reaches a power of two.
    passed: PageNo,
    steps: u64,
}

impl CycleGuard {
    /// For a walk in the bucket of `primary` whose first link is in the page `from`.
    pub fn new(primary: PageNo, from: PageNo) -> Self {
        Self { latched: [primary, from], at: from, passed: primary, steps: 0 }
    }

    /// Steps to `next`, which the page last stepped to points at.
    #[inline]
    pub fn follow(&mut self, file: &IndexFile, next: PageNo) -> Result<PageNo> {
        let is_new = !self.latched.contains(&next) && next != self.passed;
        file.ensure(is_new, self.at, "its link leads in a circle")?;
        file.ensure(next.get() < file.page_count(), self.at, "its link leads out of the file")?;
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.passed = next;
        }
        self.at = next;
        Ok(next)
    }
}

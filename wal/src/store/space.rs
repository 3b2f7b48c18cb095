//! Living within the disk's space.
//!
//! A commit only takes log, which a checkpoint gives back. So the log keeps a reserve that it falls
//! back on, a file grows only while that reserve is whole, and checkpoints come before the log has
//! used up what there is. Reads and deletions then go on however full the disk is.

use pagecache::{FileId, PAGE_BYTES};

use super::error::{Result, StoreError};
use super::shared::{Mode, Shared};
use crate::log::{Claim, Urgency};

impl Shared {
    /// Claims the space for a record of up to `len` bytes. A failure changes nothing.
    #[inline(always)]
    pub(super) fn claim(&self, len: usize) -> Result<Claim<'_>> {
        self.log.try_claim(len).map_or_else(|| self.claim_as(len, Urgency::Ordinary), Ok)
    }

    #[cold]
    pub(super) fn claim_as(&self, len: usize, urgency: Urgency) -> Result<Claim<'_>> {
        let claim = self.log.claim(len, urgency).map_err(|error| self.log_failed(error));
        if self.mode.is(Mode::Primary) {
            self.weigh_space(claim.as_ref().is_err_and(StoreError::is_disk_full));
            self.schedule.watch_load();
        }
        claim
    }

    /// Asks for a checkpoint once the log since the last takes half of the space that it could have.
    /// From three quarters on, writers wait for it.
    fn weigh_space(&self, is_full: bool) {
        let used = self.stats().recovery_bytes;
        let left = self.log.disk_limit().get().saturating_sub(self.log.end().get());
        if used > 0 && (is_full || used / 3 >= left) {
            self.schedule.demand_space();
        } else if used > 0 && used >= left {
            self.schedule.request_unless_running();
        }
    }

    /// Secures the space for `file` to grow from `before` to `pages` pages.
    pub(super) fn extend(&self, file: FileId, before: u32, pages: u32) -> Result<()> {
        let mut extended = self.try_extend(file, pages);
        if extended.as_ref().is_err_and(StoreError::is_disk_full) && self.log.shrink().is_ok() {
            extended = self.try_extend(file, pages);
        }
        extended.inspect_err(|error| {
            self.versions.table.cut(file, before);
            if error.is_disk_full() && self.stats().recovery_bytes >= PAGE_BYTES as u64 {
                self.schedule.demand_space();
            }
        })
    }

    fn try_extend(&self, file: FileId, pages: u32) -> Result<()> {
        // Recovery only takes back what the files had.
        if !self.mode.is(Mode::ReadOnly) {
            self.log.keep_reserve().map_err(|error| self.log_failed(error))?;
        }
        self.versions.grow(file, pages)?;
        self.pool.extend(file, pages).map_err(|error| self.explain(error))
    }

    /// Secures what an open store should have, as far as the disk allows. What it cannot get now is
    /// asked for again, or makes a later call fail cleanly.
    pub(super) fn secure_standing_space(&self) {
        let catalog = self.catalog.read();
        let filled =
            catalog.files().try_for_each(|it| self.data_files.fill_holes(it.id, it.pages()));
        if let Err(error) = filled.and_then(|()| Ok(self.log.keep_reserve()?)) {
            tracing::warn!(dir = %self.dir.path.display(), %error, "the store is short of space");
        }
    }
}

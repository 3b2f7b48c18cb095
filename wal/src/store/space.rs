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
        if is_full && self.log_bytes() > 0 || used > 0 && used / 3 >= left {
            self.schedule.demand_space();
        } else if used > 0 && used >= left {
            self.schedule.request_unless_running();
        }
    }

    /// What a checkpoint might give back, counting log that the last one could not trim.
    fn log_bytes(&self) -> u64 {
        let start = self.log.start();
        self.log.end().get() - start.get()
    }

    /// Secures the space for `file` to grow to `pages` pages.
    pub(super) fn extend(&self, file: FileId, pages: u32) -> Result<()> {
        self.with_log_space(|| self.try_extend(file, pages)).inspect_err(|error| {
            if error.is_disk_full() && self.log_bytes() >= PAGE_BYTES as u64 {
                self.schedule.demand_space();
            }
        })
    }

    /// If `attempt` finds the disk full, runs it again with the space that the log can spare.
    pub(super) fn with_log_space(&self, attempt: impl Fn() -> Result<()>) -> Result<()> {
        match attempt() {
            Err(error) if error.is_disk_full() && self.log.shrink().is_ok() => {
                if self.mode.is(Mode::ReadOnly) {
                    // The reserve is of no use to a store that does not open.
                    self.log.release_reserve()?;
                }
                attempt()
            }
            outcome => outcome,
        }
    }

    fn try_extend(&self, file: FileId, pages: u32) -> Result<()> {
        let extend = || Ok(self.pool.extend(file, pages)?);
        let grow = || self.versions.grow_with(file, pages, extend);
        let grown = match self.mode.is(Mode::ReadOnly) {
            // Recovery only takes back what the files had.
            true => grow(),
            false => self.log.sparing_reserve(grow).map_err(|error| self.log_failed(error))?,
        };
        grown.map_err(|error| match error {
            StoreError::Pool(error) => self.explain(error),
            error => error,
        })
    }

    /// Secures what an open store should have, as far as the disk allows. What it cannot get now is
    /// asked for again, or makes a later call fail cleanly.
    pub(super) fn secure_standing_space(&self) {
        let listed = self.make_room_in_control(&mut self.ledger.lock(), 0);
        let filled = (self.catalog.read().files())
            .try_for_each(|it| self.data_files.fill_holes(it.id, it.pages()));
        let reserved = self.log.sparing_reserve(|| ()).map_err(StoreError::from);
        if let Err(error) = listed.and(filled).and(reserved) {
            tracing::warn!(dir = %self.dir.path.display(), %error, "the store is short of space");
        }
    }
}

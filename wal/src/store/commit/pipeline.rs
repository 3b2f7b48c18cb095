//! Turns what a change has staged into changed pages and one log record.
//!
//! All of it happens inside the gate: keep, encode, claim, apply, append, stamp. Whatever can be
//! refused is refused before a page changes. From then on a failure poisons the store.

use std::sync::Arc;

use pagecache::Lsn;

use super::admission::Ticket;
use super::edits::Commit;
use super::keep::{keep_pages, note_commit};
use super::write_set::WriteSet;
use crate::RECORD_BYTES_MAX;
use crate::log::{Claim, Urgency};
use crate::store::checkpoint::{Gate, Schedule};
use crate::store::error::{Result, StoreError};
use crate::store::storage::{Mode, Storage};

/// Whether a record ends its change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Step,
    Commit,
}

#[derive(Clone)]
pub struct Pipeline {
    pub storage: Arc<Storage>,
    pub gate: Arc<Gate>,
    pub schedule: Arc<Schedule>,
}

impl Pipeline {
    /// Returns the record's end, or `None` if nothing had to be logged. Leaves the set staged.
    #[inline]
    pub fn commit(
        &self,
        ticket: &mut Ticket,
        set: &mut WriteSet<'_>,
        kind: Kind,
    ) -> Result<Option<Lsn>> {
        set.check()?;
        let (storage, inside) = (&*self.storage, self.gate.enter());
        storage.check_writable()?;
        if storage.vault.snapshots() > 0 {
            keep_pages(storage, set)?;
            if kind == Kind::Commit {
                note_commit(set);
            }
        }
        let mut commit = Commit::new(storage, set);
        let claim = match commit.encode(&inside, &self.schedule)? {
            Some(size @ ..=RECORD_BYTES_MAX) => Some(self.claim(size)?),
            Some(size) => {
                let limit = RECORD_BYTES_MAX;
                return Err(StoreError::ChangeTooLarge { size, limit, unit: "bytes" });
            }
            None => None,
        };

        let record = storage.poison_on_panic(|| commit.apply()).map_err(|it| storage.poison(it))?;
        let mut end = None;
        if let Some(claim) = claim {
            ticket.logged_bytes += record.len() as u64;
            let lsn = *end.insert(self.append(claim, record)?);
            inside.note_reached(lsn);
            commit.stamp(lsn);
        }
        commit.update_files();
        if kind == Kind::Commit {
            ticket.pass.count_commit();
        }
        Ok(end)
    }

    /// Claims the space for a record of up to `bytes`. A failure changes nothing.
    #[inline]
    pub fn claim(&self, bytes: usize) -> Result<Claim<'_>> {
        self.storage
            .log
            .try_claim(bytes)
            .map_or_else(|| self.claim_as(bytes, Urgency::Ordinary), Ok)
    }

    #[cold]
    pub fn claim_as(&self, bytes: usize, urgency: Urgency) -> Result<Claim<'_>> {
        let claim = self.storage.claim(bytes, urgency);
        if self.storage.is(Mode::Primary) {
            if claim.as_ref().is_err_and(StoreError::is_disk_full) {
                self.schedule.note_disk_full(1);
            }
            self.schedule.check_space();
            self.schedule.watch_load();
        }
        claim
    }

    #[inline(always)]
    pub fn append(&self, claim: Claim<'_>, record: &[u8]) -> Result<Lsn> {
        self.storage.append(claim, record).inspect(|&lsn| self.schedule.note_growth(lsn))
    }
}

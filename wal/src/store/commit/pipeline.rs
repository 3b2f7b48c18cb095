//! Turns what a change has staged into changed pages and one log record.
//!
//! All of it happens inside the gate: encode, claim, apply, append, stamp. Whatever can be
//! refused is refused before a page changes. From then on a failure poisons the store.

use std::sync::Arc;

use pagecache::Lsn;

use super::admission::Ticket;
use crate::RECORD_BYTES_MAX;
use crate::log::{Claim, Urgency};
use crate::store::checkpoint::{Gate, Inside, Schedule};
use crate::store::error::{Result, StoreError};
use crate::store::storage::{Mode, Storage};

/// What a change has staged, in the form that suits it. The pipeline calls these in their order.
pub trait Edits {
    /// Makes the record, and checks that the files still have all that it names.
    fn encode(&mut self, commit: &Commit<'_>) -> Result<Encoded>;

    /// Changes the pages, and returns the whole record.
    fn apply(&mut self) -> Result<&[u8]>;

    /// Gives the changed pages the record's position.
    fn stamp(&mut self, lsn: Lsn);

    fn add_tallies(&self);
}

pub enum Encoded {
    /// The record will take at most this many bytes.
    Logged(usize),
    /// Only unlogged files change.
    Unlogged,
    /// Nothing is to be done, and the edits may come again in another form.
    Declined,
}

/// A commit that is inside the gate, where the redo point stands still.
pub struct Commit<'a> {
    pipeline: &'a Pipeline,
    inside: Inside<'a>,
}

impl Commit<'_> {
    /// Whether replay could not rebuild a page at `lsn` from the records since the redo point.
    #[inline]
    pub fn needs_image(&self, lsn: Lsn) -> bool {
        lsn <= self.inside.redo()
    }

    /// Whether a page's position lies past the end of the log.
    #[inline]
    pub fn is_ahead(&self, lsn: Lsn) -> bool {
        lsn > self.inside.reached() && lsn > self.pipeline.storage.log.end()
    }

    #[cold]
    pub fn count_image(&self, bytes: usize) {
        self.pipeline.storage.counters.image_bytes.add(bytes as u64);
        self.pipeline.schedule.discount_images(bytes as u64);
    }
}

#[derive(Clone)]
pub struct Pipeline {
    pub storage: Arc<Storage>,
    pub gate: Arc<Gate>,
    pub schedule: Arc<Schedule>,
}

impl Pipeline {
    /// Returns the record's end, or `None` if nothing was logged.
    #[inline]
    pub fn commit(&self, ticket: &mut Ticket, edits: &mut impl Edits) -> Result<Option<Lsn>> {
        let (storage, commit) =
            (&*self.storage, Commit { pipeline: self, inside: self.gate.enter() });
        storage.check_writable()?;
        let claim = match edits.encode(&commit)? {
            Encoded::Logged(size) if size > RECORD_BYTES_MAX => {
                let limit = RECORD_BYTES_MAX;
                return Err(StoreError::ChangeTooLarge { size, limit, unit: "bytes" });
            }
            Encoded::Logged(size) => Some(self.claim(size)?),
            Encoded::Unlogged => None,
            Encoded::Declined => return Ok(None),
        };

        let record = storage.poison_on_panic(|| edits.apply()).map_err(|it| storage.poison(it))?;
        let mut end = None;
        if let Some(claim) = claim {
            ticket.logged_bytes += record.len() as u64;
            let lsn = *end.insert(self.append(claim, record)?);
            commit.inside.note_reached(lsn);
            edits.stamp(lsn);
        }
        edits.add_tallies();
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

    #[inline]
    pub fn append(&self, claim: Claim<'_>, record: &[u8]) -> Result<Lsn> {
        self.storage.append(claim, record).inspect(|&lsn| self.schedule.note_growth(lsn))
    }
}

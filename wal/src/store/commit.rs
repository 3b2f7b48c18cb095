//! Turns what a change has staged into changed pages and one log record.
//!
//! All of it happens inside the gate. The record is encoded first, images included, so whatever can
//! be refused is refused before a page changes. From then on a failure poisons the store.

pub(super) mod admission;
pub(super) mod callback;
pub(super) mod holds;

use pagecache::Lsn;

use super::Change;
use super::encoder::{CHECK_BYTES_MAX, Encoder, put_check};
use super::error::{Result, StoreError};
use super::gate::Shard;
use super::record::Edit;
use super::scratch::{Scratch, Slot};
use super::shared::{PoisonOnUnwind, Shared};
use crate::RECORD_BYTES_MAX;
use crate::checksum::crc;
use crate::log::Claim;

impl Change<'_> {
    /// Leaves the staged edits for the caller to clear.
    pub(super) fn commit_staged(&mut self) -> Result<Lsn> {
        if self.is_staged() {
            match self.latches {
                None => self.admit()?,
                Some(_) => admission::admit_step(&self.store.shared, self.step_bytes)?,
            }
        }
        self.commit_unpaced()
    }

    /// The same for a change that has been admitted.
    pub(super) fn commit_unpaced(&mut self) -> Result<Lsn> {
        if let Some(mistake) = self.scratch.mistake.take() {
            return Err(mistake);
        }
        if !self.is_staged() {
            return Ok(self.seen);
        }
        let logged = Commit { shared: &self.store.shared, scratch: &mut self.scratch }.run()?;
        self.seen = logged.unwrap_or(self.seen);
        Ok(self.seen)
    }
}

/// Whether a page's position lies past the end of the log.
#[inline]
pub(super) fn is_ahead(shared: &Shared, inside: &Shard, page_lsn: Lsn) -> bool {
    page_lsn > inside.reached() && page_lsn > shared.log.end()
}

struct Commit<'c, 'a> {
    shared: &'c Shared,
    scratch: &'c mut Scratch<'a>,
}

#[inline]
fn slot<'c, 'a>(slots: &'c mut [Option<Slot<'a>>], at: u32) -> &'c mut Slot<'a> {
    slots[at as usize].as_mut().expect("a page stays latched while it is in a commit")
}

impl Commit<'_, '_> {
    /// Returns the record's end, or `None` if nothing had to be logged.
    #[inline(always)]
    fn run(mut self) -> Result<Option<Lsn>> {
        let shared = self.shared;
        if self.scratch.in_commit.len() > 1 {
            self.scratch.in_commit.sort_unstable_by_key(|held| held.serial);
        }
        let inside = shared.gate.enter(self.scratch.shard);
        shared.check_writable()?;
        let is_logged = self.encode(&inside)?;
        let size = self.check_size()?;
        let claim = is_logged.then(|| shared.claim(size)).transpose()?;

        let unwinding = PoisonOnUnwind(shared);
        let applied = self.apply();
        unwinding.disarm();
        applied.map_err(|error| shared.poison(error))?;

        let lsn = claim.map(|claim| self.log(&inside, claim)).transpose()?;
        for delta in &self.scratch.deltas {
            delta.file.add(delta.tally, delta.amount);
        }
        Ok(lsn)
    }

    /// Checks and encodes everything, and says whether the record changes anything that is logged.
    #[inline(always)]
    fn encode(&mut self, inside: &Shard) -> Result<bool> {
        let Scratch { slots, deltas, record, in_commit, staged, bytes, .. } = &mut *self.scratch;
        record.clear();
        let mut encoder = Encoder::new(record);
        let mut is_logged = false;
        for held in in_commit {
            let slot = slot(slots, held.slot);
            slot.file.check_has(slot.id.page())?;
            if slot.file.is_logged() {
                slot.place = list_page(self.shared, inside, &mut encoder, slot)?;
                is_logged |= slot.is_stamped();
            }
        }
        for staged in staged {
            let (edit, source) = staged.edit(bytes);
            let source = source.map(|at| slot(slots, at).place);
            let target = slot(slots, staged.target);
            if let Edit::Op(_) = edit {
                target.file.check_has_redo()?;
            }
            if target.file.is_logged() {
                encoder.select(target.place, target.id.file());
                encoder.edit(edit, source);
            }
        }
        for delta in deltas {
            delta.file.check_exists()?;
            if delta.file.is_logged() {
                encoder.tally(delta.file.id, delta.tally, delta.amount);
                is_logged = true;
            }
        }
        Ok(is_logged)
    }

    /// Returns the most bytes that the record can take.
    #[inline]
    fn check_size(&self) -> Result<usize> {
        let Scratch { record, in_commit, .. } = &*self.scratch;
        let checks = if self.shared.options.checking { in_commit.len() } else { 0 };
        let size = record.len() + checks * CHECK_BYTES_MAX;
        if size > RECORD_BYTES_MAX {
            return Err(StoreError::ChangeTooLarge {
                size,
                limit: RECORD_BYTES_MAX,
                unit: "bytes",
            });
        }
        Ok(size)
    }

    #[inline(always)]
    fn apply(&mut self) -> Result<()> {
        for held in &self.scratch.in_commit {
            let slot = slot(&mut self.scratch.slots, held.slot);
            if slot.blank {
                slot.guard.body_mut().fill(0);
            }
        }
        for staged in &self.scratch.staged {
            let (edit, source) = staged.edit(&self.scratch.bytes);
            let (target, source) = match source {
                None => (slot(&mut self.scratch.slots, staged.target), None),
                Some(source) => {
                    match self
                        .scratch
                        .slots
                        .get_disjoint_mut([staged.target as usize, source as usize])
                    {
                        Ok([Some(target), Some(source)]) => (target, Some(&*source.guard)),
                        _ => unreachable!("staging checks that both pages are held, and differ"),
                    }
                }
            };
            let applied = edit.apply(target.file.redo.as_deref(), target.guard.body_mut(), source);
            applied.map_err(|cause| StoreError::BadOp { page: target.id, cause })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn log(&mut self, inside: &Shard, claim: Claim<'_>) -> Result<Lsn> {
        if self.shared.options.checking {
            self.add_checks();
        }
        let lsn = self.shared.append(claim, &self.scratch.record)?;
        inside.note_reached(lsn);
        for held in &self.scratch.in_commit {
            let slot = slot(&mut self.scratch.slots, held.slot);
            if slot.is_stamped() && slot.file.is_logged() {
                // A source is stamped too, or each op that read it would log its image again.
                slot.guard.body_mut();
                slot.guard.set_lsn(lsn);
            }
        }
        Ok(lsn)
    }

    #[cold]
    fn add_checks(&mut self) {
        for held in &self.scratch.in_commit {
            let slot = slot(&mut self.scratch.slots, held.slot);
            if slot.is_stamped() && slot.file.is_logged() {
                put_check(&mut self.scratch.record, slot.place, crc(&*slot.guard));
            }
        }
    }
}

/// Lists a page in the record, with its image if replay could not otherwise rebuild it.
#[inline(always)]
fn list_page(
    shared: &Shared,
    inside: &Shard,
    encoder: &mut Encoder<'_, Vec<u8>>,
    slot: &Slot<'_>,
) -> Result<u32> {
    if slot.is_stamped() && !slot.blank {
        let lsn = slot.guard.lsn();
        if lsn <= inside.redo() {
            return Ok(list_with_image(shared, encoder, slot));
        }
        if is_ahead(shared, inside, lsn) {
            return Err(StoreError::PageAhead { page: slot.id, lsn });
        }
    }
    Ok(encoder.page(slot.id, slot.blank))
}

#[cold]
fn list_with_image(shared: &Shared, encoder: &mut Encoder<'_, Vec<u8>>, slot: &Slot<'_>) -> u32 {
    let before = encoder.bytes();
    let place = encoder.imaged_page(slot.id, &slot.guard);
    let bytes = (encoder.bytes() - before) as u64;
    shared.counters.image_bytes.add(bytes);
    shared.schedule.discount_images(bytes);
    place
}

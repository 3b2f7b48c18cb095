//! How a [`WriteSet`] goes through the pipeline.

use pagecache::Lsn;

use super::admission::Ticket;
use super::pipeline::{Commit, Edits, Encoded, Pipeline};
use super::staged::{slot, slot_mut};
use super::write_set::WriteSet;
use crate::checksum::crc;
use crate::store::error::{Result, StoreError};
use crate::store::format::{CHECK_BYTES_MAX, Edit, Encoder, put_check};

impl WriteSet<'_> {
    /// Returns the record's end, or `None` if nothing had to be logged. Leaves the set staged.
    pub fn commit(&mut self, pipeline: &Pipeline, ticket: &mut Ticket) -> Result<Option<Lsn>> {
        self.check()?;
        pipeline.commit(ticket, self)
    }
}

impl Edits for WriteSet<'_> {
    #[inline(always)]
    fn encode(&mut self, commit: &Commit<'_>) -> Result<Encoded> {
        let (slots, buffers) = (&mut self.slots[..], &mut *self.buffers);
        if buffers.in_commit.len() > 1 {
            buffers.in_commit.sort_unstable_by_key(|held| held.serial);
        }
        buffers.record.clear();
        let (mut encoder, mut is_logged) = (Encoder::new(&mut buffers.record), false);
        for held in &buffers.in_commit {
            let page = slot_mut(slots, held.slot);
            page.file.check_has(page.id.page())?;
            page.place = encoder.pages();
            is_logged |= page.is_stamped();
            let (lsn, is_read) = (page.guard.lsn(), page.is_stamped() && !page.blank);
            if is_read && commit.needs_image(lsn) {
                commit.count_image(encoder.imaged_page(page.id, &page.guard));
            } else if is_read && commit.is_ahead(lsn) {
                return Err(StoreError::PageAhead { page: page.id, lsn });
            } else if page.file.is_logged() {
                encoder.page(page.id, page.blank);
            }
        }
        for staged in &buffers.staged {
            let (target, (edit, source)) =
                (slot(slots, staged.target), staged.edit(&buffers.bytes));
            if let Edit::Op(_) = edit {
                target.file.check_has_redo()?;
            }
            if target.file.is_logged() {
                encoder.select(target.place, target.id.file());
                encoder.edit(edit, source.map(|at| slot(slots, at).place));
            }
        }
        for &(file, tally, delta) in &self.deltas {
            file.check_exists()?;
            if file.is_logged() {
                encoder.tally(file.id, tally, delta);
                is_logged = true;
            }
        }
        let checks = if self.checking { buffers.in_commit.len() } else { 0 };
        let size = buffers.record.len() + checks * CHECK_BYTES_MAX;
        Ok(if is_logged { Encoded::Logged(size) } else { Encoded::Unlogged })
    }

    #[inline(always)]
    fn apply(&mut self) -> Result<&[u8]> {
        let (slots, buffers) = (&mut self.slots[..], &mut *self.buffers);
        for held in &buffers.in_commit {
            let page = slot_mut(slots, held.slot);
            if page.blank {
                page.guard.body_mut().fill(0);
            }
        }
        for staged in &buffers.staged {
            let (edit, source) = staged.edit(&buffers.bytes);
            let (target, source) = match source.map(|at| [staged.target as usize, at as usize]) {
                None => (slot_mut(slots, staged.target), None),
                Some(both) => match slots.get_disjoint_mut(both) {
                    Ok([Some(target), Some(source)]) => (target, Some(&*source.guard)),
                    _ => unreachable!("staging checks that both pages are held, and differ"),
                },
            };
            let applied = edit.apply(target.file.redo.as_deref(), target.guard.body_mut(), source);
            applied.map_err(|cause| StoreError::BadOp { page: target.id, cause })?;
        }
        if self.checking {
            let pages = buffers.in_commit.iter().map(|held| slot(slots, held.slot));
            for page in pages.filter(|page| page.is_stamped()) {
                put_check(&mut buffers.record, page.place, crc(&*page.guard));
            }
        }
        Ok(&buffers.record)
    }

    /// A source is stamped too, or each op that read it would log its image again.
    #[inline]
    fn stamp(&mut self, lsn: Lsn) {
        for held in &self.buffers.in_commit {
            let page = slot_mut(&mut self.slots, held.slot);
            if page.is_stamped() {
                debug_assert!(page.blank || page.guard.lsn() < lsn, "a page's position only rises");
                page.guard.set_lsn(lsn);
            }
        }
    }

    #[inline]
    fn add_tallies(&self) {
        self.deltas.iter().for_each(|&(file, tally, delta)| file.add(tally, delta));
    }
}

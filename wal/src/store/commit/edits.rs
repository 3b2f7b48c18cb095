//! The steps that the pipeline takes with a [`WriteSet`].

use pagecache::Lsn;

use super::buffers::Buffers;
use super::staged::{Delta, Role, Slot, slot, slot_mut};
use super::write_set::WriteSet;
use crate::checksum::crc;
use crate::store::checkpoint::{Inside, Schedule};
use crate::store::error::{Result, StoreError};
use crate::store::format::{CHECK_BYTES_MAX, Encoder, put_check};
use crate::store::storage::Storage;

/// A write set on its way through the pipeline, which calls the methods in their order.
pub struct Commit<'s, 'a> {
    storage: &'s Storage,
    slots: &'s mut [Option<Slot<'a>>],
    deltas: &'s [Delta<'a>],
    buffers: &'s mut Buffers,
    has_blanks: bool,
}

impl<'s, 'a> Commit<'s, 'a> {
    #[inline]
    pub fn new(storage: &'s Storage, set: &'s mut WriteSet<'a>) -> Self {
        let WriteSet { slots, deltas, buffers, .. } = set;
        Self { storage, slots, deltas, buffers, has_blanks: false }
    }

    /// Makes the record, and checks that the files still have all that it names. Returns the most
    /// bytes that it will take, or `None` if only unlogged files change.
    ///
    /// Pages are listed in latch order, and each edit follows as soon as its pages are listed. So
    /// edits that were staged in latch order need not select their pages.
    #[inline]
    pub fn encode(&mut self, inside: &Inside<'_>, schedule: &Schedule) -> Result<Option<usize>> {
        let Buffers { in_commit, staged, bytes, record, marks, .. } = self.buffers;
        if in_commit.len() > 1 {
            in_commit.sort_unstable_by_key(|held| held.serial);
        }
        record.clear();
        let (mut encoder, mut is_logged) = (Encoder::new(record), false);
        let mut waiting = &staged[..];
        for held in &*in_commit {
            let page = slot_mut(self.slots, held.slot);
            page.file.check_has(page.id.page())?;
            self.has_blanks |= page.blank;
            if page.file.is_logged() {
                page.place = encoder.pages();
                is_logged |= page.is_stamped();
                let (lsn, is_read) = (page.guard.lsn(), page.role == Role::Edited && !page.blank);
                if is_read && lsn <= inside.images_to() {
                    // Replay could not rebuild it from the records since the redo point, or
                    // could not roll it back.
                    let bytes = encoder.imaged_page(page.id, &page.guard) as u64;
                    self.storage.counters.image_bytes.add(bytes);
                    schedule.discount_images(bytes);
                } else if is_read && lsn > inside.reached() && lsn > self.storage.log.end() {
                    return Err(StoreError::PageAhead { page: page.id, lsn });
                } else {
                    encoder.page(page.id, page.blank);
                }
            }
            while let [next, rest @ ..] = waiting
                && next.last_serial <= held.serial
            {
                let target = slot(self.slots, next.target);
                if target.file.is_logged() {
                    encoder.select(target.place, target.id.file());
                    match next.source.map(|at| slot(self.slots, at).place) {
                        None => encoder.edit(&bytes[next.item.clone()]),
                        Some(source) => {
                            encoder.op_from(source, &bytes[next.bytes_at..next.item.end])
                        }
                    }
                }
                waiting = rest;
            }
        }
        debug_assert!(waiting.is_empty(), "each edit's pages are in the commit");
        for &(file, tally, delta) in self.deltas {
            file.check_exists()?;
            if file.is_logged() {
                encoder.tally(file.id, tally, delta);
                is_logged = true;
            }
        }
        if !marks.is_empty() {
            is_logged |= marks.encode(&mut encoder)?;
        }
        let checks = if self.storage.settings.checking { in_commit.len() } else { 0 };
        Ok(is_logged.then_some(record.len() + checks * CHECK_BYTES_MAX))
    }

    /// Changes the pages, and returns the whole record.
    #[inline]
    pub fn apply(&mut self) -> Result<&[u8]> {
        let (slots, buffers) = (&mut *self.slots, &mut *self.buffers);
        if self.has_blanks {
            for held in &buffers.in_commit {
                let page = slot_mut(slots, held.slot);
                if page.blank {
                    page.guard.body_mut().fill(0);
                }
            }
        }
        for staged in &buffers.staged {
            let edit = staged.head.with(&buffers.bytes[staged.bytes_at..staged.item.end]);
            let (target, source) =
                match staged.source.map(|at| [staged.target as usize, at as usize]) {
                    None => (slot_mut(slots, staged.target), None),
                    Some(both) => match slots.get_disjoint_mut(both) {
                        Ok([Some(target), Some(source)]) => (target, Some(&*source.guard)),
                        _ => unreachable!("staging checks that both pages are held, and differ"),
                    },
                };
            let applied = edit.apply(target.file.redo.as_deref(), target.guard.body_mut(), source);
            applied.map_err(|cause| StoreError::BadOp { page: target.id, cause })?;
        }
        if self.storage.settings.checking {
            let pages = buffers.in_commit.iter().map(|held| slot(slots, held.slot));
            for page in pages.filter(|page| page.is_stamped()) {
                put_check(&mut buffers.record, page.place, crc(&*page.guard));
            }
        }
        Ok(&buffers.record)
    }

    /// Gives the changed pages the record's position. A source gets it too, or each op that read it
    /// would log its image again.
    #[inline(always)]
    pub fn stamp(&mut self, lsn: Lsn) {
        for held in &self.buffers.in_commit {
            let page = slot_mut(self.slots, held.slot);
            if page.is_stamped() {
                debug_assert!(page.blank || page.guard.lsn() < lsn, "a page's position only rises");
                page.guard.set_lsn(lsn);
            }
        }
    }

    #[inline(always)]
    pub fn update_files(&self) {
        if !self.buffers.marks.is_empty() {
            self.buffers.marks.apply();
        }
        for &(file, tally, delta) in self.deltas {
            file.add(tally, delta);
        }
    }
}

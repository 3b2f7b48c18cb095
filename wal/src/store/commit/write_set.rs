//! What a change holds and has staged.

use std::iter;
use std::mem::{self, ManuallyDrop};

use pagecache::{Body, PageCopy, PageId, ReadGuard, WriteGuard};
use recycle_vec::VecExt;

use super::buffers::{Buffers, Reused, reuse};
use super::marks::Marks;
use super::shared_latches::SharedLatches;
use super::staged::{Delta, Held, Parked, Role, Slot, Staged};
use crate::store::error::{Result, StoreError};
use crate::store::files::FileState;
use crate::store::format::{EditHead, Tally, write_fits};

/// Up to this many slots are searched one by one.
const SEARCHED_SLOTS_MAX: usize = 16;

/// Staging never fails: it notes a mistake, and the commit reports that.
pub struct WriteSet<'a> {
    /// The drop takes its memory, and need not look at what is left.
    pub(super) slots: ManuallyDrop<Vec<Option<Slot<'a>>>>,
    pub(super) deltas: Vec<Delta<'a>>,
    pub(super) buffers: Reused,
    shared: Option<Box<SharedLatches<'a>>>,
}

impl<'a> WriteSet<'a> {
    #[inline]
    pub fn new() -> Self {
        let mut buffers = reuse();
        let (slots, deltas) = buffers.spare.take().unwrap_or_default();
        Self { slots: ManuallyDrop::new(slots), deltas, buffers, shared: None }
    }

    /// How many pages it holds.
    #[inline]
    pub fn held(&self) -> usize {
        let shared = self.shared.as_ref().map_or(0, |shared| shared.len());
        self.slots.len() - self.buffers.free_slots.len() + shared
    }

    pub fn has_shared(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.len() > 0)
    }

    #[inline]
    pub fn find_shared(&self, id: PageId) -> Option<Held> {
        self.shared.as_ref()?.find(id)
    }

    pub fn insert_shared(&mut self, guard: ReadGuard<'a>) -> Held {
        self.buffers.latched += 1;
        self.shared.get_or_insert_default().insert(guard, self.buffers.latched)
    }

    /// The page, under a latch of either kind.
    #[inline]
    pub fn page(&self, held: Held) -> &Body {
        match self.get(held) {
            Some(slot) => &slot.guard,
            None => self.shared_page(held).unwrap_or_else(|| not_held()),
        }
    }

    #[cold]
    pub fn shared_page(&self, held: Held) -> Option<&Body> {
        self.shared.as_ref()?.get(held).map(|guard| &**guard)
    }

    /// Releases all pages, of which none has edits, and keeps their slots. They come in latch order.
    pub fn park(&mut self) -> Vec<Parked<'a>> {
        let slots = (0..).zip(&mut *self.slots).filter_map(|(at, slot)| Some((at, slot.take()?)));
        let mut parked = Vec::from_iter(slots.map(|(slot, page)| {
            let Slot { guard, file, id, serial, blank, .. } = page;
            let contents = (!blank).then(|| PageCopy::new(id, guard.lsn(), &guard));
            Parked { held: Held { serial, slot }, file, id, contents }
        }));
        parked.sort_unstable_by_key(|page| page.held.serial);
        parked
    }

    pub fn unpark(
        &mut self,
        Parked { held, file, id, contents }: Parked<'a>,
        guard: WriteGuard<'a>,
    ) {
        let (serial, role, blank) = (held.serial, Role::None, contents.is_none());
        self.slots[held.slot as usize] =
            Some(Slot { guard, file, id, serial, place: 0, role, blank });
    }

    pub fn find(&mut self, id: PageId) -> Option<Held> {
        let mut held =
            self.slots.iter().zip(0..).filter_map(|(it, at)| Some((it.as_ref()?.id, at)));
        let slot = if self.slots.len() <= SEARCHED_SLOTS_MAX {
            held.find(|&(page, _)| page == id)?.1
        } else {
            if self.buffers.index.is_empty() {
                self.buffers.index.extend(held);
            }
            *self.buffers.index.get(&id)?
        };
        Some(Held { serial: self.slots[slot as usize].as_ref()?.serial, slot })
    }

    #[inline(always)]
    pub fn insert(&mut self, guard: WriteGuard<'a>, file: &'a FileState, id: PageId) -> Held {
        debug_assert!(guard.id() == id && id.file() == file.id, "a page is held with its own file");
        // Nothing below panics. A guard that might have to be dropped would go through the stack,
        // and copying it from there stalls the processor for a tenth of a small commit.
        let guard = ManuallyDrop::new(guard);
        let buffers = &mut **self.buffers;
        buffers.latched += 1;
        let serial = buffers.latched;
        let (role, blank) = (Role::None, false);
        let slot = || {
            let guard = ManuallyDrop::into_inner(guard);
            Some(Slot { guard, file, id, serial, place: 0, role, blank })
        };
        let at = match buffers.free_slots.pop() {
            Some(at) => {
                self.slots[at as usize] = slot();
                at
            }
            None => {
                self.slots.extend(iter::once_with(slot));
                self.slots.len() as u32 - 1
            }
        };
        if !buffers.index.is_empty() {
            buffers.index.insert(id, at);
        }
        Held { serial, slot: at }
    }

    /// Releases a page, unless an edit or a touch has been staged for it.
    #[inline]
    pub fn release(&mut self, held: Held) {
        let Some(&Slot { id, role, blank, .. }) = self.get(held) else {
            return self.release_shared(held);
        };
        if role != Role::None {
            return;
        }
        let buffers = &mut **self.buffers;
        if blank {
            buffers.in_commit.retain(|&other| other != held);
        }
        if !buffers.index.is_empty() {
            buffers.index.remove(&id);
        }
        self.slots[held.slot as usize] = None;
        buffers.free_slots.push(held.slot);
        if buffers.free_slots.len() == self.slots.len() {
            // Or each search would go through them all, to find the index empty.
            self.slots.clear();
            buffers.free_slots.clear();
        }
    }

    #[cold]
    fn release_shared(&mut self, held: Held) {
        if !self.shared.as_mut().is_some_and(|shared| shared.release(held)) {
            not_held();
        }
    }

    /// Only dropping it may follow.
    #[inline]
    pub fn release_all(&mut self) {
        self.shared = None;
        self.slots.clear();
    }

    /// Whether a commit would have anything to do.
    #[inline]
    pub fn is_staged(&self) -> bool {
        !(self.buffers.in_commit.is_empty()
            && self.deltas.is_empty()
            && self.buffers.marks.is_empty())
    }

    #[inline]
    pub fn get(&self, held: Held) -> Option<&Slot<'a>> {
        self.slots.get(held.slot as usize)?.as_ref().filter(|slot| slot.serial == held.serial)
    }

    #[inline]
    pub fn slot(&self, held: Held) -> &Slot<'a> {
        self.get(held).unwrap_or_else(|| not_held())
    }

    #[inline]
    pub fn op(&mut self, held: Held, parts: &[&[u8]]) {
        self.stage(held, None, EditHead::Op, parts);
    }

    pub fn op_from(&mut self, held: Held, source: Held, parts: &[&[u8]]) {
        if held == source {
            self.note_invalid("an op's source is its own page");
        } else if self.slot(held).file.is_logged() && !self.slot(source).file.is_logged() {
            self.note_invalid("a logged op reads an unlogged page");
        } else {
            self.enlist(source).role = Role::Edited;
            self.stage(held, Some(source), EditHead::Op, parts);
        }
    }

    pub fn write(&mut self, held: Held, offset: usize, bytes: &[u8]) {
        if !write_fits(offset, bytes.len()) {
            return self.note_invalid("a write exceeds its page");
        }
        self.stage(held, None, EditHead::Write { offset: offset as u16 }, &[bytes]);
    }

    pub fn redirect(&mut self, from: Held, to: Held) {
        if from == to || self.slot(from).id.file() != self.slot(to).id.file() {
            return self.note_invalid("edits are redirected to no other page of their file");
        } else if self.buffers.staged.iter().any(|edit| edit.source.is_some()) {
            return self.note_invalid("edits are redirected after an op with a source");
        } else if self.slot(from).role != Role::Edited {
            return;
        }
        for edit in self.buffers.staged.iter_mut().filter(|edit| edit.target == from.slot) {
            (edit.target, edit.last_serial) = (to.slot, to.serial);
        }
        self.enlist(from).role = Role::Touched;
        self.enlist(to).role = Role::Edited;
    }

    pub fn blank(&mut self, held: Held) {
        if self.slot(held).role == Role::Edited {
            self.stage(held, None, EditHead::Clear, &[]);
        } else {
            self.enlist(held).blank = true;
        }
    }

    /// Has a page that was to be blanked zeroed by the first edit instead, so that it gets an image.
    pub fn clear_by_edit(&mut self, held: Held) {
        self.stage(held, None, EditHead::Clear, &[]);
        self.buffers.staged.rotate_right(1);
        self.enlist(held).blank = false;
    }

    /// Takes the pages that are only to be zeroed out of the next commit.
    pub fn take_blanks(&mut self) -> Vec<Held> {
        let is_only_blank = |held: &mut Held| {
            let slot = self.slots[held.slot as usize].as_mut();
            slot.is_some_and(|slot| slot.role == Role::None && mem::take(&mut slot.blank))
        };
        self.buffers.in_commit.extract_if(.., is_only_blank).collect()
    }

    #[inline]
    pub fn touch(&mut self, held: Held) {
        let slot = self.enlist(held);
        if slot.role == Role::None {
            slot.role = Role::Touched;
        }
    }

    #[inline]
    pub fn tally(&mut self, file: &'a FileState, tally: Tally, amount: i64) {
        let mut recent = self.deltas.iter_mut().rev().take(Tally::COUNT);
        match recent.find(|delta| delta.1 == tally && std::ptr::eq(delta.0, file)) {
            Some((.., sum)) => *sum = sum.wrapping_add(amount),
            None if amount != 0 => self.deltas.push((file, tally, amount)),
            None => {}
        }
    }

    pub fn marks(&mut self) -> &mut Marks {
        &mut self.buffers.marks
    }

    #[cold]
    pub fn note_mistake(&mut self, mistake: StoreError) {
        self.buffers.mistake.get_or_insert_with(|| mistake.into());
    }

    fn note_invalid(&mut self, reason: &'static str) {
        self.note_mistake(StoreError::InvalidChange { reason });
    }

    /// Fails on the first mistake in staging, and forgets it.
    #[inline]
    pub fn check(&mut self) -> Result<()> {
        self.buffers.mistake.take().map_or(Ok(()), |mistake| Err(*mistake))
    }

    /// Forgets what is staged, and keeps the latches.
    pub fn unstage(&mut self) {
        for held in &self.buffers.in_commit {
            if let Some(slot) = &mut self.slots[held.slot as usize] {
                (slot.role, slot.blank) = (Role::None, false);
                slot.guard.finish_change();
            }
        }
        self.deltas.clear();
        self.buffers.clear_staged();
    }

    /// Makes a page part of the next commit.
    #[inline(always)]
    fn enlist(&mut self, held: Held) -> &mut Slot<'a> {
        let slot = self.slots.get_mut(held.slot as usize).and_then(Option::as_mut);
        let slot = slot.filter(|slot| slot.serial == held.serial).unwrap_or_else(|| not_held());
        if slot.role == Role::None && !slot.blank {
            self.buffers.in_commit.push(held);
        }
        slot
    }

    #[inline(always)]
    fn stage(&mut self, held: Held, source: Option<Held>, head: EditHead, parts: &[&[u8]]) {
        let slot = self.enlist(held);
        slot.role = Role::Edited;
        if let (EditHead::Op, Err(mistake)) = (head, slot.file.check_has_redo()) {
            self.note_mistake(mistake);
        }
        let Buffers { bytes, staged, .. } = &mut **self.buffers;
        let start = bytes.len();
        head.put(bytes, parts.iter().map(|part| part.len()).sum());
        let bytes_at = bytes.len();
        for part in parts {
            bytes.extend_from_slice(part);
        }
        let last_serial = held.serial.max(source.unwrap_or(held).serial);
        let (target, source, item) = (held.slot, source.map(|it| it.slot), start..bytes.len());
        staged.push(Staged { target, source, last_serial, head, item, bytes_at });
    }
}

impl Drop for WriteSet<'_> {
    #[inline]
    fn drop(&mut self) {
        // Releases the latches in fewer instructions than `clear`.
        while let Some(slot) = self.slots.pop() {
            if let Some(Slot { guard, .. }) = slot {
                drop(guard);
            }
        }
        let (slots, deltas) = (mem::take(&mut *self.slots), mem::take(&mut self.deltas));
        self.buffers.spare.get_or_insert((VecExt::recycle(slots), VecExt::recycle(deltas)));
    }
}

#[cold]
fn not_held() -> ! {
    panic!("the change does not hold this page, or not exclusively")
}

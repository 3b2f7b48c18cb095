//! What a change holds and has staged.

use std::mem;
use std::ops::Range;

use ahash::RandomState;
use hashbrown::HashMap;
use pagecache::{Counter, PageId, WriteGuard};

use super::catalog::FileState;
use super::error::StoreError;
use super::record::Edit;
use super::{Held, Tally};

/// A thread keeps no buffer that has grown past this.
pub(super) const KEPT_BYTES_MAX: usize = 1 << 20;
/// Up to this many slots are searched one by one.
const SEARCHED_SLOTS_MAX: usize = 16;

/// A page that a change holds.
pub(super) struct Slot<'a> {
    pub(super) guard: WriteGuard<'a>,
    pub(super) file: &'a FileState,
    pub(super) id: PageId,
    /// Rises in latch order, and tells a [`Held`] of this page from one of the slot's earlier pages.
    pub(super) serial: u64,
    /// Its place in the list of pages of the record that is being committed.
    pub(super) place: u32,
    pub(super) role: Role,
    /// Whether the next commit zeroes it first.
    pub(super) blank: bool,
}

/// What the next commit does with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    None,
    Touched,
    /// It is the target or the source of an edit.
    Edited,
}

impl<'a> Slot<'a> {
    #[inline]
    fn new(guard: WriteGuard<'a>, file: &'a FileState, id: PageId, serial: u64) -> Self {
        Self { guard, file, id, serial, place: 0, role: Role::None, blank: false }
    }

    #[inline]
    pub(super) fn is_in_commit(&self) -> bool {
        self.role != Role::None || self.blank
    }

    /// Whether replay depends on the page's contents, and so it takes the record's position.
    #[inline]
    pub(super) fn is_stamped(&self) -> bool {
        self.role == Role::Edited || self.blank
    }
}

pub(super) struct Delta<'a> {
    pub(super) file: &'a FileState,
    pub(super) tally: Tally,
    pub(super) amount: i64,
}

/// An edit that waits for the commit.
pub(super) struct Staged {
    pub(super) target: u32,
    pub(super) kind: StagedKind,
    /// Where its bytes are in [`Scratch::bytes`].
    pub(super) range: Range<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum StagedKind {
    Op,
    OpFrom { source: u32 },
    Write { offset: u16 },
    Clear,
}

impl Staged {
    /// The edit, and the slot of its source.
    #[inline]
    pub(super) fn edit<'b>(&self, bytes: &'b [u8]) -> (Edit<'b>, Option<u32>) {
        let bytes = &bytes[self.range.clone()];
        match self.kind {
            StagedKind::Op => (Edit::Op(bytes), None),
            StagedKind::OpFrom { source } => (Edit::Op(bytes), Some(source)),
            StagedKind::Write { offset } => (Edit::Write { offset, bytes }, None),
            StagedKind::Clear => (Edit::Clear, None),
        }
    }
}

pub(super) struct Scratch<'a> {
    /// The thread's shard of the gate and of tallies.
    pub(super) shard: usize,
    pub(super) slots: Vec<Option<Slot<'a>>>,
    pub(super) deltas: Vec<Delta<'a>>,
    pub(super) staged: Vec<Staged>,
    pub(super) bytes: Vec<u8>,
    /// The pages that are in the next commit.
    pub(super) in_commit: Vec<Held>,
    /// The first mistake in staging, which the commit reports.
    pub(super) mistake: Option<StoreError>,
    pub(super) record: Vec<u8>,
    /// The number of latches ever taken with this scratch.
    latched: u64,
    free_slots: Vec<u32>,
    /// The slot of each held page, once there are too many to search.
    index: HashMap<PageId, u32, RandomState>,
}

impl<'a> Scratch<'a> {
    pub(super) fn new() -> Self {
        Self {
            shard: Counter::shard(),
            slots: Vec::new(),
            deltas: Vec::new(),
            staged: Vec::new(),
            bytes: Vec::new(),
            in_commit: Vec::new(),
            mistake: None,
            record: Vec::new(),
            latched: 0,
            free_slots: Vec::new(),
            index: HashMap::default(),
        }
    }

    /// Drops all that it holds or borrows, on which the soundness of a
    /// [`Lease`](super::lease::Lease) rests, and says whether its memory is worth keeping.
    #[inline]
    pub(super) fn reset(&mut self) -> bool {
        self.slots.clear();
        self.clear_staged();
        self.free_slots.clear();
        if self.mistake.is_some() || !self.index.is_empty() {
            self.mistake = None;
            self.index.clear();
        }
        (self.record.capacity() | self.bytes.capacity()) <= KEPT_BYTES_MAX
    }

    /// Forgets what is staged, and keeps the latches.
    pub(super) fn unstage(&mut self) {
        for held in &self.in_commit {
            if let Some(slot) = &mut self.slots[held.slot as usize] {
                (slot.role, slot.blank) = (Role::None, false);
                slot.guard.finish_change();
            }
        }
        self.clear_staged();
    }

    /// Takes the pages that are only to be zeroed out of the next commit.
    pub(super) fn take_blanks(&mut self) -> Vec<Held> {
        let is_only_blank = |held: &mut Held| {
            let slot = self.slots[held.slot as usize].as_mut();
            slot.is_some_and(|slot| slot.role == Role::None && mem::take(&mut slot.blank))
        };
        self.in_commit.extract_if(.., is_only_blank).collect()
    }

    #[inline]
    pub(super) fn holds_nothing(&self) -> bool {
        self.slots.len() <= self.free_slots.len()
    }

    #[inline]
    fn clear_staged(&mut self) {
        self.deltas.clear();
        self.staged.clear();
        self.bytes.clear();
        self.in_commit.clear();
    }

    pub(super) fn find(&self, id: PageId) -> Option<Held> {
        let slot = if self.slots.len() <= SEARCHED_SLOTS_MAX {
            self.slots.iter().position(|slot| slot.as_ref().is_some_and(|slot| slot.id == id))?
        } else {
            *self.index.get(&id)? as usize
        };
        Some(Held { serial: self.slots[slot].as_ref()?.serial, slot: slot as u32 })
    }

    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        guard: WriteGuard<'a>,
        file: &'a FileState,
        id: PageId,
    ) -> Held {
        self.latched += 1;
        let serial = self.latched;
        let at = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.extend(std::iter::once_with(|| None));
            self.slots.len() as u32 - 1
        });
        // Built in place: copying a slot that was just written field by field stalls the processor.
        self.slots[at as usize].get_or_insert_with(|| Slot::new(guard, file, id, serial));
        if self.slots.len() > SEARCHED_SLOTS_MAX {
            self.add_to_index(at);
        }
        Held { serial, slot: at }
    }

    fn add_to_index(&mut self, newest: u32) {
        let new =
            if self.index.is_empty() { 0..self.slots.len() as u32 } else { newest..newest + 1 };
        self.index.extend(new.filter_map(|at| Some((self.slots[at as usize].as_ref()?.id, at))));
    }

    /// Releases a page, unless an edit or a touch has been staged for it.
    #[inline]
    pub(super) fn release(&mut self, held: Held) {
        let Slot { id, role, blank, .. } = *self.slot(held);
        if role != Role::None {
            return;
        }
        if blank {
            self.in_commit.retain(|&other| other != held);
        }
        if self.slots.len() > SEARCHED_SLOTS_MAX {
            self.index.remove(&id);
        }
        self.slots[held.slot as usize] = None;
        self.free_slots.push(held.slot);
    }

    #[inline]
    pub(super) fn slot(&self, held: Held) -> &Slot<'a> {
        match self.slots.get(held.slot as usize) {
            Some(Some(slot)) if slot.serial == held.serial => slot,
            _ => not_held(),
        }
    }

    /// Makes a page part of the next commit.
    #[inline]
    pub(super) fn enlist(&mut self, held: Held) -> &mut Slot<'a> {
        match self.slots.get_mut(held.slot as usize) {
            Some(Some(slot)) if slot.serial == held.serial => {
                if !slot.is_in_commit() {
                    self.in_commit.push(held);
                }
                slot
            }
            _ => not_held(),
        }
    }

    #[inline(always)]
    pub(super) fn stage(&mut self, held: Held, kind: StagedKind, parts: &[&[u8]]) {
        self.enlist(held).role = Role::Edited;
        let start = self.bytes.len();
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
        self.staged.push(Staged { target: held.slot, kind, range: start..self.bytes.len() });
    }
}

#[cold]
fn not_held() -> ! {
    panic!("the change does not hold this page")
}

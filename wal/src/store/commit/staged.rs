//! The pages that a change holds, and what it means to do to them.

use std::ops::Range;

use pagecache::{PageCopy, PageId, WriteGuard};

use crate::store::files::FileState;
use crate::store::format::{EditHead, Tally};

/// A page that a [`Change`](crate::Change) has latched. Using it after its release, or with another
/// change, is a bug, for which that change panics if it notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    /// Rises in latch order, and tells the pages apart that have had one slot.
    pub(super) serial: u64,
    pub(super) slot: u32,
}

/// A page that a change holds.
pub struct Slot<'a> {
    pub guard: WriteGuard<'a>,
    pub file: &'a FileState,
    pub id: PageId,
    pub serial: u64,
    /// Its place in the list of pages of the record that is being committed.
    pub place: u32,
    pub role: Role,
    /// Whether the next commit zeroes it first.
    pub blank: bool,
}

/// A page that a change has let go of, and will latch again.
pub struct Parked<'a> {
    pub held: Held,
    pub file: &'a FileState,
    pub id: PageId,
    /// `None` if it is to be blanked.
    pub contents: Option<PageCopy>,
}

const STAYS_LATCHED: &str = "a page stays latched while it is in a commit";

#[inline]
pub fn slot<'s, 'a>(slots: &'s [Option<Slot<'a>>], at: u32) -> &'s Slot<'a> {
    slots[at as usize].as_ref().expect(STAYS_LATCHED)
}

#[inline]
pub fn slot_mut<'s, 'a>(slots: &'s mut [Option<Slot<'a>>], at: u32) -> &'s mut Slot<'a> {
    slots[at as usize].as_mut().expect(STAYS_LATCHED)
}

/// What the next commit does with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    None,
    Touched,
    /// It is the target or the source of an edit.
    Edited,
}

impl Slot<'_> {
    /// Whether replay depends on the page's contents, and so it takes the record's position.
    #[inline]
    pub fn is_stamped(&self) -> bool {
        (self.role == Role::Edited || self.blank) && self.file.is_logged()
    }
}

/// An edit that waits for the commit.
pub struct Staged {
    pub target: u32,
    pub source: Option<u32>,
    /// The serial of its target or its source, whichever was latched later.
    pub last_serial: u64,
    pub head: EditHead,
    /// Where its item is among those of all edits.
    pub item: Range<usize>,
    /// Where its own bytes begin, which end the item.
    pub bytes_at: usize,
}

/// What waits to be added to a tally.
pub type Delta<'a> = (&'a FileState, Tally, i64);

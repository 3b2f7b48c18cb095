//! A bucket under an exclusive latch: looking through its chain, and making room in it.
//!
//! The latch on the primary page guards the bucket's overflow and list pages too, so those can be
//! latched in any order and let go again. A chain of any length needs only a few frames.

use pagecache::PageNo;
use smallvec::{SmallVec, smallvec};
use wal::{Change, Held};

use super::edit::Edit;
use crate::core::{Core, Latched};
use crate::error::Result;
use crate::format::Malformed;
use crate::format::chain::{ChainPage, Room, load_of};
use crate::format::entry::{Payload, Stub};
use crate::format::list::ListPage;
use crate::format::ops::Stage;
use crate::format::slots::{Slot, Tag};
use crate::trail::Trail;
use crate::upkeep::space::Role;
use crate::upkeep::step::Step;

pub(crate) struct Chain<'c, 'a> {
    pub core: &'a Core,
    pub change: &'c mut Change<'a>,
    /// The pages that stay latched, the primary first, with the room that is not spoken for.
    kept: SmallVec<[(Latched, Room); 4]>,
    /// The last page, once a survey has reached it.
    tail: Latched,
}

/// What a survey should keep latched, besides the stub's page and the last page.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wants<'e> {
    /// The pages with values that these may remove.
    pub edits: &'e [Edit<'e>],
    /// A page with room for an entry of this size.
    pub room: Option<usize>,
}

/// What a bucket holds for one key.
#[derive(Default)]
pub(crate) struct Survey {
    /// The values in the chain's own pages that were wanted.
    pub values: SmallVec<[Inline; 2]>,
    pub inline_count: usize,
    pub inline_load: i64,
    pub stub: Option<StubAt>,
}

#[derive(Clone, Copy)]
pub(crate) struct Inline {
    pub held: Held,
    pub slot: Slot,
    pub value_offset: usize,
    pub value_bytes: usize,
    pub load: i64,
}

/// A copy of a stub, and where it is. Adding an entry to its page or packing it may move it.
#[derive(Clone, Copy)]
pub(crate) struct StubAt {
    pub stub: Stub,
    pub at: Latched,
    pub slot: Slot,
    pub offset: usize,
    pub load: i64,
}

impl<'c, 'a> Chain<'c, 'a> {
    #[inline]
    pub fn new(core: &'a Core, change: &'c mut Change<'a>, primary: Latched) -> Self {
        let room = ChainPage::of(change.page(primary.held)).room();
        Self { core, change, kept: smallvec![(primary, room)], tail: primary }
    }

    #[inline]
    pub fn primary(&self) -> Latched {
        self.kept[0].0
    }

    #[inline]
    pub fn page(&self, latched: Latched) -> &ChainPage {
        ChainPage::of(self.change.page(latched.held))
    }

    pub fn list_page(&self, latched: Latched, id: u64) -> Result<&ListPage> {
        ListPage::of(self.change.page(latched.held), id).map_err(self.core.corrupt(latched.page))
    }

    /// Starts a step that a standby replays with the bucket's readers shut out, as they are here.
    pub fn step(&mut self) -> Step<'_, 'a> {
        self.change.touch(self.primary().held);
        Step::new(self.core, self.change)
    }

    /// Latches a page of the chain.
    pub fn latch(&mut self, page: PageNo) -> Result<Latched> {
        if let Some((kept, _)) = self.kept.iter().find(|(kept, _)| kept.page == page) {
            return Ok(*kept);
        }
        let latched = self.core.latch(self.change, page)?;
        ChainPage::overflow(self.change.page(latched.held)).map_err(self.core.corrupt(page))?;
        Ok(latched)
    }

    /// Latches a page of list `id`.
    pub fn latch_list(&mut self, trail: &mut Trail, page: PageNo, id: u64) -> Result<Latched> {
        let latched = self.core.latch(self.change, trail.follow(self.core, page)?)?;
        self.list_page(latched, id)?;
        Ok(latched)
    }

    pub fn trail(&self) -> Trail {
        Trail::new(self.primary().page)
    }

    /// Lets go of a page, unless it is kept.
    pub fn release(&mut self, latched: Latched) {
        if !self.is_kept(latched) {
            self.change.release(latched.held);
        }
    }

    /// Lets go of all pages but the primary, and forgets what was spoken for.
    pub fn reset(&mut self) {
        self.kept.drain(1..).for_each(|(kept, _)| self.change.release(kept.held));
        self.tail = self.primary();
        self.kept[0].1 = self.page(self.tail).room();
    }

    #[inline]
    fn is_kept(&self, latched: Latched) -> bool {
        self.kept.iter().any(|(kept, _)| kept.page == latched.page)
    }

    /// Shows `visit` each page in turn, and keeps those for which it returns true.
    #[inline]
    pub fn walk(
        &mut self,
        mut visit: impl FnMut(&Self, Latched) -> Result<bool, Malformed>,
    ) -> Result<()> {
        let (mut at, mut trail) = (self.primary(), self.trail());
        loop {
            let keep = visit(self, at).map_err(self.core.corrupt(at.page))?;
            let next = self.page(at).next();
            if !self.is_kept(at) {
                match keep {
                    true => self.kept.push((at, self.page(at).room())),
                    false => self.change.release(at.held),
                }
            }
            let Some(next) = next else { return Ok(()) };
            at = self.latch(trail.follow(self.core, next)?)?;
        }
    }

    /// Searches the whole chain: a hole in an early page says nothing about later ones.
    #[inline]
    pub fn survey(&mut self, tag: Tag, key: &[u8], wants: Wants<'_>) -> Result<Survey> {
        let (mut survey, mut tail) = (Survey::default(), self.tail);
        let mut needs_room =
            wants.room.filter(|&size| !self.kept.iter().any(|&(_, mut room)| room.take(size)));
        self.walk(|chain, at| {
            let page = chain.page(at);
            let mut keep = page.next().is_none();
            tail = at;
            for found in page.find(tag, key) {
                let found = found?;
                let (slot, offset, load) =
                    (found.slot, found.payload_offset, load_of(found.bytes.len()));
                match found.entry.payload {
                    Payload::Stub(&stub) => {
                        survey.stub = Some(StubAt { stub, at, slot, offset, load });
                        keep = true;
                    }
                    Payload::Value(value) => {
                        survey.inline_count += 1;
                        survey.inline_load += load;
                        if wants.edits.iter().any(|edit| edit.may_remove(value)) {
                            let (held, value_bytes) = (at.held, value.len());
                            survey.values.push(Inline {
                                held,
                                slot,
                                value_offset: offset,
                                value_bytes,
                                load,
                            });
                            keep = true;
                        }
                    }
                }
            }
            let has_room = |size: &mut usize| !chain.is_kept(at) && page.room().take(*size);
            Ok(needs_room.take_if(has_room).is_some() || keep)
        })?;
        self.tail = tail;
        Ok(survey)
    }

    /// Sets aside room for an entry of `size` bytes in a surveyed chain, lengthening it if need be.
    #[inline]
    pub fn place(&mut self, size: usize) -> Result<Held> {
        let roomy = self.kept.iter_mut().find_map(|(kept, room)| room.take(size).then_some(*kept));
        if let Some(roomy) = roomy {
            return Ok(roomy.held);
        }
        self.tail = self.link_new_page(self.tail, Role::Other)?;
        let mut room = Room::OF_EMPTY_PAGE;
        assert!(room.take(size), "an entry within the limit fits an empty page");
        self.kept.push((self.tail, room));
        Ok(self.tail.held)
    }

    /// Links an empty overflow page after `tail`, the last of the chain.
    pub fn link_new_page(&mut self, tail: Latched, role: Role) -> Result<Latched> {
        let mut step = self.step();
        let fresh = step.allocate(role)?;
        step.change.make_overflow(fresh.held);
        step.change.set_next(tail.held, Some(fresh.page));
        step.commit()?;
        Ok(fresh)
    }
}

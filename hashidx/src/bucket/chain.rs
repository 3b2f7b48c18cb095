//! A bucket under an exclusive latch: looking through its chain, and making room in it.

use pagecache::{Body, PageNo};
use smallvec::{SmallVec, smallvec};
use wal::{Change, Held};

use super::cycle_guard::CycleGuard;
use super::table::Buckets;
use crate::error::{Error, Result};
use crate::file::{DISK_FULL_RETRIES, IndexFile, Latched};
use crate::format::{ChainPage, HashRange, KeyHash, Malformed, Room, SlotSet, ops};
use crate::space::{Role, Space, Step};
use crate::values::{Appender, Garbage, Pages, Usage};

pub(crate) struct Chain<'c, 'a> {
    pub file: &'a IndexFile,
    pub change: &'c mut Change<'a>,
    space: &'a dyn Space,
    pub usage: &'a Usage,
    /// The pages that stay latched, the primary first, with the room that is not set aside.
    kept: SmallVec<[(Latched, Room); 4]>,
    /// The last page, once a search has reached it.
    tail: Latched,
}

impl Buckets {
    /// The chain of a primary page that `change` holds.
    #[inline]
    pub fn chain<'c, 'a>(&'a self, change: &'c mut Change<'a>, primary: Latched) -> Chain<'c, 'a> {
        let body = change.page(primary.held);
        debug_assert!(ChainPage::primary_range(body).is_some(), "a chain starts at a primary page");
        let room = ChainPage::of(body).room_for_inserts();
        let (file, space, usage) = (&self.file, &*self.space, &self.usage);
        Chain { file, change, space, usage, kept: smallvec![(primary, room)], tail: primary }
    }

    /// Latches each bucket in turn. It goes in scan order, so no split or merge hides an entry.
    pub fn for_each_chain(&self, mut visit: impl FnMut(&mut Chain) -> Result<()>) -> Result<()> {
        let mut next = Some(0);
        while let Some(place) = next {
            self.with_chain(KeyHash::at_place(place), |chain, range| {
                next = range.next_place();
                visit(chain)
            })?;
        }
        Ok(())
    }

    /// Latches the bucket of `hash` for `work`, which must be able to resume where it was stopped.
    /// Long work is refused when the log needs a checkpoint, and then lets go to wait for it.
    pub fn with_chain(
        &self,
        hash: KeyHash,
        mut work: impl FnMut(&mut Chain, HashRange) -> Result<()>,
    ) -> Result<()> {
        let (file, mut tries_without_progress) = (&self.file, 0);
        loop {
            let mut change = file.change();
            let (primary, range) = self.latch(&mut change, hash)?;
            let (before, may_retry) =
                (file.store.position(), tries_without_progress < DISK_FULL_RETRIES);
            match work(&mut self.chain(&mut change, primary), range) {
                Err(error) if error.is_back_pressure() => {}
                Err(error) if may_retry && file.may_find_space(&error) => {
                    // Work that lacks a page may have undone and redone the same steps.
                    let has_progress = change.position() > before && file.has_spare_page();
                    tries_without_progress =
                        if has_progress { 0 } else { tries_without_progress + 1 };
                }
                outcome => return outcome,
            }
        }
    }
}

impl<'a> Chain<'_, 'a> {
    pub fn primary(&self) -> Latched {
        self.kept[0].0
    }

    pub fn page(&self, latched: Latched) -> &ChainPage {
        ChainPage::of(self.change.page(latched.held))
    }

    pub fn appender(&self) -> Appender<'a> {
        Appender::new(self.file, self.usage)
    }

    /// Starts a step that a standby replays with the bucket's readers shut out, as they are here.
    pub fn step(&mut self) -> Step<'_, 'a> {
        let primary = self.primary().held;
        let step = Step::new(self.file, self.space, self.change);
        step.change.touch(primary);
        step
    }

    /// Commits a step that needs no page but those that are latched.
    pub fn commit_step(&mut self, stage: impl FnOnce(&mut Change<'a>)) -> Result<()> {
        let step = self.step();
        stage(step.change);
        step.commit()
    }

    /// Like [`Chain::commit_step`], and gives up `garbage` with it.
    pub fn commit_with_garbage(
        &mut self,
        garbage: &Garbage,
        stage: impl FnOnce(&mut Step<'_, 'a>),
    ) -> Result<()> {
        let (usage, mut step) = (self.usage, self.step());
        stage(&mut step);
        garbage.stage(step.file, usage, step.change)?;
        step.commit()
    }

    /// Moves a page that lies at or past `limit` to an earlier one, if one is free, and returns the
    /// page that now has its bytes. `relink` points its owner at the copy.
    pub fn move_page(
        &mut self,
        limit: PageNo,
        old: Latched,
        relink: impl FnOnce(&mut Step, PageNo) -> Result<()>,
    ) -> Result<Latched> {
        if old.page < limit {
            return Ok(old);
        }
        let mut step = self.step();
        let earlier = step.change.allocate_within(step.file, PageNo::default()..old.page)?;
        let Some((page, held)) = earlier else { return step.commit().map(|()| old) };
        let body = *step.change.page(old.held);
        step.change.write(held, 0, &body);
        // Freeing may latch the metapage, which comes before the directory page of a relink.
        step.free(old)?;
        relink(&mut step, page)?;
        step.commit().map(|()| Latched { page, held })
    }

    /// Commits a step that moves entries between two latched pages, if there are any to move.
    pub fn move_slots(&mut self, from: Latched, to: Latched, slots: SlotSet) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        self.commit_step(|change| ops::move_slots(change, from.held, to.held, slots))
    }

    /// Latches a page of the chain.
    pub fn latch(&mut self, page: PageNo) -> Result<Latched> {
        if let Some((kept, _)) = self.kept.iter().find(|(kept, _)| kept.page == page) {
            return Ok(*kept);
        }
        let latched = self.file.latch(self.change, page)?;
        ChainPage::overflow(self.change.page(latched.held)).map_err(self.file.blame(page))?;
        Ok(latched)
    }

    /// For a walk along the chain.
    pub fn cycle_guard(&self) -> CycleGuard {
        CycleGuard::new(self.primary().page, self.primary().page)
    }

    /// Lets go of a page, unless it is kept.
    pub fn release(&mut self, latched: Latched) {
        if !self.is_kept(latched) {
            self.change.release(latched.held);
        }
    }

    /// Lets go of all pages but the primary, and forgets the room that was set aside.
    pub fn reset(&mut self) {
        self.kept.drain(1..).for_each(|(kept, _)| self.change.release(kept.held));
        self.tail = self.primary();
        self.kept[0].1 = self.page(self.tail).room_for_inserts();
    }

    /// Whether no page is kept but the primary.
    pub fn is_reset(&self) -> bool {
        self.kept.len() == 1
    }

    fn is_kept(&self, latched: Latched) -> bool {
        self.kept.iter().any(|(kept, _)| kept.page == latched.page)
    }

    /// Collects what `pick` finds in each page in turn.
    pub fn collect<I: IntoIterator>(
        &mut self,
        pick: impl Fn(PageNo, &ChainPage) -> Result<I, Malformed>,
    ) -> Result<SmallVec<[I::Item; 4]>> {
        let mut all = SmallVec::new();
        self.walk(|chain, at| {
            pick(at.page, chain.page(at))?.into_iter().for_each(|item| all.push(item));
            Ok(false)
        })?;
        Ok(all)
    }

    /// Shows `visit` each page in turn, and keeps those for which it returns true. For
    /// [`Chain::place`] it also keeps the last page, and one with room for `room_bytes`.
    #[inline]
    pub fn search(
        &mut self,
        room_bytes: Option<usize>,
        mut visit: impl FnMut(Latched, &ChainPage) -> Result<bool, Malformed>,
    ) -> Result<()> {
        let mut needed =
            room_bytes.filter(|&size| !self.kept.iter().any(|&(_, mut room)| room.take(size)));
        self.tail = self.walk(|chain, at| {
            let page = chain.page(at);
            let keep = visit(at, page)? || page.next().is_none();
            let has_room =
                |size: &mut usize| !chain.is_kept(at) && page.room_for_inserts().take(*size);
            Ok(needed.take_if(has_room).is_some() || keep)
        })?;
        Ok(())
    }

    /// Keeps the pages for which `visit` returns true. Returns the last page.
    #[inline]
    fn walk(
        &mut self,
        mut visit: impl FnMut(&Self, Latched) -> Result<bool, Malformed>,
    ) -> Result<Latched> {
        let (mut at, mut guard) = (self.primary(), self.cycle_guard());
        loop {
            let keep = visit(self, at).map_err(self.file.blame(at.page))?;
            let next = self.page(at).next();
            if !self.is_kept(at) {
                match keep {
                    true => self.kept.push((at, self.page(at).room_for_inserts())),
                    false => self.change.release(at.held),
                }
            }
            let Some(next) = next else { return Ok(at) };
            at = self.latch(guard.follow(self.file, next)?)?;
        }
    }

    /// Sets aside room for an entry of `size` bytes in a searched chain, lengthening it if need be.
    #[inline]
    pub fn place(&mut self, size: usize) -> Result<Held> {
        let roomy = self.kept.iter_mut().find_map(|(kept, room)| room.take(size).then_some(*kept));
        if let Some(roomy) = roomy {
            return Ok(roomy.held);
        }
        assert!(self.page(self.tail).next().is_none(), "the chain was not searched to its end");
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
        ops::make_overflow(step.change, fresh.held);
        ops::set_next(step.change, tail.held, Some(fresh.page));
        step.commit()?;
        Ok(fresh)
    }
}

impl Pages for Chain<'_, '_> {
    fn page_count(&self) -> u32 {
        self.file.page_count()
    }

    fn corrupt(&self, page: PageNo, problem: &'static str) -> Error {
        self.file.corrupt(page, problem)
    }

    fn read_ahead(&self, pages: impl Iterator<Item = PageNo>) {
        self.file.read_ahead(pages);
    }

    fn look<T>(
        &mut self,
        page: PageNo,
        visit: impl FnOnce(&Body) -> Result<T, Malformed>,
    ) -> Result<T> {
        self.file.check_link(self.primary().page, page)?;
        let (held_before, held) = (self.change.held_pages(), self.change.latch(self.file, page)?);
        let seen = visit(self.change.page(held)).map_err(self.file.blame(page));
        if self.change.held_pages() > held_before {
            self.change.release(held);
        }
        seen
    }
}

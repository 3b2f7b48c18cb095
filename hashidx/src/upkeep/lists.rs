//! The life of a list: made when a key's values outgrow their bucket, lengthened, packed, dropped.
//!
//! Values move from the bucket to the end of the list, where they get ordinals that no open stream
//! waits for. Only a compaction moves them back, in [`super::dissolve`].

use std::mem::offset_of;

use pagecache::PageNo;
use zerocopy::IntoBytes;

use super::space::Role;
use super::step::Step;
use crate::core::{Core, Latched};
use crate::count::Totals;
use crate::error::Result;
use crate::format::chain::load_of;
use crate::format::entry::{Entry, Payload, Stub};
use crate::format::heap::HEAP_BYTES;
use crate::format::list::{self, ListPage};
use crate::format::ops::Stage;
use crate::format::slots::{SlotSet, Tag};
use crate::format::{Link, Malformed};
use crate::hash::{self, KeyHash};
use crate::pairs::Pairs;
use crate::trail::Trail;
use crate::write::chain::{Chain, StubAt, Survey, Wants};

/// A quarter of a page: little enough to keep neighbours fast, and enough that a list's first page
/// does not make the file more than a few times larger than its data.
pub(crate) const INLINE_LOAD_MAX: i64 = HEAP_BYTES as i64 / 4;

#[inline]
pub(crate) fn outgrows_its_bucket(survey: &Survey) -> bool {
    survey.inline_load > INLINE_LOAD_MAX && survey.inline_count > 1
}

impl Core {
    /// Packs a key's list, and moves its values there if they are many.
    pub fn tidy_key(&self, hash: KeyHash, key: &[u8]) -> Result<()> {
        self.with_chain(hash, |chain, _| {
            let (tag, survey) =
                (Tag::of(hash), chain.survey(Tag::of(hash), key, Wants::default())?);
            if let Some(list) = survey.stub {
                chain.tidy_list(list)?;
            }
            if outgrows_its_bucket(&survey) {
                chain.move_to_list(tag, key)?;
                chain.reset();
                chain.squeeze()?;
            }
            Ok(())
        })
    }
}

impl StubAt {
    pub fn set_count(&mut self, step: &mut Step<'_, '_>, count: u64) {
        self.stub.count.set(count);
        step.change.write(
            self.at.held,
            self.offset + offset_of!(Stub, count),
            &count.to_le_bytes(),
        );
    }

    pub fn set_head(&mut self, step: &mut Step<'_, '_>, page: PageNo) {
        self.stub.head = Link::to(Some(page));
        step.change.write(
            self.at.held,
            self.offset + offset_of!(Stub, head),
            self.stub.head.as_bytes(),
        );
    }

    pub fn set_tail(&mut self, step: &mut Step<'_, '_>, page: PageNo) {
        self.stub.tail = Link::to(Some(page));
        step.change.write(
            self.at.held,
            self.offset + offset_of!(Stub, tail),
            self.stub.tail.as_bytes(),
        );
    }
}

impl Chain<'_, '_> {
    /// Finds a key's stub afresh, letting go of what earlier surveys kept.
    pub fn find_stub(&mut self, tag: Tag, key: &[u8]) -> Result<Option<StubAt>> {
        self.reset();
        Ok(self.survey(tag, key, Wants::default())?.stub)
    }

    pub fn latch_head(&mut self, list: &StubAt) -> Result<Latched> {
        let (head, _) = list.stub.ends().map_err(self.core.corrupt(list.at.page))?;
        self.latch_list(&mut self.trail(), head, list.stub.id.get())
    }

    pub fn latch_tail(&mut self, list: &StubAt) -> Result<Latched> {
        let (_, tail) = list.stub.ends().map_err(self.core.corrupt(list.at.page))?;
        self.latch_list(&mut self.trail(), tail, list.stub.id.get())
    }

    /// Latches the page after `at` in a list, if there is one.
    pub fn latch_next(
        &mut self,
        trail: &mut Trail,
        at: Latched,
        id: u64,
    ) -> Result<Option<Latched>> {
        match self.list_page(at, id)?.next() {
            Some(next) if next == at.page => {
                Err(self.core.corrupt(next)(Malformed("it links to itself")))
            }
            next => next.map(|next| self.latch_list(trail, next, id)).transpose(),
        }
    }

    /// Links an empty page, for ordinals from `start` on, after the list's `tail`.
    pub fn lengthen_list(
        &mut self,
        list: &mut StubAt,
        tail: Latched,
        start: u64,
    ) -> Result<Latched> {
        let mut step = self.step();
        let fresh = step.allocate(Role::Other)?;
        step.change.write(fresh.held, 0, list::Header::new(list.stub.id.get(), start).as_bytes());
        step.change.set_next(tail.held, Some(fresh.page));
        list.set_tail(&mut step, fresh.page);
        step.commit()?;
        Ok(fresh)
    }

    /// Frees the pages that a list can do without.
    pub fn tidy_list(&mut self, list: StubAt) -> Result<()> {
        self.trim_list(list)?.map_or(Ok(()), |list| self.pack_list(list))
    }

    /// Frees the pages at the head that hold only removed values; with the last goes the stub.
    /// Returns the list unless it is gone.
    fn trim_list(&mut self, mut list: StubAt) -> Result<Option<StubAt>> {
        let (id, mut trail) = (list.stub.id.get(), self.trail());
        let mut head = self.latch_head(&list)?;
        while list.stub.count == 0
            || self.list_page(head, id)?.ordinals().end <= list.stub.floor.get()
        {
            let next = self.latch_next(&mut trail, head, id)?;
            let mut step = self.step();
            match next {
                Some(next) => list.set_head(&mut step, next.page),
                None => {
                    step.change.remove(list.at.held, list.slot);
                    step.core.tally(step.change, Totals { entries: 0, load: -list.load });
                }
            }
            step.free(head)?;
            step.commit()?;
            let Some(next) = next else { return Ok(None) };
            head = next;
        }
        self.release(head);
        Ok(Some(list))
    }

    /// Merges each page of a list into the one before it where their values fit one page.
    fn pack_list(&mut self, mut list: StubAt) -> Result<()> {
        let (id, mut trail) = (list.stub.id.get(), self.trail());
        let mut at = self.latch_head(&list)?;
        while let Some(next) = self.latch_next(&mut trail, at, id)? {
            if self.list_page(next, id)?.used_bytes() > self.list_page(at, id)?.room() {
                self.release(std::mem::replace(&mut at, next));
                continue;
            }
            let mut step = self.step();
            step.change.absorb(at.held, next.held);
            if list.stub.tail.get() == Some(next.page) {
                list.set_tail(&mut step, at.page);
            }
            step.free(next)?;
            step.commit()?;
        }
        self.release(at);
        Ok(())
    }

    /// Moves a key's values from the chain to its list, one page's worth at a time.
    fn move_to_list(&mut self, tag: Tag, key: &[u8]) -> Result<()> {
        let mut sources = Vec::new();
        self.walk(|chain, at| {
            sources.extend(chain.page(at).find(tag, key).next().map(|_| at.page));
            Ok(false)
        })?;
        for page in sources {
            let list = match self.find_stub(tag, key)? {
                Some(list) => list,
                None => self.create_list(tag, key)?,
            };
            let source = self.latch(page)?;
            self.move_page_to_list(source, tag, key, list)?;
            self.release(source);
        }
        Ok(())
    }

    fn create_list(&mut self, tag: Tag, key: &[u8]) -> Result<StubAt> {
        let id = hash::random();
        let size =
            Entry { key, payload: Payload::Stub(&Stub::of_empty_list(id, PageNo::default())) }
                .size();
        let home = self.place(size)?;
        let mut step = self.step();
        let fresh = step.allocate(Role::Other)?;
        step.change.write(fresh.held, 0, list::Header::new(id, 0).as_bytes());
        let stub = Stub::of_empty_list(id, fresh.page);
        step.change.insert(home, tag, Entry { key, payload: Payload::Stub(&stub) });
        step.core.tally(step.change, Totals { entries: 0, load: load_of(size) });
        step.commit()?;
        self.release(fresh);
        let lost = self.core.corrupt(self.primary().page);
        self.find_stub(tag, key)?.ok_or_else(|| lost(Malformed("its bucket lost a new stub")))
    }

    fn move_page_to_list(
        &mut self,
        source: Latched,
        tag: Tag,
        key: &[u8],
        mut list: StubAt,
    ) -> Result<()> {
        let (mut values, mut slots, mut load) = (Pairs::default(), SlotSet::default(), 0);
        for found in self.page(source).find(tag, key) {
            let found = found.map_err(self.core.corrupt(source.page))?;
            if let Payload::Value(value) = found.entry.payload {
                values.push(&[], value);
                slots.add_if(found.slot, true);
                load += load_of(found.bytes.len());
            }
        }
        let mut tail = self.latch_tail(&list)?;
        let page = self.list_page(tail, list.stub.id.get())?;
        // What one chain page holds of a key always fits an empty list page.
        if values.iter().map(|(_, value)| ListPage::size_of(value)).sum::<usize>() > page.room() {
            let fresh = self.lengthen_list(&mut list, tail, page.ordinals().end)?;
            self.release(std::mem::replace(&mut tail, fresh));
        }
        let mut step = self.step();
        values.iter().for_each(|(_, value)| step.change.append(tail.held, value));
        list.set_count(&mut step, list.stub.count.get().wrapping_add(values.len() as u64));
        step.change.drop_slots(source.held, slots);
        step.core.tally(step.change, Totals { entries: 0, load: -load });
        step.commit()?;
        self.release(tail);
        Ok(())
    }
}

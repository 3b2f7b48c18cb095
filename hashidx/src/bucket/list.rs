//! A list of a bucket that is latched exclusively: walking it, and changing its stub.

use std::mem::offset_of;

use pagecache::PageNo;
use zerocopy::IntoBytes;

use super::chain::Chain;
use super::cycle_guard::CycleGuard;
use crate::error::Result;
use crate::file::Latched;
use crate::format::{Link, ListHeader, ListPage, Malformed, Slot, Stub, ops};
use crate::space::{Role, Step};

/// A copy of a stub, and where it is. Adding an entry to its page or packing it may move it.
#[derive(Clone, Copy)]
pub(crate) struct List {
    pub stub: Stub,
    pub at: Latched,
    pub slot: Slot,
    pub offset: usize,
    pub load: i64,
}

/// A walk along the pages of one list. It latches them, and leaves it to its user to release them.
pub(crate) struct ListWalk {
    id: u64,
    guard: CycleGuard,
}

impl ListWalk {
    /// Latches `page`, to which the page before it links.
    fn latch(&mut self, chain: &mut Chain, page: PageNo) -> Result<Latched> {
        let latched = chain.file.latch(chain.change, self.guard.follow(chain.file, page)?)?;
        ListPage::of(chain.change.page(latched.held), self.id).map_err(chain.file.blame(page))?;
        Ok(latched)
    }

    /// Latches the page after `at`, if there is one.
    pub fn next(&mut self, chain: &mut Chain, at: Latched) -> Result<Option<Latched>> {
        match chain.list_page(at).next() {
            Some(next) if next == at.page => Err(chain.file.corrupt(next, "it links to itself")),
            next => next.map(|next| self.latch(chain, next)).transpose(),
        }
    }
}

impl List {
    fn walk(&self, chain: &Chain) -> ListWalk {
        ListWalk { id: self.stub.id.get(), guard: chain.cycle_guard() }
    }

    /// Latches the first page, and returns it with a walk that goes on from there.
    pub fn latch_head(&self, chain: &mut Chain) -> Result<(Latched, ListWalk)> {
        let (head, _) = self.stub.ends().map_err(chain.file.blame(self.at.page))?;
        let mut walk = self.walk(chain);
        Ok((walk.latch(chain, head)?, walk))
    }

    pub fn latch_tail(&self, chain: &mut Chain) -> Result<Latched> {
        let (_, tail) = self.stub.ends().map_err(chain.file.blame(self.at.page))?;
        self.walk(chain).latch(chain, tail)
    }

    /// Shows `visit` the pages from `first` or the head on until it finds something, and leaves
    /// that page latched. It lets go of the others, unless they `must_stay`.
    pub fn search<T>(
        &self,
        chain: &mut Chain,
        first: Option<PageNo>,
        must_stay: impl Fn(PageNo) -> bool,
        visit: impl Fn(&ListPage) -> Result<Option<T>, Malformed>,
    ) -> Result<Option<(Latched, T)>> {
        let (mut walk, mut next) = (self.walk(chain), first.or(self.stub.head.get()));
        while let Some(page) = next {
            let at = walk.latch(chain, page)?;
            if let Some(found) = visit(chain.list_page(at)).map_err(chain.file.blame(page))? {
                return Ok(Some((at, found)));
            }
            next = chain.list_page(at).next();
            if !must_stay(page) {
                chain.release(at);
            }
        }
        Ok(None)
    }

    /// Links an empty page, for ordinals from `start` on, after `tail`.
    pub fn lengthen(&mut self, chain: &mut Chain, tail: Latched, start: u64) -> Result<Latched> {
        let mut step = chain.step();
        let fresh = step.allocate(Role::Other)?;
        step.change.write(fresh.held, 0, ListHeader::new(self.stub.id.get(), start).as_bytes());
        ops::set_next(step.change, tail.held, Some(fresh.page));
        self.set_tail(&mut step, fresh.page);
        step.commit()?;
        Ok(fresh)
    }

    pub fn set_count(&mut self, step: &mut Step, count: u64) {
        self.stub.count.set(count);
        self.write(step, offset_of!(Stub, count), self.stub.count.as_bytes());
    }

    pub fn set_head(&mut self, step: &mut Step, page: PageNo) {
        self.stub.head = Link::to(Some(page));
        self.write(step, offset_of!(Stub, head), self.stub.head.as_bytes());
    }

    pub fn set_tail(&mut self, step: &mut Step, page: PageNo) {
        self.stub.tail = Link::to(Some(page));
        self.write(step, offset_of!(Stub, tail), self.stub.tail.as_bytes());
    }

    fn write(&self, step: &mut Step, field_offset: usize, bytes: &[u8]) {
        step.change.write(self.at.held, self.offset + field_offset, bytes);
    }
}

//! What a file's handle shows: the present, the past, or the steps of a long change.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use pagecache::{FrameId, Lsn, PageId, PageNo, ReadGuard};

use super::file::{StoreFile, View};
use super::pool::Located;
use crate::Durability;
use crate::store::commit::{holds_anything, latch_out_of_order};
use crate::store::error::{Result, StoreError};
use crate::store::format::Tally;
use crate::store::snapshot::{Pin, Shape};

impl StoreFile {
    /// Whether the handle is a [snapshot](StoreFile::snapshot)'s.
    #[inline]
    pub fn is_snapshot(&self) -> bool {
        matches!(self.view, View::Past(_))
    }

    /// A position that covers every commit that the handle shows.
    pub fn position(&self) -> Lsn {
        if let View::Past(pin) = &self.view { pin.shape.position } else { self.store.position() }
    }

    /// Whether the file is in a long change that this handle is not of. The handle then shows the
    /// file as it was before, and a page that is latched through [`StoreFile::locate`] does not.
    ///
    /// One call of the handle sees one state, but the change may commit between two. So whoever
    /// follows links in a file that has long changes uses a [`StoreFile::snapshot`]. That can be saved
    /// where one page guards all the others: latch it through `locate`, keep it throughout, and ask
    /// this under its latch.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.state.is_hidden()
            && match self.view {
                View::Present => true,
                View::Long(id) => self.state.owner() != id.get(),
                View::Past(_) => false,
            }
    }

    /// The file before the long change that it is in. The gate makes all files of one end together.
    pub(super) fn base(&self) -> Option<Arc<Pin>> {
        self.is_of_this_process()
            .then(|| self.store.parts.pipeline.gate.enter())
            .and_then(|_in| self.state.base())
    }

    /// Answers from the file itself, or from what it was if that is what the handle shows.
    #[inline]
    fn present_or<T>(&self, present: impl Fn() -> T, past: impl Fn(&Shape) -> T) -> T {
        match &self.view {
            View::Past(pin) => past(&pin.shape),
            View::Present | View::Long(_) => loop {
                let (ended_at, answer) = (self.state.long_ended_at(), present());
                // A whole long change may have come and gone meanwhile.
                if !self.is_hidden() && self.state.long_ended_at() == ended_at {
                    return answer;
                }
                match self.base() {
                    Some(base) => return past(&base.shape),
                    None if !self.is_of_this_process() => return answer,
                    None => {}
                }
            },
        }
    }

    /// The number of pages; zero once the file has been removed.
    ///
    /// If the log fails, which poisons the store, it gives the last number that it found durable.
    #[inline]
    pub fn page_count(&self) -> u32 {
        match self.store.durability() {
            Durability::Buffered => self.shown_pages(),
            durability => self.confirm_page_count(self.shown_pages(), durability),
        }
    }

    #[inline]
    pub(super) fn shown_pages(&self) -> u32 {
        self.present_or(|| self.state.pages(), |shape| shape.pages)
    }

    fn confirm_page_count(&self, pages: u32, durability: Durability) -> u32 {
        let last = &self.state.durable_counts[durability as usize].pages;
        if self.confirm(self.state.resized_at(), durability).is_err() {
            return last.load(Ordering::Relaxed);
        }
        if last.load(Ordering::Relaxed) != pages && matches!(self.view, View::Present) {
            last.store(pages, Ordering::Relaxed);
        }
        pages
    }

    /// The sum of all that commits have added to `tally`. Exact in a snapshot, and while nobody
    /// commits to it.
    ///
    /// If the log fails, which poisons the store, it gives the last sum that it found durable.
    pub fn tally(&self, tally: Tally) -> i64 {
        let past = |shape: &Shape| (shape.tallies[tally.index()], Some(shape.position));
        let (sum, position) = self.present_or(|| (self.state.sum(tally), None), past);
        let durability = self.store.durability();
        if durability == Durability::Buffered || !self.state.is_logged() {
            return sum;
        }
        let last = &self.state.durable_counts[durability as usize].tallies[tally.index()];
        if self.confirm(position.unwrap_or_else(|| self.store.position()), durability).is_err() {
            return last.load(Ordering::Relaxed);
        }
        if matches!(self.view, View::Present) {
            last.store(sum, Ordering::Relaxed);
        }
        sum
    }

    /// Whether the file has `page`, and it is not free. While its latch is held, that changes only by
    /// a commit that frees it unlatched or takes a [`Claim`](crate::Claim), or by a truncation. The
    /// answer shows every commit at once, whatever the handle's durability.
    pub fn is_in_use(&self, page: PageNo) -> bool {
        let past = |shape: &Shape| self.is_of_this_process() && self.state.was_in_use(shape, page);
        self.present_or(|| self.state.is_in_use(page), past)
    }

    /// The number of free pages that no [`Claim`](crate::Claim) or change has set aside. In a
    /// snapshot, those count too. It shows every commit at once.
    pub fn free_pages(&self) -> u32 {
        let free = &self.state.free;
        let past =
            |shape: &Shape| self.is_of_this_process().then(|| free.frozen(&shape.free).count());
        self.present_or(|| Some(free.unclaimed()), past).unwrap_or(0)
    }

    /// A forked child must take no lock.
    fn is_of_this_process(&self) -> bool {
        self.store.storage.check_process().is_ok()
    }

    /// Latches a page for reading, once what it shows is as durable as the handle asks.
    ///
    /// A snapshot gives a copy, which holds no latch, so its pages can be read in any order. There
    /// a page that was free may read as zeros. To copy a page that has not changed it needs the latch
    /// for a moment, so a thread that holds pages in a change may get `WouldDeadlock`.
    ///
    /// # Errors
    ///
    /// If the page does not exist or cannot be read, the log fails, or the store is closed or
    /// poisoned. In a snapshot, also [`StoreError::SnapshotLost`].
    #[inline]
    pub fn read(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        self.store.check_outside_callback()?;
        let (guard, lsn) = self.read_latest(page)?;
        if self.is_confirmed(lsn, self.store.durability()) {
            return Ok(guard);
        }
        self.read_when_durable(guard, lsn)
    }

    /// Also gives a position that covers what the page shows.
    #[inline]
    fn read_latest(&self, page: PageNo) -> Result<(ReadGuard<'_>, Lsn)> {
        let guard = match &self.view {
            View::Past(pin) => self.read_past(pin, page)?,
            _ => self.read_present(page)?,
        };
        let lsn = self.state.position_of(guard.lsn());
        Ok((guard, lsn))
    }

    #[inline]
    fn read_present(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        let storage = &*self.store.storage;
        loop {
            if !self.is_hidden() {
                let read = storage.pool.read(PageId::new(self.id(), page));
                if !self.is_hidden() {
                    return read.map_err(|error| self.explain(page, error));
                }
            }
            storage.check_process()?;
            if let Some(base) = self.base() {
                return self.read_past(&base, page);
            }
        }
    }

    fn read_past(&self, pin: &Pin, page: PageNo) -> Result<ReadGuard<'static>> {
        let (storage, id) = (&*self.store.storage, PageId::new(self.id(), page));
        let explain = |error| storage.explain(error);
        let latch = || match holds_anything(storage) {
            true => latch_out_of_order(|| storage.pool.try_read(id).map_err(explain)),
            false => storage.pool.read(id).map_err(explain),
        };
        self.state.copy_at(storage, pin, page, latch).map(Into::into).or_else(|error| {
            if let StoreError::OutOfRange { .. } | StoreError::FileRemoved { .. } = error {
                self.confirm(self.state.resized_at(), self.store.durability())?;
            }
            Err(error)
        })
    }

    #[cold]
    fn read_when_durable<'a>(&'a self, guard: ReadGuard<'a>, lsn: Lsn) -> Result<ReadGuard<'a>> {
        let (page, durability) = (guard.id().page(), self.store.durability());
        if self.state.durable_end.catch_up(&self.store.storage, lsn, durability) {
            return Ok(guard);
        }
        drop(guard);
        self.confirm(lsn, durability)?;
        // Writers could keep ahead of the log for ever, so a second wait shuts them out. The log
        // needs no latch to get there.
        let (guard, lsn) = self.read_latest(page)?;
        self.confirm(lsn, durability).map(|()| guard)
    }

    /// Like [`Located::read_now`], for the page as this handle shows it. Also gives `None` if that
    /// is not in memory. Its durability is left to [`StoreFile::confirm`].
    ///
    /// Even in a snapshot it may hold a latch, so wait for no other page meanwhile.
    #[inline(always)]
    pub fn read_now<'a>(&self, page: Located<'a>) -> Option<ReadGuard<'a>> {
        debug_assert!(self.has(page), "the page was located in this file");
        let latched = page.read_now();
        match &self.view {
            View::Past(pin) if !latched.as_ref().is_some_and(|it| pin.is_unchanged(it.lsn())) => {
                self.is_of_this_process()
                    .then(|| self.state.choose_at(pin, page.id().page(), latched))?
            }
            _ if self.is_hidden() => None,
            _ => latched,
        }
    }

    /// The cheapest test that a page which was latched through [`StoreFile::locate`] is what this
    /// handle shows, and has `durability`. After `false`, go through [`StoreFile::read_now`].
    #[inline(always)]
    pub fn shows(&self, page: &ReadGuard<'_>, durability: Durability) -> bool {
        match &self.view {
            View::Past(pin) => {
                pin.is_unchanged(page.lsn()) && self.is_confirmed(page.lsn(), durability)
            }
            _ => self.state.durable_end.covers(page.lsn().max(self.state.shown_from()), durability),
        }
    }

    /// Whether [`StoreFile::confirm`] would return at once. It reads one cache line, which commits
    /// do not write, and `false` only means that this file's readers do not know yet.
    #[inline]
    pub fn is_confirmed(&self, lsn: Lsn, durability: Durability) -> bool {
        self.state.durable_end.covers(lsn.max(self.state.long_ended_at()), durability)
    }

    /// Returns once the commit at `lsn` has reached `durability`, and so has the long change of this
    /// file that it may have been a step of.
    ///
    /// It is for a reader that latches pages by [`StoreFile::locate`] or through a `Buffered`
    /// handle: copy the answer, release the pages, and confirm the newest of their positions.
    ///
    /// # Errors
    ///
    /// If the log fails, which poisons the store.
    #[inline]
    pub fn confirm(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        if self.is_confirmed(lsn, durability) {
            return Ok(());
        }
        let lsn = lsn.max(self.state.long_ended_at());
        self.state.durable_end.wait(&self.store.storage, lsn, durability)
    }

    /// Loads those of `pages` that are not cached, with their reads in flight together. It is a hint: what
    /// cannot be read is left for the call that needs it to report.
    pub fn read_ahead(&self, pages: impl IntoIterator<Item = PageNo>) {
        _ = self.store.storage.pool.read_ahead_each(self.id(), pages);
    }

    /// Looks a page up without latching it, so that it can be prefetched first. A latch taken
    /// through the result shows every commit and step at once, even if the handle is a snapshot's:
    /// see [`StoreFile::read_now`] and [`StoreFile::confirm`].
    #[inline]
    pub fn locate(&self, page: PageNo) -> Located<'_> {
        Located(self.store.storage.pool.locate(PageId::new(self.id(), page)))
    }

    /// Like [`Pool::locate_at`](pagecache::Pool::locate_at).
    #[inline]
    pub fn locate_at(&self, page: PageNo, frame: FrameId) -> Located<'_> {
        Located(self.store.storage.pool.locate_at(PageId::new(self.id(), page), frame))
    }

    /// Whether `page` was located in this file.
    #[inline]
    pub(super) fn has(&self, page: Located<'_>) -> bool {
        page.id().file() == self.id() && page.0.is_in(&self.store.storage.pool)
    }

    /// Puts a pool's failure to latch `page` in the store's terms.
    #[cold]
    pub(super) fn explain(&self, page: PageNo, error: pagecache::Error) -> StoreError {
        let Err(missing) = self.state.check_has(page) else {
            return self.store.storage.explain(error);
        };
        self.confirm(self.state.resized_at(), self.store.durability()).err().unwrap_or(missing)
    }
}

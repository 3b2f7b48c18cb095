//! A file as it was: pinning it, keeping its pages before they change, and reading them.

use std::ops::Range;
use std::sync::Arc;

use pagecache::{Body, Lsn, PageCopy, PageId, PageNo, ReadGuard, WriteGuard};

use super::file::FileState;
use crate::store::error::{Result, StoreError};
use crate::store::format::Tally;
use crate::store::snapshot::{Kept, Lease, Need, Pin, Shape};
use crate::store::storage::{Storage, insist_on_frame};

impl FileState {
    /// The file as it is at `position`, the end of the log. The gate must be closed.
    pub fn pin(&self, position: Lsn, lease: Arc<Lease>) -> Arc<Pin> {
        let tallies = Tally::ALL.map(|tally| self.sum(tally));
        let (free, revision) = (self.free.freeze(), self.revision.settle());
        let shape = Shape { position, pages: self.pages(), tallies, free, revision };
        Pin::new(&self.history, shape, lease)
    }

    pub fn was_in_use(&self, shape: &Shape, page: PageNo) -> bool {
        page.get() < shape.pages && !self.free.frozen(&shape.free).contains(page)
    }

    /// Comes inside the gate, before a page changes. `is_replaced` if its contents do not matter to
    /// the change.
    ///
    /// A page that cannot be kept fails the reads that need it, and not the commit. But a long
    /// change could not be rolled back without it.
    #[inline]
    pub fn keep(&self, storage: &Storage, page: &mut WriteGuard, is_replaced: bool) -> Result<()> {
        if !self.history.may_need(page.lsn()) {
            return Ok(());
        }
        let id = page.id();
        self.keep_with(id.page(), is_replaced, || {
            storage.pool.fill(page).map_err(|error| storage.explain(error))?;
            storage.vault.keep(id, page.lsn(), page)
        })
    }

    /// Comes before the pool gives up `pages`, which no commit can change any more.
    pub fn keep_cut_pages(&self, storage: &Storage, pages: Range<u32>) -> Result<()> {
        let seen = self.history.max_of(|shape| shape.pages).unwrap_or(0);
        (pages.start..pages.end.min(seen)).map(PageNo::new).try_for_each(|page| {
            self.keep_with(page, true, || {
                let read = insist_on_frame(|| storage.pool.read_once(PageId::new(self.id, page)));
                let guard = read.map_err(|error| storage.explain(error))?;
                storage.vault.keep(guard.id(), guard.lsn(), &guard)
            })
        })
    }

    fn keep_with(
        &self,
        page: PageNo,
        may_be_free: bool,
        copy: impl FnOnce() -> Result<Kept>,
    ) -> Result<()> {
        let need = self.history.need(page, |shape| match page.get() < shape.pages {
            true if may_be_free && !self.was_in_use(shape, page) => Need::Blank,
            true => Need::Bytes,
            false => Need::Nothing,
        });
        let kept = match need {
            Need::Nothing => return Ok(()),
            Need::Blank => Kept::Blank,
            Need::Bytes => match copy() {
                Err(error) if !self.is_hidden() => Kept::Lost(error.to_string().into()),
                kept => kept?,
            },
        };
        self.history.keep(page, kept);
        Ok(())
    }

    /// For a long change whose before-images are taken from the log. The store must open even if
    /// there is no place to write them.
    pub fn keep_image(&self, storage: &Storage, page: PageNo, lsn: Lsn, body: &Body) {
        let (vault, id) = (&storage.vault, PageId::new(self.id, page));
        let kept =
            vault.keep(id, lsn, body).unwrap_or_else(|_| vault.keep_in_memory(id, lsn, body));
        self.history.keep(page, kept);
    }

    /// A page as `pin` sees it. `latch` gets the page itself.
    pub fn copy_at<'a>(
        &self,
        storage: &Storage,
        pin: &Pin,
        page: PageNo,
        latch: impl FnOnce() -> Result<ReadGuard<'a>>,
    ) -> Result<PageCopy> {
        let (id, page_count) = (PageId::new(self.id, page), pin.shape.pages);
        storage.check_open()?;
        self.check_exists()?;
        if page.get() >= page_count {
            return Err(StoreError::OutOfRange { page: id, page_count });
        }
        let copy = pin.find(page).map(|kept| kept.load(id)).unwrap_or_else(|| {
            let read = latch().map(ReadGuard::into_copy);
            // A version is kept before its page changes, so if there is none now, it had not.
            let is_unchanged = read.as_ref().is_ok_and(|copy| pin.is_unchanged(copy.lsn()));
            let kept = if is_unchanged { None } else { pin.find(page) };
            match kept {
                Some(kept) => kept.load(id),
                None => read.or_else(|error| self.check_exists().and(Err(error))),
            }
        });
        if pin.is_void() { Err(StoreError::LongChangeEnded) } else { copy }
    }

    /// The same without a wait or any I/O, given the page itself if that could be latched.
    pub fn choose_at<'a>(
        &self,
        pin: &Pin,
        page: PageNo,
        latched: Option<ReadGuard<'a>>,
    ) -> Option<ReadGuard<'a>> {
        if page.get() >= pin.shape.pages || pin.is_void() || self.check_exists().is_err() {
            return None;
        }
        match pin.find(page) {
            Some(Kept::Memory(kept)) => Some(kept.copy.clone().into()),
            Some(_) => None,
            None => latched,
        }
    }
}

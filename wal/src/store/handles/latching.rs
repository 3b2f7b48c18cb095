//! Taking and releasing a change's latches.

use pagecache::{PageId, PageNo, WriteGuard};

use super::change::Change;
use super::file::StoreFile;
use super::pool::Located;
use crate::store::commit::{Callback, Held, latch_out_of_order};
use crate::store::error::{Result, StoreError};

/// Latching.
impl<'a> Change<'a> {
    /// Waits until `pages` frames of the pool are free of other large changes, and keeps them for
    /// this one. A change of more than a few pages calls this before its first latch.
    ///
    /// # Errors
    ///
    /// Past [`Store::change_pages_max`](crate::Store::change_pages_max), or if
    /// the change has latched or reserved before.
    /// [`StoreError::WouldDeadlock`] if the frames are not free, and the thread cannot wait because
    /// another of its changes holds pages or frames of the store.
    pub fn reserve(&mut self, pages: usize) -> Result<()> {
        let limit = self.store.change_pages_max();
        if pages > limit {
            return Err(StoreError::ChangeTooLarge { size: pages, limit, unit: "pages" });
        }
        if !self.is_empty() {
            return Err(StoreError::InvalidChange { reason: "reserve must come first, and once" });
        }
        self.store.check_outside_callback()?;
        let parts = &*self.store.parts;
        let pass = parts.admission.pass(self.scope)?;
        let reservation = parts.quota.reserve(&parts.storage, pages)?;
        self.reservation = (pages > 0).then(|| Box::new((reservation, pass)));
        Ok(())
    }

    /// Latches a page exclusively, unless the change holds it already.
    ///
    /// # Errors
    ///
    /// If the page does not exist or cannot be read, every frame is latched, the log stays at its
    /// size limit or a checkpoint overdue, or the store is closed or poisoned. The change remains
    /// usable.
    #[inline]
    pub fn latch(&mut self, file: &'a StoreFile, page: PageNo) -> Result<Held> {
        self.latch_at(file, file.locate(page))
    }

    /// Latches a page for reading, as other readers and changes may at the same time. So what the
    /// change has seen there stays true until it commits. Nothing can be staged for the page, and to
    /// latch it exclusively, the change must first release it.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`].
    pub fn latch_shared(&mut self, file: &'a StoreFile, page: PageNo) -> Result<Held> {
        let located = file.locate(page);
        if let Some(held) = self.set.find_shared(located.id()).filter(|_| self.may_change(file)) {
            return Ok(held);
        }
        if let Some(held) = self.prepare_to_hold(file, located.id())? {
            return Ok(held);
        }
        let guard = self.wait_for_latch(file, page, || located.read(), || located.try_read())?;
        self.seen = self.seen.max(file.state.position_of(guard.lsn()));
        Ok(self.set.insert_shared(guard))
    }

    /// Like [`Change::latch`], but returns `None` rather than wait for the latch, so the page may
    /// be out of order. It gives up as [`Pool::try_write`](pagecache::Pool::try_write) does.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`].
    pub fn try_latch(&mut self, file: &'a StoreFile, page: PageNo) -> Result<Option<Held>> {
        let id = PageId::new(file.id(), page);
        if let Some(held) = self.prepare_to_hold(file, id)? {
            return Ok(Some(held));
        }
        let guard = self.store.storage.pool.try_write(id).map_err(|e| file.explain(page, e));
        let held = guard.map(|guard| guard.map(|guard| self.insert(guard, file, id)));
        self.drop_idle_ticket();
        held
    }

    /// Like [`Change::latch`], for a page that [`StoreFile::locate`] has looked up.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`], or if the page is not in `file`.
    #[inline]
    pub fn latch_at(&mut self, file: &'a StoreFile, page: Located<'a>) -> Result<Held> {
        if !file.has(page) {
            return Err(StoreError::ForeignFile);
        }
        if let Some(held) = self.prepare_to_hold(file, page.id())? {
            return Ok(held);
        }
        match page.0.write_now() {
            Some(guard) => Ok(self.insert(guard, file, page.id())),
            None => self.hold(file, page.id(), move || page.0.write(), move || page.0.try_write()),
        }
    }

    /// Like [`Change::latch_at`], unless that would take any waiting: for the latch, the disk or a
    /// checkpoint. So pages may be tried in any order. This is the cheapest way to latch.
    /// A standby does wait, in the same order, so its readers must not hold such pages together.
    ///
    /// Also gives `None` for a page that the change holds already, that is not in `file`, or that
    /// has moved since it was located.
    #[inline(always)]
    pub fn latch_now(&mut self, file: &'a StoreFile, page: Located<'a>) -> Option<Held> {
        if !file.has(page) || !self.may_change(file) {
            return None;
        }
        if self.ticket.is_none() {
            if !self.is_lent && Callback::is_held(&self.store.storage) {
                return None;
            }
            self.ticket = Some(self.store.parts.admission.admit_now(self.scope)?);
        }
        let Some(guard) = page.0.write_now() else {
            self.drop_idle_ticket();
            return None;
        };
        Some(self.insert(guard, file, page.id()))
    }

    /// Latches a page whose contents no longer matter, without reading it from the disk. The next
    /// commit zeroes it before the edits that are staged from now on, and logs no image of it.
    /// Until then [`Change::page`] shows either its old contents or zeros.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`].
    pub fn latch_blank(&mut self, file: &'a StoreFile, page: PageNo) -> Result<Held> {
        let (pool, id) = (&self.store.storage.pool, PageId::new(file.id(), page));
        let held = match self.prepare_to_hold(file, id)? {
            Some(held) => held,
            None => self.hold(file, id, || pool.overwrite(id), || pool.try_overwrite(id))?,
        };
        self.set.blank(held);
        Ok(held)
    }

    /// Like [`Change::latch_blank`], unless the page is latched, by this change or another.
    pub(super) fn try_latch_blank(
        &mut self,
        file: &'a StoreFile,
        page: PageNo,
    ) -> Result<Option<Held>> {
        let id = PageId::new(file.id(), page);
        if self.set.find_shared(id).is_some() || self.prepare_to_hold(file, id)?.is_some() {
            return Ok(None);
        }
        let guard = self.store.storage.pool.try_overwrite(id).map_err(|e| file.explain(page, e));
        let held = guard.map(|guard| guard.map(|guard| self.insert(guard, file, id)));
        self.drop_idle_ticket();
        Ok(held?.inspect(|&held| self.set.blank(held)))
    }

    /// Releases a page for which nothing is staged. Any other stays latched until the change ends.
    #[inline]
    pub fn release(&mut self, held: Held) {
        self.set.release(held);
        self.drop_idle_ticket();
    }

    #[inline(never)]
    fn hold(
        &mut self,
        file: &'a StoreFile,
        id: PageId,
        latch: impl FnOnce() -> pagecache::Result<WriteGuard<'a>>,
        try_latch: impl Fn() -> pagecache::Result<Option<WriteGuard<'a>>>,
    ) -> Result<Held> {
        let guard = self.wait_for_latch(file, id.page(), latch, try_latch)?;
        Ok(self.insert(guard, file, id))
    }

    #[inline]
    fn wait_for_latch<G>(
        &mut self,
        file: &StoreFile,
        page: PageNo,
        latch: impl FnOnce() -> pagecache::Result<G>,
        try_latch: impl Fn() -> pagecache::Result<Option<G>>,
    ) -> Result<G> {
        let explain = move |error| file.explain(page, error);
        let guard = match self.is_lent {
            false => latch().map_err(explain),
            true => latch_out_of_order(move || try_latch().map_err(explain)),
        };
        guard.inspect_err(|_| self.drop_idle_ticket())
    }

    /// Returns the page if the change holds it already.
    #[inline]
    fn prepare_to_hold(&mut self, file: &StoreFile, id: PageId) -> Result<Option<Held>> {
        if !self.may_change(file) {
            return Err(self.refusal_of(file));
        }
        if self.set.find_shared(id).is_some() {
            return Err(StoreError::InvalidChange { reason: "a shared latch is not upgraded" });
        }
        if self.ticket.is_some() {
            return Ok(self.set.find(id));
        }
        self.ticket = Some(self.admit()?);
        Ok(None)
    }

    #[inline(always)]
    fn insert(&mut self, guard: WriteGuard<'a>, file: &'a StoreFile, id: PageId) -> Held {
        debug_assert!(self.ticket.is_some(), "a change is admitted before it latches");
        self.seen = self.seen.max(file.state.position_of(guard.lsn()));
        self.set.insert(guard, &file.state, id)
    }
}

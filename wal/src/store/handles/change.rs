//! Latching pages and staging edits for an atomic commit.

use std::{fmt, mem, ptr};

use pagecache::{Body, Lsn, PageId, PageNo, WriteGuard};

use super::file::{StoreFile, View};
use super::long::LongChange;
use super::pool::Located;
use super::store::Store;
use crate::Durability;
use crate::store::commit::{
    Callback, Held, Kind, Marks, Pass, Reservation, Scope, Ticket, WriteSet, latch_out_of_order,
};
use crate::store::error::{Result, StoreError};
use crate::store::format::Tally;

/// Edits to any pages and tallies of a store, which commit as one log record or not at all.
///
/// Latch the pages, check every condition, stage the edits, commit. Dropping a change discards
/// what is staged and releases its latches. Latches do not detect deadlock: all threads must take
/// them in one order.
///
/// A latched page shows every commit, durable or not. So a change that ends without committing
/// waits, once its latches are released, until what it saw is as durable as its handle asks.
///
/// If checkpoints have fallen behind, a change's first latch waits for them, so begin a change
/// while holding no [`ReadGuard`](pagecache::ReadGuard). A thread that holds pages of the store in
/// another change cannot wait, and is refused once the log is full or a checkpoint overdue.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// # use wal::{FileKind, Logging};
/// # let store = wal::Store::open(&dir)?;
/// # let file = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
/// let (page, rows) = (file.allocate(1)?, wal::Tally::new(0));
/// let mut change = store.change();
/// let held = change.latch(&file, page)?;
/// if change.page(held)[0] == 0 {
///     change.write(held, 0, b"taken");
///     change.tally(&file, rows, 1);
/// }
/// change.commit()?;
/// assert_eq!(file.tally(rows), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
///
/// Each method that takes a [`Held`], except [`Change::holds`], panics if the change does not hold
/// that page. One that concerns an edit also panics if it holds the page [shared](Change::latch_shared).
#[must_use = "nothing happens until a change is committed"]
pub struct Change<'a> {
    pub(super) store: &'a Store,
    pub(super) scope: Scope,
    /// The handle that began it, if a file's did. That one needs no check.
    origin: Option<&'a StoreFile>,
    pub(super) set: WriteSet<'a>,
    /// Present while it holds a page.
    ticket: Option<Ticket<'a>>,
    /// With a pass, or it could keep its frames from a long change that it waits for.
    reservation: Option<Box<(Reservation<'a>, Pass<'a>)>>,
    /// The long change that it is the last step of. Dropped after all that it holds.
    pub(super) long: Option<Box<LongChange>>,
    /// Covers every commit that its pages have shown, and its own.
    seen: Lsn,
    /// What its drop waits for. A commit does its own waiting, and turns this off.
    on_drop: Durability,
    /// Whether a callback has it.
    is_lent: bool,
}

impl Store {
    /// Begins a change of any files. Its first latch waits while a [`LongChange`] has any.
    #[inline]
    pub fn change(&self) -> Change<'_> {
        Change::new(self, Scope::Store, None)
    }
}

impl StoreFile {
    /// Begins a change of this file alone, which goes on beside a [`LongChange`] of others. If the handle
    /// is a long change's, this begins a step of that.
    #[inline]
    pub fn change(&self) -> Change<'_> {
        Change::new(&self.store, self.scope(), Some(self))
    }
}

impl<'a> Change<'a> {
    #[inline]
    pub(super) fn new(store: &'a Store, scope: Scope, origin: Option<&'a StoreFile>) -> Self {
        let is_step = matches!(scope, Scope::Long(_));
        let on_drop = if is_step { Durability::Buffered } else { store.durability() };
        let (set, seen, (ticket, reservation, long)) =
            (WriteSet::new(), Lsn::default(), Default::default());
        Self { store, scope, origin, set, ticket, reservation, long, seen, on_drop, is_lent: false }
    }

    /// Waits until `pages` frames of the pool are free of other large changes, and keeps them for
    /// this one. A change of more than a few pages calls this before its first latch.
    ///
    /// # Errors
    ///
    /// Past [`Store::change_pages_max`], or if the change has latched or reserved before.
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

    /// Runs `steps` without the zeroing that [`Change::latch_blank`] has asked for, which is left to
    /// the commit after them. Pages with staged edits are not affected.
    pub fn postpone_blanks<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let blanks = self.set.take_blanks();
        let outcome = steps(self);
        for held in blanks {
            if self.holds(held) {
                self.set.blank(held);
            }
        }
        outcome
    }

    /// Lends the change to code that does not know which latches it holds, and so could deadlock.
    ///
    /// Until `callback` returns, this thread's other changes to the store, its reads of pages,
    /// truncations, removals, checkpoints and `close` fail with [`StoreError::WouldDeadlock`]. So
    /// does a latch in this change, if its page stays busy for a second.
    pub fn lend<T>(&mut self, callback: impl FnOnce(&mut Self) -> T) -> T {
        let _callback = Callback::new(&self.store.storage);
        let was_lent = mem::replace(&mut self.is_lent, true);
        let outcome = callback(self);
        self.is_lent = was_lent;
        outcome
    }

    /// The store that the change is to.
    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// Whether the change is a step of a [`LongChange`].
    pub fn is_step(&self) -> bool {
        matches!(self.scope, Scope::Long(_))
    }

    /// Whether the change has neither latched nor reserved, so that it may still reserve.
    pub fn is_empty(&self) -> bool {
        self.reservation.is_none() && self.ticket.is_none()
    }

    /// The position that covers every commit that the change's pages have shown, and its own steps.
    pub fn position(&self) -> Lsn {
        self.seen
    }

    /// How many pages it has latched.
    #[inline]
    pub fn held_pages(&self) -> usize {
        self.set.held()
    }

    /// Whether the page is still latched.
    #[inline]
    pub fn holds(&self, held: Held) -> bool {
        self.set.get(held).is_some() || self.set.shared_page(held).is_some()
    }

    /// Whether a commit would have anything to do.
    #[inline]
    pub fn is_staged(&self) -> bool {
        self.set.is_staged()
    }

    /// The page as it is. Staged edits do not show until they are committed.
    #[inline]
    pub fn page(&self, held: Held) -> &Body {
        self.set.page(held)
    }

    /// Whether an edit of the page would now log its image, as the first since a checkpoint does.
    pub fn needs_image(&self, held: Held) -> bool {
        let slot = self.set.slot(held);
        let images_to = || self.store.parts.pipeline.gate.enter().images_to();
        slot.file.is_logged() && slot.guard.lsn() <= images_to()
    }

    /// Stages one op, made of `parts` joined, for the [`Redo`](crate::Redo) of the page's file.
    #[inline]
    pub fn stage(&mut self, held: Held, parts: &[&[u8]]) {
        self.set.op(held, parts);
    }

    /// Stages an op that also reads `source`, as the edits staged before it leave that page.
    ///
    /// The commit fails if `source` is the same page, or is unlogged while the target is logged.
    pub fn stage_from(&mut self, held: Held, source: Held, parts: &[&[u8]]) {
        self.set.op_from(held, source, parts);
    }

    /// Stages a copy of `bytes` to `offset` in the page. This needs no [`Redo`](crate::Redo).
    ///
    /// The commit fails if the bytes do not fit in the page.
    pub fn write(&mut self, held: Held, offset: usize, bytes: &[u8]) {
        self.set.write(held, offset, bytes);
    }

    /// Has a standby latch this page too while it replays the commit, although it is not changed.
    #[inline]
    pub fn touch(&mut self, held: Held) {
        self.set.touch(held);
    }

    /// Makes the edits that are staged for `from` apply to `to`, and leaves `from` touched. So an
    /// edit can be staged while the bytes of its likely page are still on their way from memory.
    ///
    /// The commit fails unless they are two pages of one file, and no op with a source is staged.
    pub fn redirect(&mut self, from: Held, to: Held) {
        self.set.redirect(from, to);
    }

    /// Stages an addition to a tally of `file`. The sum wraps around on overflow.
    #[inline]
    pub fn tally(&mut self, file: &'a StoreFile, tally: Tally, delta: i64) {
        match self.may_change(file) {
            true => self.set.tally(&file.state, tally, delta),
            false => self.note_refusal_of(file),
        }
    }

    /// `None`, and the commit will fail, if it may not change the file.
    pub(super) fn marks_of(&mut self, file: &StoreFile) -> Option<&mut Marks> {
        if !self.may_change(file) {
            self.note_refusal_of(file);
            return None;
        }
        Some(self.set.marks())
    }

    #[inline(always)]
    fn may_change(&self, file: &StoreFile) -> bool {
        self.origin.is_some_and(|origin| ptr::eq(origin, file)) || self.has_in_scope(file)
    }

    #[inline(never)]
    fn has_in_scope(&self, file: &StoreFile) -> bool {
        let is_within = match (self.scope, &file.view) {
            (Scope::File(id), View::Present) => id == file.id(),
            (Scope::Store, View::Present) => true,
            (Scope::Long(id), &View::Long(other)) if other != id => false,
            (Scope::Long(id), View::Present | View::Long(_)) => file.state.owner() == id.get(),
            _ => false,
        };
        is_within && file.belongs_to(self.store)
    }

    #[cold]
    #[inline(never)]
    fn note_refusal_of(&mut self, file: &StoreFile) {
        self.note_mistake(self.refusal_of(file));
    }

    #[cold]
    fn refusal_of(&self, file: &StoreFile) -> StoreError {
        let reason = match (self.scope, &file.view) {
            _ if !file.belongs_to(self.store) => return StoreError::ForeignFile,
            (Scope::Past, _) | (_, View::Past(_)) => return StoreError::ReadOnly,
            (_, View::Long(id)) if file.state.owner() != id.get() => {
                return StoreError::LongChangeEnded;
            }
            (_, View::Long(_)) => "a handle of a long change is used outside its steps",
            (Scope::Long(_), _) => "a step uses a file that has not joined its long change",
            (Scope::File(_) | Scope::Store, _) => "a change of one file uses another",
        };
        StoreError::InvalidChange { reason }
    }

    /// For what the change does to `file` besides latching its pages.
    pub(super) fn scope_for(&self, file: &StoreFile) -> Result<Scope> {
        match self.scope {
            _ if !self.may_change(file) => Err(self.refusal_of(file)),
            Scope::Long(_) => Ok(self.scope),
            _ => Ok(file.scope()),
        }
    }

    pub(super) fn note_mistake(&mut self, mistake: StoreError) {
        self.set.note_mistake(mistake);
    }

    /// Releases a page for which nothing is staged. Any other stays latched until the change ends.
    #[inline]
    pub fn release(&mut self, held: Held) {
        self.set.release(held);
        self.drop_idle_ticket();
    }

    /// Commits what is staged as one record, and keeps the latches for a further step. Does not
    /// wait, so a crash may keep this step and lose the next.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`]. What was staged is discarded.
    ///
    /// A change cannot wait for a checkpoint while it holds pages. So once its steps have logged
    /// enough to call for one, it is refused whenever the log is full or a checkpoint overdue.
    #[inline]
    pub fn commit_step(&mut self) -> Result<Lsn> {
        let committed = self.commit_staged(Kind::Step);
        if committed.is_ok() {
            self.on_drop = Durability::Buffered;
        }
        self.set.unstage();
        self.drop_idle_ticket();
        committed.map(|()| self.seen)
    }

    /// Commits what is staged as one record, releases the latches, and waits for the durability of
    /// the handle that began the change. Returns the commit's position.
    ///
    /// With nothing staged, logs nothing, but still waits for the commits that its pages have shown.
    ///
    /// # Errors
    ///
    /// Nothing has changed if the store is not writable, a file has been truncated or removed
    /// under the change, or what is staged is invalid or too large. If an op or the log fails, the
    /// store is poisoned, and only reopening it tells whether the commit took place.
    #[inline]
    pub fn commit(mut self) -> Result<Lsn> {
        let is_step = self.is_step() && self.long.is_none();
        self.finish(if is_step { Durability::Buffered } else { self.store.durability() })
    }

    /// Like [`Change::commit`], at the given durability.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`].
    #[inline(always)]
    pub fn commit_with(mut self, durability: Durability) -> Result<Lsn> {
        self.finish(durability)
    }

    #[inline(always)]
    fn finish(&mut self, durability: Durability) -> Result<Lsn> {
        self.on_drop = Durability::Buffered;
        if durability == Durability::Buffered && self.long.is_none() {
            self.commit_staged(Kind::Commit)?;
        } else {
            self.commit_and_wait(durability)?;
        }
        Ok(self.seen)
    }

    fn commit_and_wait(&mut self, durability: Durability) -> Result<()> {
        let mut committed = self.commit_staged(Kind::Commit);
        self.unlatch();
        if let Some(long) = self.long.take().filter(|_| committed.is_ok()) {
            committed = long.commit_with(Durability::Buffered).map(|end| self.seen = end);
        }
        match committed {
            Ok(()) => self.store.wait(self.seen, durability)?,
            // The refusal tells of a truncation or a removal, which must be as durable.
            Err(StoreError::OutOfRange { .. } | StoreError::FileRemoved { .. }) => {
                self.store.wait(self.store.position(), durability)?;
            }
            Err(_) => self.store.wait_quietly(self.seen, durability),
        }
        committed
    }

    fn unlatch(&mut self) {
        self.set.release_all();
        self.give_up_admission();
    }

    pub(super) fn give_up_admission(&mut self) {
        (self.ticket, self.reservation) = (None, None);
    }

    pub(super) fn readmit(&mut self) -> Result<()> {
        self.admit().map(|ticket| self.ticket = Some(ticket))
    }

    #[inline(never)]
    fn commit_staged(&mut self, kind: Kind) -> Result<()> {
        if !self.is_staged() {
            return self.set.check();
        }
        let ticket = match &mut self.ticket {
            Some(ticket) => ticket,
            None => self.ticket.insert(self.admit()?),
        };
        self.store.parts.admission.check_step(ticket)?;
        let end = self.store.parts.pipeline.commit(ticket, &mut self.set, kind)?;
        self.seen = end.unwrap_or(self.seen);
        Ok(())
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

    #[inline]
    fn admit(&self) -> Result<Ticket<'a>> {
        if !self.is_lent {
            self.store.check_outside_callback()?;
        }
        self.store.parts.admission.admit(self.scope)
    }

    #[inline(always)]
    fn insert(&mut self, guard: WriteGuard<'a>, file: &'a StoreFile, id: PageId) -> Held {
        debug_assert!(self.ticket.is_some(), "a change is admitted before it latches");
        self.seen = self.seen.max(file.state.position_of(guard.lsn()));
        self.set.insert(guard, &file.state, id)
    }

    /// A change that holds no page can wait for a checkpoint again.
    #[inline]
    fn drop_idle_ticket(&mut self) {
        if self.set.held() == 0 {
            self.ticket = None;
        }
    }
}

impl Drop for Change<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.on_drop != Durability::Buffered {
            self.unlatch();
            self.store.wait_quietly(self.seen, self.on_drop);
        }
    }
}

impl fmt::Debug for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change").field("held", &self.set.held()).finish_non_exhaustive()
    }
}

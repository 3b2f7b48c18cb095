//! Latching pages and staging edits for an atomic commit.

use std::fmt;

use pagecache::{Body, Lsn, PageId, PageNo, WriteGuard};

use super::commit::admission;
use super::commit::callback::latch_out_of_order;
use super::commit::holds::{Hold, Resource};
use super::durable::{conclude, wait_on_drop};
use super::error::{Result, StoreError};
use super::lease::Lease;
use super::record::write_fits;
use super::scratch::{Delta, Role, StagedKind};
use super::{Located, Store, StoreFile, Tally};
use crate::Durability;

/// A page that a [`Change`] has latched. Using it after its release, or with another change, is a
/// bug, for which that change panics if it notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    pub(super) serial: u64,
    pub(super) slot: u32,
}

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
/// that page.
#[must_use = "nothing happens until a change is committed"]
pub struct Change<'a> {
    pub(super) store: &'a Store,
    pub(super) scratch: Lease<'a>,
    /// Its share of the pool, in frames.
    reserved: Option<(usize, Hold)>,
    /// Present while it holds a page.
    pub(super) latches: Option<Hold>,
    /// Covers every commit that its pages have shown, and its own.
    pub(super) seen: Lsn,
    /// What its drop waits for. A commit does its own waiting, and turns this off.
    pub(super) on_drop: Durability,
    /// What its steps have logged since it was admitted.
    pub(super) step_bytes: u64,
    /// Whether a callback has it.
    pub(super) is_lent: bool,
}

impl<'a> Change<'a> {
    #[inline]
    pub(super) fn new(store: &'a Store) -> Self {
        Self {
            store,
            scratch: Lease::take(),
            reserved: None,
            latches: None,
            seen: Lsn::default(),
            on_drop: store.durability(),
            step_bytes: 0,
            is_lent: false,
        }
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
        let (shared, frames) = (&*self.store.shared, self.store.reservable_frames());
        admission::check_outside_callback(shared)?;
        if !Resource::Latches.is_held(shared) && !Resource::Frames.is_held(shared) {
            shared.quota.take(pages, frames);
        } else if !shared.quota.try_take(pages, frames) {
            return Err(StoreError::WouldDeadlock {
                reason: "a nested change finds no frames to reserve",
            });
        }
        self.reserved = (pages > 0).then(|| (pages, Resource::Frames.hold(shared)));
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
        let guard = self.store.shared.pool.try_write(id).map_err(|e| file.explain(page, e))?;
        Ok(guard.map(|guard| self.insert(guard, file, id)))
    }

    /// Like [`Change::latch`], for a page that [`StoreFile::locate`] has looked up.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`], or if the page is not in `file`.
    #[inline]
    pub fn latch_at(&mut self, file: &'a StoreFile, page: Located<'a>) -> Result<Held> {
        let Located(page) = page;
        if page.id().file() != file.id() || !page.is_in(&self.store.shared.pool) {
            return Err(StoreError::ForeignFile);
        }
        self.hold(file, page.id(), || page.write(), move || page.try_write())
    }

    /// Latches a page whose contents no longer matter, without reading it from the disk. The next
    /// commit zeroes it before the edits that are staged from now on, and logs no image of it.
    /// Until then [`Change::page`] shows either its old contents or zeros.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`].
    pub fn latch_blank(&mut self, file: &'a StoreFile, page: PageNo) -> Result<Held> {
        let (pool, id) = (&self.store.shared.pool, PageId::new(file.id(), page));
        let held = self.hold(file, id, || pool.overwrite(id), || pool.try_overwrite(id))?;
        self.blank(held);
        Ok(held)
    }

    /// Runs `steps` without the zeroing that [`Change::latch_blank`] has asked for, which is left to
    /// the commit after them. Pages with staged edits are not affected.
    pub fn postpone_blanks<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let blanks = self.scratch.take_blanks();
        let outcome = steps(self);
        for held in blanks {
            if self.holds(held) {
                self.blank(held);
            }
        }
        outcome
    }

    fn blank(&mut self, held: Held) {
        if self.scratch.slot(held).role == Role::Edited {
            self.scratch.stage(held, StagedKind::Clear, &[]);
        } else {
            self.scratch.enlist(held).blank = true;
        }
    }

    /// The store that the change is to.
    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// Whether the change has neither latched nor reserved, so that it may still reserve.
    pub fn is_empty(&self) -> bool {
        self.reserved.is_none() && self.latches.is_none()
    }

    /// The position that covers every commit that the change's pages have shown, and its own steps.
    pub fn position(&self) -> Lsn {
        self.seen
    }

    /// Whether the page is still latched.
    #[inline]
    pub fn holds(&self, held: Held) -> bool {
        matches!(self.scratch.slots.get(held.slot as usize), Some(Some(slot)) if slot.serial == held.serial)
    }

    /// Whether a commit would have anything to do.
    pub fn is_staged(&self) -> bool {
        !self.scratch.in_commit.is_empty() || !self.scratch.deltas.is_empty()
    }

    /// The page as it is. Staged edits do not show until they are committed.
    #[inline]
    pub fn page(&self, held: Held) -> &Body {
        &self.scratch.slot(held).guard
    }

    /// Stages one op, made of `parts` joined, for the [`Redo`](super::Redo) of the page's file.
    #[inline]
    pub fn stage(&mut self, held: Held, parts: &[&[u8]]) {
        self.scratch.stage(held, StagedKind::Op, parts);
    }

    /// Stages an op that also reads `source`, as the edits staged before it leave that page.
    ///
    /// The commit fails if `source` is the same page, or is unlogged while the target is logged.
    pub fn stage_from(&mut self, held: Held, source: Held, parts: &[&[u8]]) {
        if held == source {
            return self.note_mistake("an op's source is its own page");
        }
        match (self.scratch.slot(held).file.is_logged(), self.scratch.slot(source).file.is_logged())
        {
            (true, false) => return self.note_mistake("a logged op reads an unlogged page"),
            _ => self.scratch.enlist(source).role = Role::Edited,
        }
        self.scratch.stage(held, StagedKind::OpFrom { source: source.slot }, parts);
    }

    /// Stages a copy of `bytes` to `offset` in the page. This needs no [`Redo`](super::Redo).
    ///
    /// The commit fails if the bytes do not fit in the page.
    pub fn write(&mut self, held: Held, offset: usize, bytes: &[u8]) {
        if !write_fits(offset, bytes.len()) {
            return self.note_mistake("a write exceeds its page");
        }
        self.scratch.stage(held, StagedKind::Write { offset: offset as u16 }, &[bytes]);
    }

    /// Has a standby latch this page too while it replays the commit, although it is not changed.
    #[inline]
    pub fn touch(&mut self, held: Held) {
        let slot = self.scratch.enlist(held);
        if slot.role == Role::None {
            slot.role = Role::Touched;
        }
    }

    /// Stages an addition to a tally of `file`. The sum wraps around on overflow.
    #[inline]
    pub fn tally(&mut self, file: &'a StoreFile, tally: Tally, delta: i64) {
        if !file.belongs_to(self.store) {
            self.scratch.mistake.get_or_insert(StoreError::ForeignFile);
        } else if delta != 0 {
            self.scratch.deltas.push(Delta { file: &file.state, tally, amount: delta });
        }
    }

    /// Releases a page for which nothing is staged. Any other stays latched until the change ends.
    #[inline]
    pub fn release(&mut self, held: Held) {
        self.scratch.release(held);
        if self.scratch.holds_nothing() {
            (self.latches, self.step_bytes) = (None, 0);
        }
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
        self.scratch.record.clear();
        let committed = self.commit_staged();
        if committed.is_ok() {
            self.on_drop = Durability::Buffered;
            self.step_bytes +=
                if self.latches.is_some() { self.scratch.record.len() as u64 } else { 0 };
        }
        self.scratch.unstage();
        committed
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
    pub fn commit(self) -> Result<Lsn> {
        let durability = self.store.durability();
        self.commit_with(durability)
    }

    /// Like [`Change::commit`], at the given durability.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`].
    #[inline]
    pub fn commit_with(mut self, durability: Durability) -> Result<Lsn> {
        self.on_drop = Durability::Buffered;
        let committed = self.commit_staged();
        self.unlatch();
        conclude(self.store, committed, self.seen, durability)
    }

    #[inline(always)]
    fn hold(
        &mut self,
        file: &'a StoreFile,
        id: PageId,
        latch: impl FnOnce() -> Result<WriteGuard<'a>, pagecache::Error>,
        try_latch: impl Fn() -> Result<Option<WriteGuard<'a>>, pagecache::Error>,
    ) -> Result<Held> {
        if let Some(held) = self.prepare_to_hold(file, id)? {
            return Ok(held);
        }
        let explain = move |error| file.explain(id.page(), error);
        let guard = match self.is_lent {
            false => latch().map_err(explain)?,
            true => latch_out_of_order(move || try_latch().map_err(explain))?,
        };
        Ok(self.insert(guard, file, id))
    }

    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        guard: WriteGuard<'a>,
        file: &'a StoreFile,
        id: PageId,
    ) -> Held {
        self.latches.get_or_insert_with(|| Resource::Latches.hold(&self.store.shared));
        self.seen = self.seen.max(file.state.position_of(guard.lsn()));
        self.scratch.insert(guard, &file.state, id)
    }

    /// Returns the page if the change holds it already.
    #[inline(always)]
    fn prepare_to_hold(&self, file: &StoreFile, id: PageId) -> Result<Option<Held>> {
        if !file.belongs_to(self.store) {
            return Err(StoreError::ForeignFile);
        }
        if self.latches.is_none() {
            self.admit()?;
            return Ok(None);
        }
        Ok(self.scratch.find(id))
    }

    #[inline]
    pub(super) fn admit(&self) -> Result<()> {
        let shared = &self.store.shared;
        if self.is_lent { admission::keep_pace(shared) } else { admission::admit(shared) }
    }

    #[cold]
    fn note_mistake(&mut self, reason: &'static str) {
        self.scratch.mistake.get_or_insert(StoreError::InvalidChange { reason });
    }

    #[inline]
    fn unlatch(&mut self) {
        self.scratch.slots.clear();
        self.latches = None;
        if let Some((frames, _)) = self.reserved.take() {
            self.store.shared.quota.give_back(frames);
        }
    }

    /// Treats a page as older than any checkpoint, whatever position it shows.
    pub(super) fn restamp(&mut self, held: Held) {
        self.write(held, 0, &[]);
        self.scratch.enlist(held).guard.set_lsn(Lsn::default());
    }
}

impl Drop for Change<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.unlatch();
        }
        wait_on_drop(self.store, self.seen, self.on_drop);
    }
}

impl fmt::Debug for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change")
            .field("held", &self.scratch.slots.iter().flatten().count())
            .field("staged", &self.scratch.staged.len())
            .finish_non_exhaustive()
    }
}

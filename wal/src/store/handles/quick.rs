//! A leaner way into the commit pipeline, for one edit to each of a few pages of one file.

use std::fmt;
use std::ops::Deref;

use pagecache::{Body, Lsn, PageId, PageNo, WriteGuard};

use super::file::StoreFile;
use super::pool::Located;
use crate::Durability;
use crate::store::commit::{Callback, Latches, QuickSet, Ticket};
use crate::store::error::Result;
use crate::store::format::Tally;

/// A page under the exclusive latch, for a [`QuickChange`]. Dropping it releases the latch.
#[derive(Debug)]
#[must_use = "dropping the page releases its latch"]
pub struct QuickPage<'a> {
    guard: WriteGuard<'a>,
    file: &'a StoreFile,
    /// Its own, for the caller may keep the page past a commit.
    ticket: Ticket,
}

impl Deref for QuickPage<'_> {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        &self.guard
    }
}

/// A [`Change`](crate::Change) that lives on the stack and so costs less, for commits that make one
/// edit to each of some pages of one file. It promises all that a `Change` does.
///
/// Each page is handed over with its edit, and a standby latches them in that order. Begin no other
/// change between handing one over and the commit.
///
/// ```
/// use wal::{Durability, FileKind, Logging, StoreOptions, Tally};
///
/// # let dir = tempfile::tempdir()?;
/// let store = StoreOptions::new().open(dir.path())?;
/// let file = store.create_file("notes", FileKind::PLAIN, Logging::Logged)?;
/// let number = file.allocate(1)?;
///
/// let mut change = file.quick_change();
/// let page = change.latch(number)?;
/// change.write(page, 0, b"hello");
/// change.tally(Tally::new(0), 1);
/// change.commit_with(Durability::Sync)?;
/// assert_eq!(file.read(number)?[..5], *b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing happens until a change is committed"]
pub struct QuickChange<'a> {
    file: &'a StoreFile,
    set: QuickSet<'a>,
    /// Stands for all the pages that have been handed over.
    ticket: Option<Ticket>,
    /// Covers every commit that its pages have shown.
    seen: Lsn,
    /// Whether it has latched a page since its last commit.
    is_admitted: bool,
}

impl StoreFile {
    /// Begins a change that makes one edit to each of some pages of this file.
    #[inline(always)]
    pub fn quick_change(&self) -> QuickChange<'_> {
        let (set, seen) = (QuickSet::new(&self.state), Lsn::default());
        QuickChange { file: self, set, ticket: None, seen, is_admitted: false }
    }
}

impl<'a> QuickChange<'a> {
    /// Latches a page, unless that would take any waiting: for its latch, for the disk, or for a
    /// checkpoint. Pages can therefore be tried in any order, and more than once.
    ///
    /// Also gives `None` for a page of another file, or one that is no longer where it was located.
    #[inline(always)]
    pub fn latch_now(&mut self, page: Located<'a>) -> Option<QuickPage<'a>> {
        let parts = &self.file.store.parts;
        if !self.file.has(page) || Callback::is_held(&parts.storage) {
            return None;
        }
        let ticket = parts.admission.admit_now()?;
        page.0.write_now().map(|guard| self.lend(guard, ticket))
    }

    /// Latches a page, waiting if need be. It must not be one that the thread holds.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`](crate::Change::latch).
    #[inline]
    pub fn latch(&mut self, page: PageNo) -> Result<QuickPage<'a>> {
        let (file, ticket) = (self.file, self.admit()?);
        let latched = file.store.storage.pool.write(PageId::new(file.id(), page));
        Ok(self.lend(latched.map_err(|error| file.explain(page, error))?, ticket))
    }

    /// Like [`Change::stage`](crate::Change::stage).
    #[inline(always)]
    pub fn stage(&mut self, page: QuickPage<'a>, parts: &[&[u8]]) {
        self.ticket = Some(page.ticket);
        self.set.op(page.guard, &page.file.state, parts);
    }

    /// Like [`Change::write`](crate::Change::write).
    #[inline]
    pub fn write(&mut self, page: QuickPage<'a>, offset: usize, bytes: &[u8]) {
        self.ticket = Some(page.ticket);
        self.set.write(page.guard, &page.file.state, offset, bytes);
    }

    /// Like [`Change::touch`](crate::Change::touch).
    #[inline]
    pub fn touch(&mut self, page: QuickPage<'a>) {
        self.ticket = Some(page.ticket);
        self.set.touch(page.guard, &page.file.state);
    }

    /// Like [`Change::tally`](crate::Change::tally).
    #[inline]
    pub fn tally(&mut self, tally: Tally, delta: i64) {
        self.set.tally(tally, delta);
    }

    /// Like [`Change::commit_with`](crate::Change::commit_with), and leaves this change empty
    /// whatever the outcome. It does not take `self`, which is too large to move cheaply.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`](crate::Change::commit).
    pub fn commit_with(&mut self, durability: Durability) -> Result<Lsn> {
        let committed = self.commit_staged();
        self.set.clear();
        (self.ticket, self.is_admitted) = (None, false);
        self.file.store.conclude(committed, self.seen, durability)
    }

    #[inline(always)]
    fn commit_staged(&mut self) -> Result<()> {
        let ticket = match &mut self.ticket {
            Some(ticket) if self.is_admitted => ticket,
            None if !self.set.is_staged() => return Ok(()),
            _ => self.ticket.insert(self.admit()?),
        };
        let end = self.set.commit(&self.file.store.parts.pipeline, ticket)?;
        self.seen = end.unwrap_or(self.seen);
        Ok(())
    }

    #[inline]
    fn admit(&self) -> Result<Ticket> {
        let (store, admission) = (&self.file.store, &self.file.store.parts.admission);
        store.check_outside_callback()?;
        let is_under_way = self.is_admitted && Latches::is_held(&store.storage);
        if is_under_way { Ok(admission.ticket()) } else { admission.admit() }
    }

    #[inline(always)]
    fn lend(&mut self, guard: WriteGuard<'a>, ticket: Ticket) -> QuickPage<'a> {
        self.seen = self.seen.max(self.file.state.position_of(guard.lsn()));
        self.is_admitted = true;
        QuickPage { guard, file: self.file, ticket }
    }
}

impl Drop for QuickChange<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_admitted {
            self.set.clear();
            self.file.store.wait_quietly(self.seen, self.file.store.durability());
        }
    }
}

impl fmt::Debug for QuickChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuickChange").field("file", self.file).finish_non_exhaustive()
    }
}

//! An atomic commit in the making: what it holds, and which files it may change.

use std::{fmt, mem, ptr};

use pagecache::{Body, Lsn};

use super::file::{StoreFile, View};
use super::long::LongChange;
use super::store::Store;
use crate::Durability;
use crate::store::commit::{Callback, Held, Pass, Reservation, Scope, Ticket, WriteSet};
use crate::store::error::{Result, StoreError};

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
    pub(super) ticket: Option<Ticket<'a>>,
    /// With a pass, or it could keep its frames from a long change that it waits for.
    pub(super) reservation: Option<Box<(Reservation<'a>, Pass<'a>)>>,
    /// The long change that it is the last step of. Dropped after all that it holds.
    pub(super) long: Option<Box<LongChange>>,
    /// Covers every commit that its pages have shown, and its own.
    pub(super) seen: Lsn,
    /// What its drop waits for. A commit does its own waiting, and turns this off.
    pub(super) on_drop: Durability,
    /// Whether a callback has it.
    pub(super) is_lent: bool,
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

    #[inline(always)]
    pub(super) fn may_change(&self, file: &StoreFile) -> bool {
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
    pub(super) fn refusal_of(&self, file: &StoreFile) -> StoreError {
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

    pub(super) fn unlatch(&mut self) {
        self.set.release_all();
        self.give_up_admission();
    }

    pub(super) fn give_up_admission(&mut self) {
        (self.ticket, self.reservation) = (None, None);
    }

    pub(super) fn readmit(&mut self) -> Result<()> {
        self.admit().map(|ticket| self.ticket = Some(ticket))
    }

    #[inline]
    pub(super) fn admit(&self) -> Result<Ticket<'a>> {
        if !self.is_lent {
            self.store.check_outside_callback()?;
        }
        self.store.parts.admission.admit(self.scope)
    }

    /// A change that holds no page can wait for a checkpoint again.
    #[inline]
    pub(super) fn drop_idle_ticket(&mut self) {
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

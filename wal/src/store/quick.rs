//! A leaner [`Change`] for the commonest commits: one edit to each of a few pages of one file.

use std::cell::Cell;
use std::fmt;
use std::mem;
use std::ops::{Deref, Range};

use pagecache::{Body, Counter, Lsn, PageId, PageNo, WriteGuard};
use smallvec::SmallVec;

use super::commit::holds::{Hold, Resource};
use super::commit::{admission, is_ahead};
use super::durable::{conclude, wait_on_drop};
use super::encoder::{Encoder, HEAD_BYTES, Head};
use super::error::{Result, StoreError};
use super::record::{Edit, write_fits};
use super::scratch::KEPT_BYTES_MAX;
use super::shared::{Mode, PoisonOnUnwind};
use super::{Change, Located, StoreFile, Tally};
use crate::Durability;

thread_local! {
    static SPARE_RECORD: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A page under the exclusive latch, for a [`QuickChange`]. Dropping it releases the latch.
#[derive(Debug)]
#[must_use = "dropping the page releases its latch"]
pub struct QuickPage<'a> {
    latched: Latched<'a>,
    /// The caller may keep the page past a commit, and its change must not wait then.
    hold: Hold,
}

#[derive(Debug)]
struct Latched<'a> {
    guard: WriteGuard<'a>,
    file: &'a StoreFile,
}

impl Deref for QuickPage<'_> {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        &self.latched.guard
    }
}

/// A [`Change`] at a fraction of the cost, for commits that make one edit to each of some pages of
/// one file. It promises all that a `Change` does.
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
    pages: SmallVec<[(Latched<'a>, Staged); 16]>,
    /// Stands for all of `pages`.
    latches: Option<Hold>,
    tallies: [i64; Tally::COUNT],
    /// The first `len` bytes are the record so far.
    record: Vec<u8>,
    len: usize,
    /// Covers every commit that its pages have shown.
    seen: Lsn,
    /// Whether it has latched a page since its last commit.
    is_admitted: bool,
}

/// What a commit does to a page. The bytes are in the record.
enum Staged {
    Touch,
    Op(Range<usize>),
    Write { offset: usize, bytes: Range<usize> },
}

impl<'a> QuickChange<'a> {
    #[inline(always)]
    pub(super) fn new(file: &'a StoreFile) -> Self {
        let record = SPARE_RECORD.try_with(Cell::take).unwrap_or_default();
        let (pages, tallies) = (SmallVec::new(), [0; Tally::COUNT]);
        Self {
            file,
            pages,
            latches: None,
            tallies,
            record,
            len: 0,
            seen: Lsn::default(),
            is_admitted: false,
        }
    }

    /// Latches a page, unless that would take any waiting: for its latch, for the disk, or for a
    /// checkpoint. Pages can therefore be tried in any order, and more than once.
    ///
    /// Also gives `None` for a page of another file, or one that is no longer where it was located.
    #[inline(always)]
    pub fn latch_now(&mut self, page: Located<'a>) -> Option<QuickPage<'a>> {
        let (file, shared) = (self.file, &self.file.store.shared);
        let Located(page) = page;
        if page.id().file() != file.id()
            || !page.is_in(&shared.pool)
            || shared.is_behind()
            || Resource::Callback.is_held(shared)
        {
            return None;
        }
        page.write_now().map(|guard| self.lend(guard))
    }

    /// Latches a page, waiting if need be. It must not be one that the thread holds.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`].
    #[inline]
    pub fn latch(&mut self, page: PageNo) -> Result<QuickPage<'a>> {
        let (file, shared) = (self.file, &self.file.store.shared);
        self.admit()?;
        let latched = shared.pool.write(PageId::new(file.id(), page));
        Ok(self.lend(latched.map_err(|error| file.explain(page, error))?))
    }

    #[inline]
    fn admit(&self) -> Result<()> {
        let shared = &self.file.store.shared;
        admission::check_outside_callback(shared)?;
        if !shared.is_behind() {
            return Ok(());
        }
        let has_staged = !self.pages.is_empty();
        match self.is_admitted {
            true if has_staged || Resource::Latches.is_held(shared) => Ok(()),
            false if has_staged => admission::check_limits(shared),
            _ => admission::keep_pace(shared),
        }
    }

    #[inline(always)]
    fn lend(&mut self, guard: WriteGuard<'a>) -> QuickPage<'a> {
        let file = self.file;
        (self.seen, self.is_admitted) = (self.seen.max(file.state.position_of(guard.lsn())), true);
        QuickPage {
            latched: Latched { guard, file },
            hold: Resource::Latches.hold(&file.store.shared),
        }
    }

    #[inline(always)]
    fn keep(&mut self, QuickPage { latched, hold }: QuickPage<'a>) -> Latched<'a> {
        self.latches = Some(hold);
        latched
    }

    /// Like [`Change::stage`].
    #[inline(always)]
    pub fn stage(&mut self, page: QuickPage<'a>, parts: &[&[u8]]) {
        let page = self.keep(page);
        let bytes = self.put(parts, |encoder, len| {
            encoder.page(page.guard.id(), false);
            encoder.begin_op(len);
        });
        self.pages.push((page, Staged::Op(bytes)));
    }

    /// Like [`Change::write`].
    #[inline]
    pub fn write(&mut self, page: QuickPage<'a>, offset: usize, bytes: &[u8]) {
        let page = self.keep(page);
        let bytes = self.put(&[bytes], |encoder, len| {
            encoder.page(page.guard.id(), false);
            encoder.begin_write(offset as u16, len);
        });
        self.pages.push((page, Staged::Write { offset, bytes }));
    }

    /// Like [`Change::touch`].
    #[inline]
    pub fn touch(&mut self, page: QuickPage<'a>) {
        let page = self.keep(page);
        self.put(&[], |encoder, _| _ = encoder.page(page.guard.id(), false));
        self.pages.push((page, Staged::Touch));
    }

    /// Like [`Change::tally`].
    #[inline]
    pub fn tally(&mut self, tally: Tally, delta: i64) {
        self.tallies[tally.index()] = self.tallies[tally.index()].wrapping_add(delta);
    }

    /// Like [`Change::commit_with`], and leaves this change empty whatever the outcome. It does not
    /// take `self`, which is too large to move cheaply.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`].
    #[inline]
    pub fn commit_with(&mut self, durability: Durability) -> Result<Lsn> {
        let is_staged = || !self.pages.is_empty() || self.tallies != [0; Tally::COUNT];
        let admitted = if !self.is_admitted && is_staged() { self.admit() } else { Ok(()) };
        let committed = match admitted.and_then(|()| self.commit_plainly()) {
            Ok(Some(lsn)) => Ok(lsn),
            Ok(None) => self.commit_as_change(),
            Err(error) => Err(error),
        };
        self.pages.clear();
        self.latches = None;
        (self.tallies, self.len, self.is_admitted) = ([0; Tally::COUNT], 0, false);
        conclude(&self.file.store, committed, self.seen, durability)
    }

    /// Appends what `head` encodes and then `parts`, and returns where those went.
    #[inline(always)]
    fn put(
        &mut self,
        parts: &[&[u8]],
        head: impl FnOnce(&mut Encoder<'_, Head<'_>>, usize),
    ) -> Range<usize> {
        let len = parts.iter().map(|part| part.len()).sum();
        if self.record.len() < self.len + HEAD_BYTES + len {
            grow(&mut self.record, self.len + HEAD_BYTES + len);
        }
        let room = &mut self.record[self.len..];
        let mut sink = Head::new(room.first_chunk_mut().expect("room was made"));
        head(&mut Encoder::in_file(&mut sink, self.file.id()), len);
        let mut at = sink.len();
        let start = self.len + at;
        for part in parts {
            room[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        self.len = start + len;
        start..self.len
    }

    /// Does nothing, and returns `None`, if a page needs an image or anything else is unusual.
    #[inline(always)]
    fn commit_plainly(&mut self) -> Result<Option<Lsn>> {
        let (owner, tallies) = (self.file, self.tallies);
        let (shared, file) = (&*owner.store.shared, &*owner.state);
        if !file.is_logged() || shared.options.checking || self.len > KEPT_BYTES_MAX {
            return Ok(None);
        }
        let deltas = || Tally::ALL.into_iter().zip(tallies).filter(|&(_, delta)| delta != 0);
        self.put(&[], |encoder, _| {
            deltas().for_each(|(tally, n)| encoder.tally(file.id, tally, n))
        });
        let (pages, record) = (&mut self.pages[..], &self.record[..self.len]);

        let shard = Counter::shard();
        let inside = shared.gate.enter(shard);
        let is_current = |lsn| lsn > inside.redo() && !is_ahead(shared, &inside, lsn);
        let (mut is_plain, mut has_edit) = (shared.mode.is(Mode::Primary), false);
        for (Latched { guard, file: its }, staged) in &*pages {
            is_plain &= std::ptr::eq(&*its.state, file) && guard.id().page().get() < file.pages();
            has_edit |= !matches!(staged, Staged::Touch);
            is_plain &= match staged {
                Staged::Touch => true,
                Staged::Op(_) => file.redo.is_some() && is_current(guard.lsn()),
                Staged::Write { offset, bytes } => {
                    write_fits(*offset, bytes.len()) && is_current(guard.lsn())
                }
            };
        }
        if !(is_plain && has_edit) {
            return Ok(None);
        }
        let claim = shared.claim(record.len())?;

        for (Latched { guard, .. }, staged) in &mut *pages {
            let edit = match staged {
                Staged::Touch => continue,
                Staged::Op(op) => Edit::Op(&record[op.clone()]),
                Staged::Write { offset, bytes } => {
                    Edit::Write { offset: *offset as u16, bytes: &record[bytes.clone()] }
                }
            };
            let unwinding = PoisonOnUnwind(shared);
            let applied = edit.apply(file.redo.as_deref(), guard.body_mut(), None);
            unwinding.disarm();
            applied
                .map_err(|cause| shared.poison(StoreError::BadOp { page: guard.id(), cause }))?;
        }
        let lsn = shared.append(claim, record)?;
        inside.note_reached(lsn);
        for (page, staged) in pages {
            if !matches!(staged, Staged::Touch) {
                page.guard.set_lsn(lsn);
            }
        }
        deltas().for_each(|(tally, delta)| file.add(tally, delta));
        Ok(Some(lsn))
    }

    #[inline(never)]
    fn commit_as_change(&mut self) -> Result<Lsn> {
        let mut change = Change::new(&self.file.store);
        change.on_drop = Durability::Buffered;
        for (Latched { guard, file }, staged) in self.pages.drain(..) {
            if !std::ptr::eq(&*file.state, &*self.file.state) {
                return Err(StoreError::ForeignFile);
            }
            let id = guard.id();
            let held = change.insert(guard, file, id);
            match staged {
                Staged::Touch => change.touch(held),
                Staged::Op(op) => change.stage(held, &[&self.record[op]]),
                Staged::Write { offset, bytes } => change.write(held, offset, &self.record[bytes]),
            }
        }
        for (tally, delta) in Tally::ALL.into_iter().zip(self.tallies) {
            change.tally(self.file, tally, delta);
        }
        Ok(change.commit_unpaced()?.max(self.seen))
    }
}

#[cold]
fn grow(record: &mut Vec<u8>, len: usize) {
    record.resize(len.next_power_of_two(), 0);
}

impl Drop for QuickChange<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_admitted {
            self.pages.clear();
            wait_on_drop(&self.file.store, self.seen, self.file.store.durability());
        }
        if self.record.len() <= KEPT_BYTES_MAX {
            // This fails only while the thread ends, and then the memory is simply freed.
            _ = SPARE_RECORD.try_with(|spare| spare.set(mem::take(&mut self.record)));
        }
    }
}

impl fmt::Debug for QuickChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuickChange").field("pages", &self.pages.len()).finish_non_exhaustive()
    }
}

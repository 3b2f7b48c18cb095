//! Applies log records to pages, for recovery and for a standby.
//!
//! Every record from the redo point on is applied, whatever position a page shows. The first record
//! to use a page brings its image or blanks it, so replay never depends on what is on the disk.

use std::sync::Arc;

use pagecache::memory::prefetch;
use pagecache::{FileId, Lsn, PageId, WriteGuard};

use super::latches::{Contents, Latches};
use crate::checksum::crc;
use crate::store::commit::FileOps;
use crate::store::error::{Result, StoreError};
use crate::store::files::{FileState, Files};
use crate::store::format::{Action, Basis, Edit, FileOp, Item, Items, Malformed, Tally, image};
use crate::store::storage::Storage;

/// How many records [`Replay::prefetch`] looks at.
pub const PREFETCH_RECORDS: usize = 32;

const PAST_THE_END: Malformed = Malformed("a page is past the end of its file");

struct File {
    state: Arc<FileState>,
    /// What replay has yet to add to the file's tallies.
    deltas: Option<[i64; Tally::COUNT]>,
}

/// A page that the current record lists.
#[derive(Clone, Copy)]
struct Listed {
    id: PageId,
    /// Its file's place in [`Replay::files`].
    file: usize,
}

pub struct Replay<'a> {
    storage: &'a Storage,
    open_files: &'a Files,
    latches: Latches<'a>,
    /// The logged files, in the order of their ids.
    files: Vec<File>,
    /// The places of those that have deltas. A standby publishes them after every record.
    tallied: Vec<usize>,
    listed: Vec<Listed>,
    /// The end of the current record.
    end: Lsn,
}

impl<'a> Replay<'a> {
    /// A replay that holds no more than `latches_max` pages.
    pub fn new(storage: &'a Storage, open_files: &'a Files, latches_max: usize) -> Self {
        let latches = Latches::new(storage, latches_max);
        let (files, tallied, listed, end) = Default::default();
        let mut replay = Self { storage, open_files, latches, files, tallied, listed, end };
        replay.load_files();
        replay
    }

    fn load_files(&mut self) {
        let catalog = self.open_files.catalog.read();
        let logged = catalog.files().filter(|file| file.is_logged());
        let file = |state| File { state: Arc::clone(state), deltas: None };
        self.files = logged.map(file).collect();
    }

    /// Publishes the tallies, and then the pages.
    pub fn release(&mut self) {
        for place in self.tallied.drain(..) {
            let File { state, deltas } = &mut self.files[place];
            let deltas = Tally::ALL.into_iter().zip(deltas.take().unwrap_or_default());
            deltas.filter(|it| it.1 != 0).for_each(|(tally, delta)| state.add(tally, delta));
        }
        self.latches.release();
    }

    /// Replays a record that ends at `end`. `log` is as for [`FileOps::apply`].
    pub fn file_op(
        &mut self,
        file_ops: &FileOps,
        op: FileOp<'_>,
        end: Lsn,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<()> {
        self.begin(end);
        let catalog = self.open_files.catalog.read();
        let file = catalog.get(op.file);
        let pages_now = file.filter(|file| file.is_logged()).map(|file| file.pages());
        let may_shrink = file.is_some_and(|file| !file.is_hidden());
        let fits = match op.action {
            Action::Create { name, .. } => {
                op.file > catalog.last_file() && catalog.named(name).is_none()
            }
            Action::Grow { pages, free } => {
                pages_now.is_some_and(|now| pages >= now && pages - now >= free)
            }
            Action::Rename { name } => file.is_some() && catalog.named(name).is_none(),
            Action::Truncate { pages } => may_shrink && pages_now.is_some_and(|now| pages <= now),
            Action::Remove => may_shrink,
        };
        drop(catalog);
        if !fits {
            return Err(self.invalid(Malformed("it does not fit the store's files")));
        }
        if let Action::Grow { .. } = op.action {
            return file_ops.apply(op, log);
        }
        self.release();
        file_ops.apply(op, log)?;
        self.load_files();
        Ok(())
    }

    /// Latches all the pages of a change, in the primary's order, and changes none. Whatever is
    /// wrong with the record, short of a bad op, shows here.
    pub fn latch_all(&mut self, mut items: Items<'_>, end: Lsn) -> Result<()> {
        self.begin(end);
        let mut current = None;
        while let Some(item) = items.next().map_err(|why| self.invalid(why))? {
            match item {
                Item::Page(id, basis) => {
                    current = Some(self.list(id)?);
                    let is_needed = basis == Basis::Earlier;
                    let contents = if is_needed { Contents::Needed } else { Contents::Replaced };
                    self.latches.with(id, contents, |_| ())?;
                }
                Item::SelectPage(place) => current = Some(self.listed_at(place)?),
                Item::SelectFile(file) => _ = self.file_place(file)?,
                Item::Edit(Edit::Op(_), _) => {
                    self.files[self.selected(current)?.file].state.check_has_redo()?;
                }
                Item::Edit(..) | Item::Tally(..) | Item::Mark { .. } | Item::Check(_) => {}
            }
        }
        Ok(())
    }

    /// Keeps the pages that [`Replay::latch_all`] has latched, for the snapshots that need them.
    pub fn keep_pages(&mut self, mut items: Items<'_>) -> Result<()> {
        let mut places = self.listed.iter();
        while let Some(item) = items.next().map_err(|why| why.at(self.end))? {
            if let Item::Page(id, basis) = item {
                let file = &self.files[places.next().expect("it has been listed").file].state;
                let keep = |page: &mut _| file.keep(self.storage, page, basis == Basis::Blank);
                self.latches.with(id, Contents::Replaced, keep)??;
            }
        }
        Ok(())
    }

    /// Applies a change that ends at `end`.
    #[inline]
    pub fn change(&mut self, mut items: Items<'_>, end: Lsn) -> Result<()> {
        self.begin(end);
        let (mut page, mut file) = (None, None);
        while let Some(item) = items.next().map_err(|why| self.invalid(why))? {
            match item {
                Item::Page(id, basis) => {
                    let listed = self.list(id)?;
                    (page, file) = (Some(listed), Some(listed.file));
                    if !matches!(basis, Basis::Earlier) {
                        self.restore(id, basis)?;
                    }
                }
                Item::SelectPage(place) => {
                    let listed = self.listed_at(place)?;
                    (page, file) = (Some(listed), Some(listed.file));
                }
                Item::SelectFile(id) => file = Some(self.file_place(id)?),
                Item::Edit(edit, source) => self.edit(self.selected(page)?, edit, source)?,
                Item::Tally(tally, delta) => {
                    let file = self.selected(file)?;
                    let deltas = self.files[file].deltas.get_or_insert_with(|| {
                        self.tallied.push(file);
                        Default::default()
                    });
                    let sum = &mut deltas[tally.index()];
                    *sum = sum.wrapping_add(delta);
                }
                Item::Mark { first, count, free } => {
                    self.mark(self.selected(file)?, first, count, free)?;
                }
                Item::Check(expected) => self.check(self.selected(page)?.id, expected)?,
            }
        }
        Ok(())
    }

    /// Starts to fetch what the first op of some records needs. Each round has nothing but loads
    /// that are independent of each other, so their cache misses overlap.
    pub fn prefetch<'r>(&self, records: impl Iterator<Item = &'r [u8]>) {
        let mut targets = [None; PREFETCH_RECORDS];
        for (target, record) in targets.iter_mut().zip(records) {
            if let Some((page, op)) = Items::peek(record)
                && let Some(guard) = self.latches.peek(page)
            {
                prefetch(guard.as_ptr());
                *target = Some((guard, page.file(), op));
            }
        }
        for &(guard, file, op) in targets.iter().flatten() {
            let redo = self.find_file(file).and_then(|file| self.files[file].state.redo.as_ref());
            if let (Some(redo), Some(op)) = (redo, op) {
                redo.prefetch(op, guard);
            }
            // This brings in the frame's descriptor, which takes the record's position.
            std::hint::black_box(guard.lsn());
        }
    }

    #[inline]
    fn begin(&mut self, end: Lsn) {
        debug_assert!(end >= self.end, "records are replayed in order");
        self.end = end;
        self.listed.clear();
    }

    #[inline]
    fn list(&mut self, id: PageId) -> Result<Listed> {
        let listed = Listed { id, file: self.file_place(id.file())? };
        if id.page().get() >= self.files[listed.file].state.pages() {
            return Err(self.invalid(PAST_THE_END));
        }
        self.listed.push(listed);
        Ok(listed)
    }

    fn restore(&mut self, id: PageId, basis: Basis<'_>) -> Result<()> {
        let runs = if let Basis::Image(runs) = basis { runs } else { &[] };
        let unpacked = self.latches.with(id, Contents::Replaced, |guard| {
            guard.set_lsn(self.end);
            image::unpack(runs, guard.body_mut())
        });
        unpacked?.map_err(|why| self.invalid(why))
    }

    #[inline]
    fn edit(&mut self, page: Listed, edit: Edit<'_>, source: Option<u32>) -> Result<()> {
        let (file, end) = (&self.files[page.file].state, self.end);
        if let Edit::Op(_) = edit {
            file.check_has_redo()?;
        }
        let apply = |target: &mut WriteGuard<'_>, source| {
            target.set_lsn(end);
            edit.apply(file.redo.as_deref(), target.body_mut(), source)
        };
        let applied = match source {
            None => self.latches.with(page.id, Contents::Needed, |target| apply(target, None))?,
            Some(place) => match self.latches.pair([page.id, self.listed_at(place)?.id])? {
                Some([target, source]) => apply(target, Some(&**source)),
                None => return Err(Malformed("an op's source is its own page").at(end)),
            },
        };
        applied.map_err(|cause| StoreError::BadOp { page: page.id, cause })
    }

    fn mark(&self, file: usize, first: u32, count: u32, free: bool) -> Result<()> {
        let file = &self.files[file].state;
        let end = first.checked_add(count).filter(|&end| end <= file.pages());
        let end = end.ok_or_else(|| self.invalid(PAST_THE_END))?;
        file.free.mark(first..end, free);
        Ok(())
    }

    fn check(&mut self, page: PageId, expected: u32) -> Result<()> {
        if self.latches.with(page, Contents::Needed, |guard| crc(&**guard))? != expected {
            return Err(StoreError::ReplayDiffers { page, end: self.end });
        }
        self.storage.counters.pages_checked.add(1);
        Ok(())
    }

    #[inline]
    fn find_file(&self, id: FileId) -> Option<usize> {
        self.files.binary_search_by_key(&id, |file| file.state.id).ok()
    }

    #[inline]
    fn file_place(&self, id: FileId) -> Result<usize> {
        self.find_file(id).ok_or_else(|| self.invalid(Malformed("it names an unknown file")))
    }

    fn listed_at(&self, place: u32) -> Result<Listed> {
        let listed = self.listed.get(place as usize).copied();
        listed.ok_or_else(|| self.invalid(Malformed("it refers to a page that it does not list")))
    }

    #[inline]
    fn selected<T>(&self, current: Option<T>) -> Result<T> {
        current.ok_or_else(|| self.invalid(Malformed("an item has no page or file")))
    }

    #[cold]
    fn invalid(&self, why: Malformed) -> StoreError {
        why.at(self.end)
    }
}

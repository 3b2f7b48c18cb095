//! Going through many pages: read-ahead, write-behind, and accesses that spare the hot set.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use zerocopy::{FromZeros, IntoBytes};

use super::core::{Core, Event, Load, Search, Use, probation_frames};
use super::guard::ReadGuard;
use super::handle::Pool;
use crate::fs::ReadAt;
use crate::page::{self, Buffer};
use crate::{FileId, PageId, PageNo, Result};

/// The fewest and the most neighbours that share a read. A few are not worth the buffers.
const RUN_PAGES_MIN: usize = 4;
const RUN_PAGES_MAX: usize = 32;

/// The most pages that are in flight together.
const BATCH_PAGES_MAX: usize = 128;

impl Pool {
    /// Like [`Pool::read`], but the access is no reason to keep the page. A page that it loads is
    /// among the first to go, however often it is read this way.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::read`].
    pub fn read_once(&self, page: PageId) -> Result<ReadGuard<'_>> {
        self.locate(page).read_once()
    }

    /// Latches the pages of a range in turn, as [`Pool::read_once`] does, and reads ahead.
    ///
    /// A page that cannot be read yields its error, and the scan can go on with the next. So does
    /// each page past the end of the file.
    pub fn scan(&self, file: FileId, pages: Range<PageNo>) -> Scan<'_> {
        let pages = pages.start.get()..pages.end.get();
        Scan { pool: self, file, ahead: pages.start, pages, buffers: Vec::new() }
    }

    /// Loads the pages of a range that are not cached, and returns when they are in the pool. Up to 32
    /// neighbours share a read, and the reads of 128 pages are in flight together.
    ///
    /// It is a hint. It stops at the end of the file, and once it has filled the empty frames and
    /// the share of the pool that is set aside for new pages. It leaves a damaged page for
    /// [`Pool::read`] to report.
    ///
    /// # Errors
    ///
    /// If the file is not open or cannot be read, or a dirty page in the way cannot be written.
    pub fn read_ahead(&self, file: FileId, pages: Range<PageNo>) -> Result<()> {
        self.core.cache.poison.check()?;
        let end = pages.end.get().min(self.core.disk.files.get(file)?.page_count());
        self.read_ahead_each(file, (pages.start.get()..end).map(PageNo::new))
    }

    /// Like [`Pool::read_ahead`], for pages in any order. It passes over those that do not exist.
    ///
    /// # Errors
    ///
    /// Those of [`Pool::read_ahead`].
    pub fn read_ahead_each(
        &self,
        file: FileId,
        pages: impl IntoIterator<Item = PageNo>,
    ) -> Result<()> {
        read_ahead(&self.core, file, pages, &mut Vec::new())
    }

    /// Hints that `pages` have been filled, and will not be needed soon. Once the pool has been full,
    /// the background writer writes and evicts such pages first, so that a load spares the hot set.
    pub fn write_behind(&self, file: FileId, pages: impl IntoIterator<Item = PageNo>) {
        let Core { cache, replacement, .. } = &*self.core;
        if !cache.poison.is_set() {
            replacement.finish(cache, pages.into_iter().map(|page| PageId::new(file, page)));
        }
    }
}

fn batch_pages(core: &Core) -> usize {
    probation_frames(core.cache.size()).clamp(1, BATCH_PAGES_MAX)
}

fn read_ahead(
    core: &Core,
    file: FileId,
    pages: impl IntoIterator<Item = PageNo>,
    buffers: &mut Vec<Buffer>,
) -> Result<()> {
    let pages = pages.into_iter().map(|page| PageId::new(file, page));
    let mut absent = pages.filter(|&page| core.cache.holder_of(page).is_none()).peekable();
    if absent.peek().is_none() {
        return Ok(());
    }
    core.cache.poison.check()?;
    let budget = core.cache.empty_frames() + probation_frames(core.cache.size());
    let mut loads = Loads::new();
    for page in absent.take(budget) {
        let Search::Found(victim) = core.replacement.search(&core.cache, &core.disk)? else {
            break;
        };
        // Another thread may have loaded it, or cut the file.
        loads.extend(core.begin_load(victim, page, false, Use::Once).ok().and_then(Result::ok));
        if loads.len() == batch_pages(core) {
            read(core, &mut loads, buffers)?;
        }
    }
    read(core, &mut loads, buffers)
}

/// While they are latched, the file can neither lose their pages nor be dropped.
type Loads<'a> = SmallVec<[Load<'a>; BATCH_PAGES_MAX]>;

/// Finishes `loads`. Neighbours are read together, by way of `buffers`, and any other page straight
/// into its frame.
fn read(core: &Core, loads: &mut Loads<'_>, buffers: &mut Vec<Buffer>) -> Result<()> {
    let Some(file) = loads.first().map(|load| Arc::clone(load.file())) else { return Ok(()) };
    loads.sort_unstable_by_key(Load::page);
    let follows = |a: &Load, b: &Load| a.page().get() + 1 == b.page().get();
    let in_runs = loads.chunk_by(follows).filter(|run| run.len() >= RUN_PAGES_MIN);
    buffers.resize_with(buffers.len().max(in_runs.map(<[_]>::len).sum()), Buffer::new_zeroed);

    let (mut reads, mut spare) = (SmallVec::<[_; BATCH_PAGES_MAX]>::new(), &mut buffers[..]);
    for run in loads.chunk_by_mut(follows) {
        if run.len() < RUN_PAGES_MIN {
            reads.extend(run.iter_mut().map(Load::read_at));
            continue;
        }
        for piece in run.chunks(RUN_PAGES_MAX) {
            let into = spare.split_off_mut(..piece.len()).expect("each page of a run has a buffer");
            reads.push(ReadAt::new(into.as_mut_bytes(), page::offset(piece[0].page().get())));
        }
    }
    file.read_many(&mut reads)?;
    drop(reads);

    let in_runs = loads.chunk_by_mut(follows).filter(|run| run.len() >= RUN_PAGES_MIN).flatten();
    in_runs.zip(&*buffers).for_each(|(load, buffer)| load.fill(&buffer.0));
    let intact = loads.drain(..).filter_map(|load| load.verify().ok()).count();
    core.cache.counters.add(Event::ReadAhead, intact as u64);
    Ok(())
}

/// The pages of a range, from [`Pool::scan`].
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan<'a> {
    pool: &'a Pool,
    file: FileId,
    pages: Range<u32>,
    /// The first page that has not been read ahead.
    ahead: u32,
    buffers: Vec<Buffer>,
}

impl<'a> Iterator for Scan<'a> {
    type Item = Result<ReadGuard<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let page = self.pages.next()?;
        if page >= self.ahead {
            self.ahead =
                page.saturating_add(batch_pages(&self.pool.core) as u32).min(self.pages.end);
            // If the failure lasts, the read of the page that it concerns reports it.
            let pages = (page..self.ahead).map(PageNo::new);
            let _ = read_ahead(&self.pool.core, self.file, pages, &mut self.buffers);
        }
        Some(self.pool.read_once(PageId::new(self.file, PageNo::new(page))))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.pages.size_hint()
    }
}

impl fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scan").field(&self.file).field(&self.pages).finish()
    }
}

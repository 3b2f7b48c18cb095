//! Reading many pages: read-ahead, and accesses that spare the hot set.

use std::fmt;
use std::ops::Range;

use zerocopy::{FromZeros, IntoBytes};

use super::core::{Core, Event, Load, Search, Use, probation_frames};
use super::guard::ReadGuard;
use super::handle::Pool;
use crate::page::Buffer;
use crate::{FileId, PageId, PageNo, Result};

/// The most pages in one read.
const RUN_PAGES_MAX: usize = 32;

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

    /// Loads the pages of a range that are not cached, with one read for up to 32 neighbours, and
    /// returns when they are in the pool.
    ///
    /// It is a hint. It stops at the end of the file, and once it has filled the empty frames and
    /// the share of the pool that is set aside for new pages. It leaves a damaged page for
    /// [`Pool::read`] to report.
    ///
    /// # Errors
    ///
    /// If the file is not open or cannot be read, or a dirty page in the way cannot be written.
    pub fn read_ahead(&self, file: FileId, pages: Range<PageNo>) -> Result<()> {
        read_ahead(&self.core, file, pages.start.get()..pages.end.get(), &mut Vec::new())
    }
}

fn run_pages(core: &Core) -> usize {
    probation_frames(core.cache.size()).clamp(1, RUN_PAGES_MAX)
}

fn read_ahead(
    core: &Core,
    file: FileId,
    pages: Range<u32>,
    buffers: &mut Vec<Buffer>,
) -> Result<()> {
    core.cache.poison.check()?;
    let end = pages.end.min(core.disk.files.get(file)?.page_count());
    let budget = core.cache.empty_frames() + probation_frames(core.cache.size());
    let absent = (pages.start..end)
        .map(|page| PageId::new(file, PageNo::new(page)))
        .filter(|&page| core.cache.holder_of(page).is_none());
    let mut run = Run { core, first: PageNo::default(), loads: vec![], buffers };
    for page in absent.take(budget) {
        if !run.continues_with(page.page()) {
            run.read()?;
            run.first = page.page();
        }
        let Search::Found(victim) = core.replacement.search(&core.cache, &core.disk)? else {
            break;
        };
        match core.begin_load(victim, page, false, Use::Once) {
            Ok(Ok(load)) => run.loads.push(load),
            Ok(Err(_winner)) => {}
            // The file was cut or dropped meanwhile.
            Err(_) => break,
        }
    }
    run.read()
}

/// Loads of adjacent pages. While they are latched, the file can neither lose them nor be dropped.
struct Run<'a> {
    core: &'a Core,
    first: PageNo,
    loads: Vec<Load<'a>>,
    buffers: &'a mut Vec<Buffer>,
}

impl Run<'_> {
    fn continues_with(&self, page: PageNo) -> bool {
        let pages = self.loads.len();
        (1..run_pages(self.core)).contains(&pages) && self.first.get() + pages as u32 == page.get()
    }

    fn read(&mut self) -> Result<()> {
        let Some(load) = self.loads.first() else { return Ok(()) };
        self.buffers.resize_with(self.loads.len(), Buffer::new_zeroed);
        load.file().read(self.first, self.buffers.as_mut_bytes())?;
        for (load, buffer) in self.loads.drain(..).zip(&*self.buffers) {
            self.core
                .cache
                .counters
                .add(Event::ReadAhead, u64::from(load.copy_from(&buffer.0).is_ok()));
        }
        Ok(())
    }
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
            self.ahead = page.saturating_add(run_pages(&self.pool.core) as u32).min(self.pages.end);
            // If the failure lasts, the read of the page that it concerns reports it.
            let _ = read_ahead(&self.pool.core, self.file, page..self.ahead, &mut self.buffers);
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

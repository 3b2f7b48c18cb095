//! The pool's side of the disk: checking the pages that are read, and writing the dirty ones.
//!
//! A page is copied under a latch and written without one, so nobody waits for the disk to change
//! it. Until the copy is written its frame is marked as *writing*, which keeps the page from being
//! evicted, discarded or written again. A thread that has such marks never waits for a latch or
//! for another's mark, so waiting for a mark to clear cannot deadlock.

use std::sync::Arc;

use crossbeam::utils::CachePadded;
use zerocopy::{FromZeros, IntoBytes};

use super::cache::Cache;
use super::counters::Event;
use super::files::{Files, OpenFile};
use crate::frame::{Exclusive, Frame, Latch, Refusal, Shared};
use crate::page::{self, Buffer, Page};
use crate::sync::native::{Condvar, FairMutex, Mutex};
use crate::{
    Error, FrameId, LogFlush, Lsn, PageId, PageVersion, PageVersions, Result, verify_page_lsn,
};

/// The most pages that share one flush of the log and, if adjacent, one write.
const BATCH_PAGES_MAX: usize = 128;

/// What to do about a page that is latched or being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfBusy {
    Wait,
    Skip,
}

pub(crate) struct Disk {
    pub(crate) files: CachePadded<Files>,
    versions: Option<Arc<dyn PageVersions>>,
    log: Option<Arc<dyn LogFlush>>,
    /// Held for a whole flush. A sync that failed on one thread could otherwise be followed by one
    /// that succeeds on another, before the pool is poisoned.
    flushing: FairMutex<()>,
    finishing: Mutex<()>,
    finished: Condvar,
}

impl Disk {
    pub(crate) fn new(
        files: Files,
        log: Option<Arc<dyn LogFlush>>,
        versions: Option<Arc<dyn PageVersions>>,
    ) -> Self {
        let (flushing, finishing, finished) = Default::default();
        Self { files: files.into(), versions, log, flushing, finishing, finished }
    }

    pub(crate) fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Checks the bytes that were read for `page`, and returns their log position.
    #[inline]
    pub(super) fn verify(&self, bytes: &Page, page: PageId) -> Result<Lsn> {
        let (lsn, found) = (verify_page_lsn(bytes, page)?, PageVersion::of(bytes));
        if self.versions.as_ref().is_some_and(|versions| !versions.is_current(page, found)) {
            return Err(Error::Stale { page, found, lsn });
        }
        Ok(lsn)
    }

    /// Reads the page of a frame that holds zeros in its place, and leaves those after a failure.
    pub(crate) fn fill(&self, latch: &mut Exclusive<'_>) -> Result<()> {
        let (frame, page) = (latch.frame(), latch.frame().page());
        let read = self.files.get(page.file())?.read(page.page(), latch.bytes_mut());
        let lsn = read.and_then(|()| self.verify(latch.bytes(), page));
        lsn.map(|lsn| frame.set_lsn(lsn)).inspect_err(|_| latch.bytes_mut().fill(0))
    }

    /// Lowers a file's page count, and returns once no frame holds or writes a page past it.
    pub(crate) fn discard_from(&self, cache: &Cache, file: &OpenFile, pages: u32) {
        self.files.lower_page_count(file, pages);
        for (id, frame) in cache.all_frames().filter(|(_, frame)| frame.state().is_labelled()) {
            let page = frame.page();
            if page.file() == file.id()
                && page.page().get() >= pages
                && let Some(_latch) = cache.frames.latch::<true>(id, page)
            {
                self.wait_for(frame);
                cache.discard(frame);
            }
        }
    }

    /// Waits until no copy of the frame's page is being written.
    fn wait_for(&self, frame: &Frame) {
        let mut finishing = self.finishing.lock();
        while frame.state().is_writing() {
            self.finished.wait(&mut finishing);
        }
    }

    pub(crate) fn flush(&self, cache: &Cache, if_busy: IfBusy) -> Result<()> {
        cache.poison.check_process()?;
        let _flushing = self.flushing.lock();
        cache.poison.check()?;
        self.write_frames(cache, cache.all_frames(), if_busy, None)?;
        // A truncation discards changes before it cuts the file. Syncing in between would let a
        // crash bring back the pages as they were before those changes.
        self.files.wait_for_resizes();
        // A write or a cut that another thread failed to make has poisoned the pool by now.
        cache.poison.check()?;
        self.files.sync(&cache.poison)
    }

    /// Writes those of `frames` that are dirty, sorted and in batches, and counts them as `cause`.
    pub(crate) fn write_frames<'a>(
        &'a self,
        cache: &'a Cache,
        frames: impl Iterator<Item = (FrameId, &'a Frame)>,
        if_busy: IfBusy,
        cause: Option<Event>,
    ) -> Result<()> {
        let unwritten = |(id, frame): (FrameId, &Frame)| {
            let state = frame.state();
            (state.is_dirty() || state.is_writing()).then(|| (frame.page(), id))
        };
        let mut pages: Vec<_> = frames.filter_map(unwritten).collect();
        pages.sort_unstable();
        let batch_pages = (cache.size() / 8).clamp(1, BATCH_PAGES_MAX).min(pages.len());
        let mut buffers = vec![Buffer::new_zeroed(); batch_pages];
        let mut batch = Batch::new(self, cache, &mut buffers, cause);
        for (page, id) in pages {
            let settled = match cache.frames.try_latch::<false>(id, page) {
                Ok(latch) => batch.take(&latch),
                Err(refusal) => refusal == Refusal::Gone,
            };
            if !settled && if_busy == IfBusy::Wait {
                batch.write()?;
                self.take_when_ready(cache, &mut batch, id, page);
            }
            if batch.is_full() {
                batch.write()?;
            }
        }
        batch.write()
    }

    fn take_when_ready<'a>(
        &self,
        cache: &'a Cache,
        batch: &mut Batch<'a, '_>,
        id: FrameId,
        page: PageId,
    ) {
        while let Some(latch) = cache.frames.latch::<false>(id, page) {
            if batch.take(&latch) {
                return;
            }
            drop(latch);
            self.wait_for(&cache.frames[id]);
        }
    }

    /// Writes the page in a frame that a miss wants, if it can be latched at once.
    pub(super) fn write_victim(&self, cache: &Cache, id: FrameId) -> Result<()> {
        let Ok(latch): Result<Shared<'_>, _> = cache.frames.try_latch(id, cache.frames[id].page())
        else {
            return Ok(());
        };
        let mut buffer = [Buffer::new_zeroed()];
        let mut batch = Batch::new(self, cache, &mut buffer, Some(Event::MissWrite));
        batch.take(&latch);
        drop(latch);
        batch.write()
    }

    /// Writes a page, if it is dirty, while the caller keeps everybody else from it.
    pub(crate) fn write_latched<'a>(
        &'a self,
        cache: &'a Cache,
        latch: &Exclusive<'a>,
    ) -> Result<()> {
        self.wait_for(latch.frame());
        // Most are clean, and need no buffer cleared for them.
        if !latch.frame().state().is_dirty() {
            return Ok(());
        }
        let mut buffer = [Buffer::new_zeroed()];
        let mut batch = Batch::new(self, cache, &mut buffer, None);
        batch.take(latch);
        batch.write()
    }
}

/// Copies of pages, in ascending order, whose frames are marked as writing.
struct Batch<'a, 'b> {
    disk: &'a Disk,
    cache: &'a Cache,
    buffers: &'b mut [Buffer],
    copies: Vec<PageCopy<'a>>,
    cause: Option<Event>,
}

struct PageCopy<'a> {
    frame: &'a Frame,
    page: PageId,
    lsn: Lsn,
}

impl<'a, 'b> Batch<'a, 'b> {
    fn new(
        disk: &'a Disk,
        cache: &'a Cache,
        buffers: &'b mut [Buffer],
        cause: Option<Event>,
    ) -> Self {
        Self { disk, cache, copies: Vec::with_capacity(buffers.len()), buffers, cause }
    }

    fn is_full(&self) -> bool {
        self.copies.len() == self.buffers.len()
    }

    /// Copies the page if it is dirty. Returns `false` if another's write of it may be under way.
    fn take<const X: bool>(&mut self, latch: &Latch<'a, X>) -> bool {
        let frame = latch.frame();
        if !frame.begin_write() {
            let state = frame.state();
            return !state.is_writing() && !state.is_dirty();
        }
        self.buffers[self.copies.len()].0 = *latch.bytes();
        self.copies.push(PageCopy { frame, page: frame.page(), lsn: frame.lsn() });
        true
    }

    fn write(&mut self) -> Result<()> {
        if self.copies.is_empty() {
            return Ok(());
        }
        self.cache.poison.check()?;
        debug_assert!(
            self.copies.is_sorted_by(|a, b| a.page < b.page),
            "a page is out of order, or in two frames"
        );
        self.flush_log()?;
        let mut rest = &mut *self.buffers;
        for run in self.copies.chunk_by(|a, b| follows(a.page, b.page)) {
            let buffers = rest.split_off_mut(..run.len()).expect("each copy has a buffer");
            for (copy, buffer) in run.iter().zip(&mut *buffers) {
                page::seal(&mut buffer.0, copy.page, copy.lsn);
            }
            self.cache.poison.check()?;
            let file = self.disk.files.get(run[0].page.file())?;
            // A write that finds no space drops nothing, so the pages can stay dirty.
            let fail = |e: Error| if e.is_disk_full() { e } else { self.cache.poison.fail(e) };
            file.write(run[0].page.page(), buffers.as_bytes()).map_err(fail)?;
            if let Some(versions) = &self.disk.versions {
                let written = run.iter().zip(&*buffers);
                written
                    .for_each(|(copy, bytes)| versions.set(copy.page, PageVersion::of(&bytes.0)));
            }
        }
        let pages = self.copies.len() as u64;
        self.finish(true);
        for event in [Event::Write].into_iter().chain(self.cause) {
            self.cache.counters.add(event, pages);
        }
        Ok(())
    }

    /// The write-ahead rule.
    fn flush_log(&self) -> Result<()> {
        let newest = self.copies.iter().max_by_key(|copy| copy.lsn);
        match (&self.disk.log, newest) {
            (Some(log), Some(&PageCopy { page, lsn, .. })) if lsn > Lsn::default() => {
                log.flush_to(lsn).map_err(|source| Error::Log { page, lsn, source })
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, written: bool) {
        self.copies.drain(..).for_each(|copy| copy.frame.end_write(written));
        // Passing through the lock keeps the signal from falling between a waiter's check and sleep.
        drop(self.disk.finishing.lock());
        self.disk.finished.notify_all();
    }
}

impl Drop for Batch<'_, '_> {
    fn drop(&mut self) {
        if !self.copies.is_empty() {
            self.finish(false);
        }
    }
}

fn follows(first: PageId, next: PageId) -> bool {
    first.file() == next.file() && first.page().get().checked_add(1) == Some(next.page().get())
}

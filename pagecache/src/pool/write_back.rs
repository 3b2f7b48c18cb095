//! Writing dirty pages.
//!
//! A page is copied under a latch and written without one, so nobody waits for the disk to change
//! it. Until the copy is written its frame is marked as *writing*, which keeps the page from being
//! evicted, discarded or written again. A thread that has such marks never waits for a latch or
//! for another's mark, so waiting for a mark to clear cannot deadlock.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use zerocopy::{FromZeros, IntoBytes};

use super::stats::Event;
use super::{Core, Pool};
use crate::frame::{Frame, Latch, Refusal, Shared};
use crate::page::{self, Buffer};
use crate::{Error, FrameId, LogFlush, Lsn, PageId, PageVersion, Result};

/// The most pages that share one flush of the log and, if adjacent, one write.
const BATCH_PAGES_MAX: usize = 128;

pub(super) struct WriteBack {
    log: Option<Arc<dyn LogFlush>>,
    /// Held for a whole flush. A sync that failed on one thread could otherwise be followed by one
    /// that succeeds on another, before the pool is poisoned.
    flushing: Mutex<()>,
    finishing: Mutex<()>,
    finished: Condvar,
}

impl WriteBack {
    pub(super) fn new(log: Option<Arc<dyn LogFlush>>) -> Self {
        Self { log, flushing: Mutex::new(()), finishing: Mutex::new(()), finished: Condvar::new() }
    }

    pub(super) fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Waits until no copy of the frame's page is being written.
    pub(super) fn wait_for(&self, frame: &Frame) {
        let mut finishing = self.finishing.lock();
        while frame.state().is_writing() {
            self.finished.wait(&mut finishing);
        }
    }
}

impl Pool {
    /// Makes every change durable that was made before the call: writes the dirty pages in file
    /// order, joining neighbours, and then syncs the files.
    ///
    /// It waits for the latch of each dirty page, and for truncations under way, so the caller
    /// must hold no latch.
    ///
    /// # Errors
    ///
    /// [`Error::Log`], and a write that finds the disk full, leave pages dirty. Any other
    /// [`Error::Io`] poisons the pool, because the system may have dropped the data that it failed
    /// to write. From a pool that has stopped, [`Error::Poisoned`].
    pub fn flush(&self) -> Result<()> {
        self.core.flush(IfBusy::Wait)
    }
}

/// What to do about a page that cannot be copied at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfBusy {
    Wait,
    Skip,
}

impl Core {
    pub(super) fn flush(&self, if_busy: IfBusy) -> Result<()> {
        self.check_process()?;
        let _flushing = self.write_back.flushing.lock();
        self.check_poison()?;
        self.write_frames(self.all_frames(), if_busy, None)?;
        // A truncation discards changes before it cuts the file. Syncing in between would let a
        // crash bring back the pages as they were before those changes.
        self.files.wait_for_resizes();
        // A write or a cut that another thread failed to make has poisoned the pool by now.
        self.check_poison()?;
        self.sync_files()
    }

    /// Writes those of `frames` that are dirty, sorted and in batches, and counts them as `cause`.
    pub(super) fn write_frames<'a>(
        &'a self,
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
        let batch_pages = (self.size.frames() / 8).clamp(1, BATCH_PAGES_MAX).min(pages.len());
        let mut buffers = vec![Buffer::new_zeroed(); batch_pages];
        let mut batch = Batch::new(self, &mut buffers, cause);
        for (page, id) in pages {
            let settled = match self.frames.try_latch::<false>(id, page) {
                Ok(latch) => batch.take(&latch),
                Err(refusal) => refusal == Refusal::Gone,
            };
            if !settled && if_busy == IfBusy::Wait {
                batch.write()?;
                self.take_when_ready(&mut batch, id, page);
            }
            if batch.is_full() {
                batch.write()?;
            }
        }
        batch.write()
    }

    fn take_when_ready<'a>(&'a self, batch: &mut Batch<'a, '_>, id: FrameId, page: PageId) {
        while let Some(latch) = self.frames.latch::<false>(id, page) {
            if batch.take(&latch) {
                return;
            }
            drop(latch);
            self.write_back.wait_for(&self.frames[id]);
        }
    }

    /// Writes the page in a frame that a miss wants, if it can be latched at once.
    pub(super) fn write_victim(&self, id: FrameId) -> Result<()> {
        let Ok(latch): Result<Shared<'_>, _> = self.frames.try_latch(id, self.frames[id].page())
        else {
            return Ok(());
        };
        let mut buffer = [Buffer::new_zeroed()];
        let mut batch = Batch::new(self, &mut buffer, Some(Event::MissWrite));
        batch.take(&latch);
        drop(latch);
        batch.write()
    }

    /// Writes a page, if it is dirty, while the caller keeps everybody else from it.
    pub(super) fn write_latched<'a>(&'a self, latch: &Latch<'a, true>) -> Result<()> {
        // Most are clean, and need no buffer cleared for them.
        if !latch.frame().state().is_dirty() {
            return Ok(());
        }
        let mut buffer = [Buffer::new_zeroed()];
        let mut batch = Batch::new(self, &mut buffer, None);
        batch.take(latch);
        batch.write()
    }
}

/// Copies of pages, in ascending order, whose frames are marked as writing.
struct Batch<'a, 'b> {
    core: &'a Core,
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
    fn new(core: &'a Core, buffers: &'b mut [Buffer], cause: Option<Event>) -> Self {
        Self { core, copies: Vec::with_capacity(buffers.len()), buffers, cause }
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
        self.core.check_poison()?;
        self.flush_log()?;
        let mut rest = &mut *self.buffers;
        for run in self.copies.chunk_by(|a, b| follows(a.page, b.page)) {
            let buffers = rest.split_off_mut(..run.len()).expect("each copy has a buffer");
            for (copy, buffer) in run.iter().zip(&mut *buffers) {
                page::seal(&mut buffer.0, copy.page, copy.lsn);
            }
            self.core.check_poison()?;
            let file = self.core.files.get(run[0].page.file())?;
            // A write that finds no space drops nothing, so the pages can stay dirty.
            let fail = |e: Error| if e.is_disk_full() { e } else { self.core.fail(e) };
            file.write(run[0].page.page(), buffers.as_bytes()).map_err(fail)?;
            if let Some(versions) = &self.core.versions {
                let written = run.iter().zip(&*buffers);
                written
                    .for_each(|(copy, bytes)| versions.set(copy.page, PageVersion::of(&bytes.0)));
            }
        }
        let pages = self.copies.len() as u64;
        self.finish(true);
        for event in [Event::Write].into_iter().chain(self.cause) {
            self.core.counters.add(event, pages);
        }
        Ok(())
    }

    /// The write-ahead rule.
    fn flush_log(&self) -> Result<()> {
        let newest = self.copies.iter().max_by_key(|copy| copy.lsn);
        match (&self.core.write_back.log, newest) {
            (Some(log), Some(&PageCopy { page, lsn, .. })) if lsn > Lsn::default() => {
                log.flush_to(lsn).map_err(|source| Error::Log { page, lsn, source })
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, written: bool) {
        self.copies.drain(..).for_each(|copy| copy.frame.end_write(written));
        // Passing through the lock keeps the signal from falling between a waiter's check and sleep.
        drop(self.core.write_back.finishing.lock());
        self.core.write_back.finished.notify_all();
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

//! Growing and shrinking a pool while it is in use.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::stats::Event;
use super::write_back::IfBusy;
use super::{Core, Pool};
use crate::frame::Frame;
use crate::{Error, FrameId, PAGE_BYTES, Result};

/// Frame ids have 32 bits, and the highest means "none".
pub(super) const FRAMES_MAX: usize = u32::MAX as usize;

pub(super) fn frames_in(bytes: usize, frames_max: usize) -> Result<usize> {
    let frames = bytes / PAGE_BYTES;
    if (1..=frames_max).contains(&frames) {
        return Ok(frames);
    }
    Err(Error::Size { bytes, min: PAGE_BYTES, max: frames_max.saturating_mul(PAGE_BYTES) })
}

/// Both counts are stored with Release and loaded with Acquire, so that whoever sees more frames
/// also sees the page table that has room for them.
pub(super) struct Size {
    /// Misses use the frames below this.
    frames: AtomicUsize,
    /// No frame from here on holds a page. It exceeds `frames` while the pool shrinks.
    reach: AtomicUsize,
    resizing: Mutex<()>,
}

impl Size {
    pub(super) fn new(frames: usize) -> Self {
        Self { frames: frames.into(), reach: frames.into(), resizing: Mutex::new(()) }
    }

    pub(super) fn frames(&self) -> usize {
        self.frames.load(Ordering::Acquire)
    }
}

impl Pool {
    /// The number of pages that the pool can hold.
    pub fn frames(&self) -> usize {
        self.core.size.frames()
    }

    /// Changes the memory for pages, while other threads go on.
    ///
    /// Shrinking evicts the pages of the frames that go, and gives their memory back to the
    /// operating system. It waits for those frames' latches, so the caller must hold none.
    ///
    /// # Errors
    ///
    /// [`Error::Size`] below one page or beyond
    /// [`memory_bytes_max`](crate::PoolOptions::memory_bytes_max), [`Error::Resources`], and those
    /// of [`Pool::flush`]. The pool then keeps its size.
    pub fn resize(&self, bytes: usize) -> Result<()> {
        let core = &*self.core;
        let frames = frames_in(bytes, core.frames.len())?;
        core.check_process()?;
        let _resizing = core.size.resizing.lock();
        core.check_poison()?;
        let before = core.size.frames();
        if frames < before { core.shrink(frames..before) } else { core.grow(frames) }
    }
}

impl Core {
    /// Every frame that may hold a page.
    pub(super) fn all_frames(&self) -> impl Iterator<Item = (FrameId, &Frame)> {
        self.frames.iter(0..self.size.reach.load(Ordering::Acquire))
    }

    fn grow(&self, frames: usize) -> Result<()> {
        self.replacement.resize_queues(frames).map_err(Error::Resources)?;
        self.table.resize(frames).map_err(Error::Resources)?;
        self.hints.resize(frames);
        self.size.reach.store(frames, Ordering::Release);
        self.size.frames.store(frames, Ordering::Release);
        Ok(())
    }

    fn shrink(&self, surplus: Range<usize>) -> Result<()> {
        self.size.frames.store(surplus.start, Ordering::Release);
        let emptied =
            self.write_frames(self.frames.iter(surplus.clone()), IfBusy::Skip, None).and_then(
                |()| self.frames.iter(surplus.clone()).try_for_each(|(id, _)| self.vacate(id)),
            );
        self.replacement.shrink(surplus.start);
        if emptied.is_err() {
            self.size.frames.store(surplus.end, Ordering::Release);
            return emptied;
        }
        self.size.reach.store(surplus.start, Ordering::Release);
        self.hints.resize(surplus.start);
        self.frames.release(surplus.clone());
        let queues = self.replacement.resize_queues(surplus.start);
        if let Err(error) = self.table.resize(surplus.start).and(queues) {
            tracing::warn!(%error, "the pool's bookkeeping stays larger than it needs");
        }
        Ok(())
    }

    /// Empties a frame that misses no longer take.
    fn vacate(&self, id: FrameId) -> Result<()> {
        let frame = &self.frames[id];
        loop {
            if let Some(latch) = self.frames.latch::<true>(id, frame.page()) {
                self.write_back.wait_for(frame);
                self.write_latched(&latch)?;
                self.unmap(frame);
                self.counters.add(Event::Eviction, 1);
                return Ok(());
            }
            if self.frames.claim(id).is_some_and(|_latch| !frame.state().is_labelled()) {
                return Ok(());
            }
            // A miss took the frame just before the size changed, and is about to label it.
            thread::yield_now();
        }
    }
}

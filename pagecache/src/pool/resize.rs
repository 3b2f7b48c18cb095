//! Growing and shrinking a pool while it is in use.

use std::ops::Range;
use std::thread;

use super::core::{Cache, Core, Disk, IfBusy};
use super::handle::Pool;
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

impl Pool {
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
        let Core { cache, disk, replacement, resizing } = &*self.core;
        let frames = frames_in(bytes, cache.frames.len())?;
        cache.poison.check_process()?;
        let _resizing = resizing.lock();
        cache.poison.check()?;
        let before = cache.size();
        if frames >= before {
            return replacement
                .resize(frames)
                .and_then(|()| cache.grow(frames))
                .map_err(Error::Resources);
        }
        cache.shrink(frames..before, || evict_all(cache, disk, frames..before))?;
        if let Err(error) = replacement.resize(frames) {
            tracing::warn!(%error, "the probation queue stays larger than it needs");
        }
        Ok(())
    }
}

/// Empties frames that misses no longer take.
fn evict_all(cache: &Cache, disk: &Disk, surplus: Range<usize>) -> Result<()> {
    // In batches first, so that few are left to write one by one.
    disk.write_frames(cache, cache.frames.iter(surplus.clone()), IfBusy::Skip, None)?;
    cache.frames.iter(surplus).try_for_each(|(id, _)| evict(cache, disk, id))
}

fn evict(cache: &Cache, disk: &Disk, id: FrameId) -> Result<()> {
    let frame = &cache.frames[id];
    loop {
        if let Some(latch) = cache.frames.latch::<true>(id, frame.page()) {
            return disk.write_latched(cache, &latch).map(|()| cache.evict(&latch));
        }
        if cache.frames.claim(id).is_some_and(|_latch| !frame.state().is_labelled()) {
            return Ok(());
        }
        // A miss took the frame just before the size changed, and is about to label it.
        thread::yield_now();
    }
}

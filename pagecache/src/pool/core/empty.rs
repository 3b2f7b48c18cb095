//! The frames that hold no page. The lists are hints, and so Relaxed: only a claim decides.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

use super::queue::FrameQueue;
use crate::FrameId;

#[derive(Default)]
pub(super) struct EmptyFrames {
    /// Frames from here on have held nothing since the pool gained them.
    fresh: CachePadded<AtomicUsize>,
    freed: CachePadded<FrameQueue>,
}

impl EmptyFrames {
    /// Keeps room for `frames` frames, so that freeing one allocates nothing.
    pub(super) fn reserve(&self, frames: usize) -> io::Result<()> {
        self.freed.resize(frames)
    }

    /// About how many there are in a pool of `frames`.
    pub(super) fn len(&self, frames: usize) -> usize {
        self.fresh(frames) + self.freed.len()
    }

    /// How many of those have held nothing yet.
    pub(super) fn fresh(&self, frames: usize) -> usize {
        frames.saturating_sub(self.fresh.load(Relaxed))
    }

    pub(super) fn push(&self, id: FrameId) {
        self.freed.push(id);
    }

    #[inline]
    pub(super) fn pop(&self, frames: impl Fn() -> usize) -> Option<FrameId> {
        self.freed.pop_beyond(0).or_else(|| {
            let advance = |next| (next < frames()).then_some(next + 1);
            let next = self.fresh.fetch_update(Relaxed, Relaxed, advance).ok()?;
            Some(FrameId::new(next as u32))
        })
    }

    /// Counts the frames from `first` on as fresh again.
    pub(super) fn reset_from(&self, first: usize) {
        self.fresh.fetch_min(first, Relaxed);
    }
}

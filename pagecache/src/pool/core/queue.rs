//! A queue of frames that takes its memory in advance, so that a miss allocates nothing.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::FrameId;
use crate::sync::native::Mutex;

#[derive(Default)]
pub(super) struct FrameQueue {
    ids: Mutex<VecDeque<FrameId>>,
    /// Lets a caller skip the lock while the queue is short. Relaxed: it is checked again there.
    len: AtomicUsize,
}

impl FrameQueue {
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// Keeps room for `frames` ids, and gives back any more.
    pub(super) fn resize(&self, frames: usize) -> io::Result<()> {
        let mut ids = self.ids.lock();
        ids.shrink_to(frames);
        let more = frames.saturating_sub(ids.len());
        Ok(ids.try_reserve_exact(more)?)
    }

    pub(super) fn push(&self, id: FrameId) {
        let mut ids = self.ids.lock();
        ids.push_back(id);
        self.len.store(ids.len(), Relaxed);
    }

    /// The oldest id, if there are more than `kept`.
    pub(super) fn pop_beyond(&self, kept: usize) -> Option<FrameId> {
        let mut ids = (self.len() > kept).then(|| self.ids.lock())?;
        let id = if ids.len() > kept { ids.pop_front() } else { None };
        self.len.store(ids.len(), Relaxed);
        id
    }
}

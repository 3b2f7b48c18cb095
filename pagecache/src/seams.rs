//! The places where other crates plug into a pool.

use std::error::Error;
use std::io;

use crate::{FrameId, Lsn, PageId, PageVersion};

/// The map from a page to the frame that holds it.
///
/// The pool maps a frame to at most one page at a time, and removes a frame's mapping before it
/// inserts the next. No call may wait for I/O.
pub trait PageTable: Send + Sync + 'static {
    /// The frame that probably holds `page`; the pool checks again after pinning it.
    ///
    /// Must find a page that is mapped throughout the call.
    fn lookup(&self, page: PageId) -> Option<FrameId>;

    /// Maps `page` to `frame` unless it is mapped already, in which case nothing changes and the
    /// frame that holds it is returned. This call alone decides which frame loads a page.
    fn insert(&self, page: PageId, frame: FrameId) -> Option<FrameId>;

    /// Unmaps `page` if it is mapped to `frame`, and says whether it was.
    fn remove(&self, page: PageId, frame: FrameId) -> bool;

    /// Adapts to a pool of `frames` frames, while other calls go on.
    ///
    /// The pool calls this before it uses new frames, and after it has emptied those it gives up.
    ///
    /// # Errors
    ///
    /// If memory for a larger table cannot be had. The table then keeps its size.
    fn resize(&self, frames: usize) -> io::Result<()>;
}

/// The size that a [`PageTable`] is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableSize {
    frames: usize,
    frames_max: usize,
}

impl TableSize {
    /// A table for `frames` frames, which may later grow to `frames_max`.
    pub fn new(frames: usize, frames_max: usize) -> Self {
        Self { frames, frames_max: frames_max.max(frames) }
    }

    /// The number of frames at first.
    pub fn frames(self) -> usize {
        self.frames
    }

    /// The most frames that the table will be resized to.
    pub fn frames_max(self) -> usize {
        self.frames_max
    }
}

/// The log that a pool must flush before it writes a page: the write-ahead rule.
pub trait LogFlush: Send + Sync + 'static {
    /// Returns once the log up to `lsn` would survive a power cut.
    ///
    /// # Errors
    ///
    /// If the log has failed or ends before `lsn`. The pool then leaves the page unwritten.
    fn flush_to(&self, lsn: Lsn) -> Result<(), Box<dyn Error + Send + Sync>>;
}

/// A record of which version of each page is on the disk. With one, a pool notices a write that the
/// disk has lost, a page that has become zeros, and a file from an older copy.
pub trait PageVersions: Send + Sync + 'static {
    /// Whether `version` is the one that was last written to `page`, or blank if none was.
    fn is_current(&self, page: PageId, version: PageVersion) -> bool;

    /// Called after each write of `page`, before the page can be read again.
    fn set(&self, page: PageId, version: PageVersion);
}

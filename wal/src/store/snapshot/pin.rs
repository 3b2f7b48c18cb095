//! One file at one moment.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use pagecache::{Lsn, PageNo};

use super::history::{Generation, History};
use super::vault::{Kept, Lease};
use crate::store::format::{FreePages, Tally};

pub type FileHistory = History<Arc<Shape>, Kept>;

/// All of a file but the bytes of its pages.
pub struct Shape {
    pub position: Lsn,
    pub pages: u32,
    pub tallies: [i64; Tally::COUNT],
    /// Filled when it is first asked for, or before the free pages next change.
    pub free: Arc<OnceLock<FreePages>>,
    pub revision: u64,
}

/// Tells whether a file has had a commit since a snapshot. Only the first after each writes here.
///
/// It is odd once there has been one. Relaxed: it is settled behind the closed gate, and whoever
/// relies on a comparison has waited for all commits.
#[derive(Default)]
pub struct Revision(AtomicU64);

impl Revision {
    /// No commit may be running.
    pub fn settle(&self) -> u64 {
        let settled = self.get().next_multiple_of(2);
        self.0.store(settled, Ordering::Relaxed);
        settled
    }

    /// Forgets the steps of a long change that is rolled back. No commit may be running.
    pub fn reset_to(&self, settled: u64) {
        self.0.store(settled, Ordering::Relaxed);
    }

    pub fn note_commit(&self) {
        if self.get().is_multiple_of(2) {
            self.0.fetch_or(1, Ordering::Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Has commits keep a file's pages as they were, until it is dropped.
pub struct Pin {
    pub shape: Arc<Shape>,
    history: Arc<FileHistory>,
    generation: Generation,
    /// A page with a stamp from 1 up to here has not changed since. Zero once the pin is void.
    /// Relaxed: that comes before any page is rolled back, and is read after the page was latched.
    unchanged_to: AtomicU64,
    lease: Arc<Lease>,
}

impl Pin {
    /// No commit may be running.
    pub fn new(history: &Arc<FileHistory>, shape: Shape, lease: Arc<Lease>) -> Arc<Self> {
        // Positions start at zero, and no record ends at 1.
        let (unchanged_to, shape) = (shape.position.get().max(1).into(), Arc::new(shape));
        let generation = history.watch(shape.position, Arc::clone(&shape));
        Arc::new(Self { shape, history: Arc::clone(history), generation, unchanged_to, lease })
    }

    /// Whether the stamp proves that a page is as it was. A page without one may have been cut off
    /// and added again, or be unlogged.
    #[inline]
    pub fn is_unchanged(&self, stamp: Lsn) -> bool {
        stamp.get().wrapping_sub(1) < self.unchanged_to.load(Ordering::Relaxed)
    }

    /// The page as it was, if it has changed.
    pub fn find(&self, page: PageNo) -> Option<Kept> {
        self.history.find(page, self.generation)
    }

    /// The pages that have changed, ascending, as they were.
    pub fn changed_pages(&self) -> impl Iterator<Item = (PageNo, Kept)> {
        let from = |first| self.history.next_changed(PageNo::new(first), self.generation);
        std::iter::successors(from(0), move |(page, _)| from(page.get() + 1))
    }

    /// For one that shows steps of a long change which is being rolled back.
    pub fn make_void(&self) {
        self.unchanged_to.store(0, Ordering::Relaxed);
    }

    pub fn is_void(&self) -> bool {
        self.unchanged_to.load(Ordering::Relaxed) == 0
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if self.lease.is_of_this_process() {
            self.history.unwatch(self.generation);
        }
    }
}

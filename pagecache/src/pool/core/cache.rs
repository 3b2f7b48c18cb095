//! The frames, and which page is in which. Nothing here does I/O.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, thread};

use super::counters::{Counters, Event};
use super::empty::EmptyFrames;
use super::hints::Hints;
use super::poison::Poison;
use crate::frame::{Exclusive, Frame, Frames, Latch};
use crate::fs::Caching;
use crate::{FrameId, PageId, PageTable, TableSize};

/// No pool has this frame, so the bounds check on a hint also detects a miss.
pub(crate) const NOWHERE: FrameId = FrameId::new(u32::MAX);

/// A hit reads only the first four fields, which are kept apart from all that a miss writes.
#[repr(C, align(128))]
pub(crate) struct Cache {
    hints: Hints,
    pub(crate) frames: Frames,
    table: Box<dyn PageTable>,
    pub(crate) poison: Poison,
    /// Misses use the frames below this. It and `reach` are stored with Release and loaded with
    /// Acquire, so that whoever sees more frames also sees the page table that has room for them.
    size: AtomicUsize,
    /// No frame from here on holds a page. It exceeds `size` while the pool shrinks.
    reach: AtomicUsize,
    pub(crate) counters: Counters,
    empty: EmptyFrames,
}

impl Cache {
    pub(crate) fn new(
        size: TableSize,
        table: Box<dyn PageTable>,
        lookup_cache: bool,
        caching: Caching,
    ) -> io::Result<Self> {
        let cache = Self {
            hints: Hints::new(lookup_cache, size.frames(), size.frames_max())?,
            frames: Frames::new(size.frames_max(), caching)?,
            table,
            poison: Poison::new(),
            size: size.frames().into(),
            reach: size.frames().into(),
            counters: Counters::new(),
            empty: EmptyFrames::default(),
        };
        cache.empty.reserve(size.frames()).map(|()| cache)
    }

    /// The frame that probably holds `page`, or [`NOWHERE`].
    #[inline]
    pub(crate) fn locate(&self, page: PageId) -> FrameId {
        self.hints.get(page).unwrap_or_else(|| self.look_up(page))
    }

    #[inline(never)]
    fn look_up(&self, page: PageId) -> FrameId {
        self.table.lookup(page).inspect(|&frame| self.hints.offer(page, frame)).unwrap_or(NOWHERE)
    }

    /// Another frame to try for `page`, which is not in `wrong`.
    #[inline]
    pub(super) fn relocate(&self, page: PageId, wrong: FrameId) -> Option<FrameId> {
        if wrong != NOWHERE {
            self.hints.forget(page, wrong);
        }
        self.table.lookup(page).filter(|&newer| newer != wrong)
    }

    /// The poison check follows the latch, whose last holder may have panicked.
    #[inline]
    pub(crate) fn hit<const X: bool>(&self, id: FrameId, page: PageId) -> Option<Latch<'_, X>> {
        self.frames.hit(id, page).filter(|_| !self.poison.is_set())
    }

    /// The frame that holds `page` at the moment, as far as can be told without a latch.
    pub(crate) fn holder_of(&self, page: PageId) -> Option<FrameId> {
        let holds = |frame: &Frame| frame.state().is_labelled() && frame.page() == page;
        self.table
            .lookup(page)
            .filter(|&id| id.index() < self.frames.len() && holds(&self.frames[id]))
    }

    /// Enters a claimed frame in the table under `page`, which is its label. If another frame got
    /// there first, returns that one.
    #[inline]
    pub(super) fn map(&self, frame: &Frame, page: PageId) -> Result<(), FrameId> {
        let id = self.frames.id_of(frame);
        if let Some(winner) = self.table.insert(page, id) {
            debug_assert_ne!(winner, id, "a frame was reused while the table named it");
            return Err(winner);
        }
        self.hints.set(page, id);
        Ok(())
    }

    /// Empties an exclusively latched frame. The mapping goes first and the latch last, so that
    /// nobody can reuse the frame while the table still names it.
    fn unmap(&self, frame: &Frame) {
        let (page, id) = (frame.page(), self.frames.id_of(frame));
        self.hints.forget(page, id);
        let removed = self.table.remove(page, id);
        // A panic in the table's `insert` leaves a label without a mapping.
        debug_assert!(removed || thread::panicking(), "{page} was not mapped to its frame");
        self.unlabel(frame);
    }

    pub(super) fn unlabel(&self, frame: &Frame) {
        self.counters.add(Event::Hit, frame.unlabel());
    }

    /// Empties an exclusively latched frame, even a dirty one, and offers it to the next miss.
    pub(crate) fn discard(&self, frame: &Frame) {
        self.unmap(frame);
        self.free(frame);
    }

    /// Offers an empty frame to the next miss.
    pub(super) fn free(&self, frame: &Frame) {
        self.empty.push(self.frames.id_of(frame));
    }

    /// Empties a frame whose page is clean.
    pub(crate) fn evict(&self, latch: &Exclusive<'_>) {
        debug_assert!(!latch.frame().state().is_dirty(), "a dirty page was evicted");
        self.unmap(latch.frame());
        self.counters.add(Event::Eviction, 1);
    }

    /// Claims and empties a frame, unless it is busy, dirty or no longer part of the pool.
    pub(super) fn take(&self, id: FrameId) -> Option<Exclusive<'_>> {
        // A resize lowers the size and then latches each frame it gives up, so a claim that comes
        // later sees the new size, and one that came earlier is waited for.
        let victim = self.frames.claim(id).filter(|_| id.index() < self.size())?;
        if victim.frame().state().is_labelled() {
            self.evict(&victim);
        }
        Some(victim)
    }

    /// Claims a frame that holds no page.
    #[inline]
    pub(super) fn take_empty(&self) -> Option<Exclusive<'_>> {
        // A frame whose last holder has yet to let go is skipped, and left to the clock.
        std::iter::from_fn(|| self.empty.pop(|| self.size()))
            .filter(|&id| !self.frames[id].state().is_labelled())
            .find_map(|id| self.take(id))
    }

    /// About how many frames hold nothing.
    pub(crate) fn empty_frames(&self) -> usize {
        self.empty.len(self.size())
    }

    /// Whether every frame has held a page.
    pub(crate) fn has_filled(&self) -> bool {
        self.empty.fresh(self.size()) == 0
    }

    /// Every frame that may hold a page.
    pub(crate) fn all_frames(&self) -> impl Iterator<Item = (FrameId, &Frame)> {
        self.frames.iter(0..self.reach.load(Acquire))
    }

    /// The number of frames that misses use.
    pub(crate) fn size(&self) -> usize {
        self.size.load(Acquire)
    }

    pub(crate) fn grow(&self, frames: usize) -> io::Result<()> {
        self.empty.reserve(frames)?;
        self.table.resize(frames)?;
        self.hints.resize(frames);
        self.reach.store(frames, Release);
        self.size.store(frames, Release);
        Ok(())
    }

    /// Keeps misses out of the last frames, has them emptied, and gives back their memory. If
    /// `evict_all` fails, the size stays.
    pub(crate) fn shrink(
        &self,
        surplus: Range<usize>,
        evict_all: impl FnOnce() -> crate::Result<()>,
    ) -> crate::Result<()> {
        assert_eq!(surplus.end, self.reach.load(Acquire), "two resizes overlap");
        self.size.store(surplus.start, Release);
        let emptied = evict_all();
        self.empty.reset_from(surplus.start);
        if emptied.is_err() {
            self.size.store(surplus.end, Release);
            return emptied;
        }
        self.reach.store(surplus.start, Release);
        self.hints.resize(surplus.start);
        self.frames.release(surplus.clone());
        if let Err(error) = self.table.resize(surplus.start).and(self.empty.reserve(surplus.start))
        {
            tracing::warn!(%error, "the pool's bookkeeping stays larger than it needs");
        }
        Ok(())
    }
}

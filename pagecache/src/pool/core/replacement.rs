//! Choosing the frame for a miss.
//!
//! A new page is on *probation*: it waits in a short queue, and leaves the pool at the queue's end
//! unless it was used again or changed. So a scan recycles the queue's frames and nothing else.
//! All other pages are left to a clock, which takes one credit from a page each time it passes.
//! A page that comes back soon after failing probation is remembered, and skips the queue.
//!
//! The queue, the hand and the memory of past pages are all hints, and so Relaxed: only claiming
//! a frame decides anything.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::behind::WriteBehind;
use super::cache::Cache;
use super::counters::Event;
use super::disk::{Disk, IfBusy};
use super::queue::FrameQueue;
use crate::frame::{Exclusive, Frame};
use crate::memory::Region;
use crate::{Error, FrameId, PageId, Result, TableSize, Worker};

/// Dirty pages that one miss leaves to the background writer before it writes one itself.
const DIRTY_SKIPS_MAX: usize = 16;

/// The turns of the clock that use up any page's credit, unless it is hit meanwhile, and one more.
const TURNS_MAX: usize = 4;

const PAUSE_MIN: Duration = Duration::from_micros(20);
const PAUSE_MAX: Duration = Duration::from_millis(2);

/// What an access says about the page's future.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Normal,
    /// A scan or read-ahead, which is no reason to keep the page.
    Once,
}

/// The end of one search for a frame.
pub(crate) enum Search<'a> {
    /// An empty frame.
    Found(Exclusive<'a>),
    /// None now, but not all were latched: some are being written, or others took them first.
    Busy,
    AllLatched,
}

pub(crate) struct Replacement {
    hand: CachePadded<AtomicUsize>,
    probation: CachePadded<FrameQueue>,
    /// Fingerprints of pages that failed probation, by hash; a newer one displaces an older.
    ghosts: Region<AtomicU32>,
    /// Likewise of pages that were asked for, and not loaded.
    bypassed: Region<AtomicU32>,
    behind: WriteBehind,
    frame_wait: Duration,
    /// Runs [`Replacement::clean`]. It starts when a miss meets a dirty page, and then runs
    /// as the hand moves. So a pool that holds its working set writes only when flushed.
    pub(crate) writer: Option<Worker>,
}

/// How many of a pool's `frames` the probation queue keeps for itself.
pub(crate) fn probation_frames(frames: usize) -> usize {
    (frames / 16).max((frames / 4).min(32))
}

/// How many frames ahead of the hand the background writer keeps clean.
fn writer_lead(frames: usize) -> usize {
    frames.div_ceil(4).min(4096)
}

/// How many of the pages that went around a pool of `frames` are remembered.
fn bypassed_pages(frames: usize) -> usize {
    frames.div_ceil(16)
}

/// Where in `slots` the fingerprint of `page` belongs, and that fingerprint.
fn slot_of(slots: &[AtomicU32], page: PageId) -> (&AtomicU32, u32) {
    let hash = page.scramble();
    (&slots[(((hash >> 32) * slots.len() as u64) >> 32) as usize], hash as u32 | 1)
}

impl Replacement {
    pub(crate) fn new(
        size: TableSize,
        frame_wait: Duration,
        writer: Option<Worker>,
    ) -> io::Result<Self> {
        let (hand, probation, behind) = Default::default();
        let ghosts = Region::zeroed_sparse(size.frames_max())?;
        let bypassed = Region::zeroed_sparse(bypassed_pages(size.frames_max()))?;
        let replacement = Self { hand, probation, ghosts, bypassed, behind, frame_wait, writer };
        replacement.resize(size.frames()).map(|()| replacement)
    }

    /// Fits the memory to a pool of `frames`.
    pub(crate) fn resize(&self, frames: usize) -> io::Result<()> {
        self.ghosts.release(frames..self.ghosts.len());
        self.probation.resize(frames)
    }

    /// Whether `page` should be loaded for a request that could do without. If not, it is remembered.
    pub(crate) fn is_wanted(&self, cache: &Cache, page: PageId) -> bool {
        let (slot, fingerprint) = slot_of(&self.bypassed[..bypassed_pages(cache.size())], page);
        cache.empty_frames() > 0 || slot.swap(fingerprint, Relaxed) == fingerprint
    }

    /// Puts a newly mapped page on probation, unless it failed that a short while ago.
    #[inline]
    pub(super) fn admit(&self, cache: &Cache, frame: &Frame, page: PageId, usage: Use) {
        let (ghost, fingerprint) = slot_of(&self.ghosts[..cache.size()], page);
        let returns = usage == Use::Normal && ghost.load(Relaxed) == fingerprint;
        if !returns && frame.enqueue() {
            self.probation.push(cache.frames.id_of(frame));
        }
    }

    /// An empty frame, waiting a bounded time for one; or `None` once it is `unneeded`.
    #[inline]
    pub(super) fn victim_unless<'a>(
        &self,
        cache: &'a Cache,
        disk: &Disk,
        unneeded: impl Fn() -> bool,
    ) -> Result<Option<Exclusive<'a>>> {
        let mut pause = PAUSE_MIN;
        let mut full_since = None;
        loop {
            match self.search(cache, disk)? {
                Search::Found(victim) => return Ok(Some(victim)),
                _ if unneeded() => return Ok(None),
                Search::Busy => full_since = None,
                Search::AllLatched => {
                    if full_since.get_or_insert_with(Instant::now).elapsed() >= self.frame_wait {
                        return Err(Error::PoolFull);
                    }
                }
            }
            // Polling, or else every release of a latch would have to check for this waiter.
            cache.counters.add(Event::FrameWait, u64::from(pause == PAUSE_MIN));
            thread::sleep(pause);
            pause = PAUSE_MAX.min(pause * 2);
            cache.poison.check()?;
        }
    }

    /// Looks for a frame once. It may write a page, but never waits for a latch.
    pub(crate) fn search<'a>(&self, cache: &'a Cache, disk: &Disk) -> Result<Search<'a>> {
        if let Some(victim) = cache.take_empty().or_else(|| self.take_from_probation(cache)) {
            return Ok(Search::Found(victim));
        }
        self.take_by_clock(cache, disk)?
            .map_or_else(|| self.take_any(cache, disk), |victim| Ok(Search::Found(victim)))
    }

    fn take_from_probation<'a>(&self, cache: &'a Cache) -> Option<Exclusive<'a>> {
        while let Some(id) = self.probation.pop_beyond(probation_frames(cache.size())) {
            let (state, page) = (cache.frames[id].dequeue(), cache.frames[id].page());
            if state.credit() <= 1
                && let Some(victim) = cache.take(id)
            {
                if state.credit() == 1 {
                    let (ghost, fingerprint) = slot_of(&self.ghosts[..cache.size()], page);
                    ghost.store(fingerprint, Relaxed);
                }
                return Some(victim);
            }
        }
        None
    }

    fn take_by_clock<'a>(&self, cache: &'a Cache, disk: &Disk) -> Result<Option<Exclusive<'a>>> {
        let frames = cache.size();
        let mut dirty_skips =
            if self.writer.is_some() { DIRTY_SKIPS_MAX.min(frames / 4) } else { 0 };
        for _ in 0..TURNS_MAX * frames {
            let id = FrameId::new((self.advance_hand(frames) % frames) as u32);
            let state = cache.frames[id].state();
            if state.is_latched() || state.is_writing() || state.is_queued() {
                continue;
            }
            if state.credit() > 0 {
                cache.counters.add(Event::Hit, cache.frames[id].adjust_credit(-1));
            } else if state.is_dirty() && dirty_skips > 0 {
                dirty_skips -= 1;
                self.wake_writer();
            } else if let Some(victim) = self.write_and_take(cache, disk, id)? {
                return Ok(Some(victim));
            }
        }
        Ok(None)
    }

    /// The last resort, which takes any page. Threads share the hand, so only a walk of its own
    /// shows a thread every frame.
    fn take_any<'a>(&self, cache: &'a Cache, disk: &Disk) -> Result<Search<'a>> {
        let mut outcome = Search::AllLatched;
        for (id, frame) in self.ahead_of_hand(cache) {
            if frame.state().is_latched() {
                continue;
            }
            match self.write_and_take(cache, disk, id)? {
                Some(victim) => return Ok(Search::Found(victim)),
                None => outcome = Search::Busy,
            }
        }
        Ok(outcome)
    }

    /// All frames, in the order in which the clock will reach them.
    fn ahead_of_hand<'a>(&self, cache: &'a Cache) -> impl Iterator<Item = (FrameId, &'a Frame)> {
        let frames = cache.size();
        let hand = self.hand.load(Relaxed) % frames;
        cache.frames.iter(hand..frames).chain(cache.frames.iter(0..hand))
    }

    fn write_and_take<'a>(
        &self,
        cache: &'a Cache,
        disk: &Disk,
        id: FrameId,
    ) -> Result<Option<Exclusive<'a>>> {
        if cache.frames[id].state().is_dirty() {
            self.wake_writer();
            disk.write_victim(cache, id)?;
        }
        Ok(cache.take(id))
    }

    fn advance_hand(&self, frames: usize) -> usize {
        let hand = self.hand.fetch_add(1, Relaxed);
        if let Some(writer) = &self.writer
            && hand.is_multiple_of(writer_lead(frames).div_ceil(4))
        {
            writer.wake_if_running();
        }
        hand
    }

    /// For a miss that has met a dirty page. Without a thread, misses write for themselves.
    fn wake_writer(&self) {
        _ = self.writer.as_ref().is_some_and(Worker::wake);
    }

    /// Has `pages` give way early, if any page has to.
    pub(crate) fn finish(&self, cache: &Cache, pages: impl Iterator<Item = PageId>) {
        if self.writer.is_some() && cache.has_filled() && self.behind.add(cache, pages) {
            self.wake_writer();
        }
    }

    /// Writes the dirty pages that are finished, and those that the clock is about to evict.
    pub(crate) fn clean(&self, cache: &Cache, disk: &Disk) -> Result<()> {
        self.behind.run(cache, disk)?;
        let ahead = self.ahead_of_hand(cache).take(writer_lead(cache.size()));
        let due = ahead.filter(|(_, frame)| frame.state().credit() == 0);
        disk.write_frames(cache, due, IfBusy::Skip, Some(Event::BackgroundWrite))
    }
}

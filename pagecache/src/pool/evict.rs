//! Choosing the frame for a miss.
//!
//! A new page is on *probation*: it waits in a short queue, and leaves the pool at the queue's end
//! unless it was used again or changed. So a scan recycles the queue's frames and nothing else.
//! All other pages answer to a clock, which takes one credit from a page each time it passes.
//! A page that comes back soon after failing probation is remembered, and skips the queue.
//!
//! The queues, the hand and the memory of past pages are all hints, and so Relaxed: only claiming
//! a frame decides anything.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::Core;
use super::load::Use;
use super::queue::FrameQueue;
use super::stats::Event;
use crate::frame::{Exclusive, Frame};
use crate::memory::Region;
use crate::{Error, FrameId, PageId, Result};

/// Dirty pages that one miss leaves to the background writer before it writes one itself.
const DIRTY_SKIPS_MAX: usize = 16;

/// The turns of the clock that use up any page's credit, unless it is hit meanwhile, and one more.
const TURNS_MAX: usize = 4;

const PAUSE_MIN: Duration = Duration::from_micros(20);
const PAUSE_MAX: Duration = Duration::from_millis(2);

pub(super) struct Replacement {
    /// Frames from here on have held nothing since the pool gained them.
    fresh: CachePadded<AtomicUsize>,
    hand: CachePadded<AtomicUsize>,
    free: CachePadded<FrameQueue>,
    probation: CachePadded<FrameQueue>,
    /// Fingerprints of pages that failed probation, by hash; a newer one displaces an older.
    ghosts: Region<AtomicU32>,
}

impl Replacement {
    pub(super) fn new(frames: usize, frames_max: usize) -> io::Result<Self> {
        let replacement = Self {
            fresh: CachePadded::default(),
            hand: CachePadded::default(),
            free: CachePadded::default(),
            probation: CachePadded::default(),
            ghosts: Region::zeroed_sparse(frames_max)?,
        };
        replacement.resize_queues(frames).map(|()| replacement)
    }

    pub(super) fn resize_queues(&self, frames: usize) -> io::Result<()> {
        self.free.resize(frames).and_then(|()| self.probation.resize(frames))
    }

    /// Notes that the frames from `frames` on were emptied.
    pub(super) fn shrink(&self, frames: usize) {
        self.fresh.fetch_min(frames, Relaxed);
        self.ghosts.release(frames..self.ghosts.len());
    }

    fn ghost(&self, page: PageId, frames: usize) -> (&AtomicU32, u32) {
        let hash = page.scramble();
        (&self.ghosts[(((hash >> 32) * frames as u64) >> 32) as usize], hash as u32 | 1)
    }
}

/// The end of one search for a frame.
pub(super) enum Search<'a> {
    /// An empty frame.
    Found(Exclusive<'a>),
    /// None now, but not all were latched: some are being written, or others took them first.
    Busy,
    AllLatched,
}

impl Core {
    /// How many frames the probation queue keeps for itself.
    pub(super) fn probation_frames(&self) -> usize {
        let frames = self.size.frames();
        (frames / 16).max((frames / 4).min(32))
    }

    /// About how many frames hold nothing.
    pub(super) fn empty_frames(&self) -> usize {
        let fresh = self.size.frames().saturating_sub(self.replacement.fresh.load(Relaxed));
        fresh + self.replacement.free.len()
    }

    /// Offers an empty frame to the next miss.
    pub(super) fn free(&self, frame: &Frame) {
        self.replacement.free.push(self.frames.id_of(frame));
    }

    /// Puts a newly mapped page on probation, unless it failed that a short while ago.
    pub(super) fn admit(&self, frame: &Frame, page: PageId, usage: Use) {
        let (ghost, fingerprint) = self.replacement.ghost(page, self.size.frames());
        let returns = usage == Use::Normal && ghost.load(Relaxed) == fingerprint;
        if !returns && frame.enqueue() {
            self.replacement.probation.push(self.frames.id_of(frame));
        }
    }

    /// An empty frame, waiting a bounded time for one; or `None` once it is `needless`.
    pub(super) fn victim_unless(
        &self,
        needless: impl Fn() -> bool,
    ) -> Result<Option<Exclusive<'_>>> {
        let mut pause = PAUSE_MIN;
        let mut full_since = None;
        loop {
            match self.search()? {
                Search::Found(victim) => return Ok(Some(victim)),
                _ if needless() => return Ok(None),
                Search::Busy => full_since = None,
                Search::AllLatched => {
                    if full_since.get_or_insert_with(Instant::now).elapsed() >= self.frame_wait {
                        return Err(Error::PoolFull);
                    }
                }
            }
            // Polling, because to wake this thread every release of a latch would have to look.
            self.counters.add(Event::FrameWait, u64::from(pause == PAUSE_MIN));
            thread::sleep(pause);
            pause = PAUSE_MAX.min(pause * 2);
            self.check_poison()?;
        }
    }

    /// Looks for a frame once. It may write a page, but never waits for a latch.
    pub(super) fn search(&self) -> Result<Search<'_>> {
        if let Some(victim) = self.take_empty().or_else(|| self.take_from_probation()) {
            return Ok(Search::Found(victim));
        }
        self.take_by_clock()?.map_or_else(|| self.take_any(), |victim| Ok(Search::Found(victim)))
    }

    fn take_empty(&self) -> Option<Exclusive<'_>> {
        let Replacement { free, fresh, .. } = &self.replacement;
        let next_fresh = || {
            let advance = |next| (next < self.size.frames()).then_some(next + 1);
            fresh.fetch_update(Relaxed, Relaxed, advance).ok().map(|next| FrameId::new(next as u32))
        };
        // A frame that is missed here, because its last holder has yet to let go, is left to the clock.
        std::iter::from_fn(|| free.pop_beyond(0).or_else(next_fresh))
            .filter(|&id| !self.frames[id].state().is_labelled())
            .find_map(|id| self.evict(id))
    }

    fn take_from_probation(&self) -> Option<Exclusive<'_>> {
        while let Some(id) = self.replacement.probation.pop_beyond(self.probation_frames()) {
            let (state, page) = (self.frames[id].dequeue(), self.frames[id].page());
            if state.credit() <= 1
                && let Some(victim) = self.evict(id)
            {
                if state.credit() == 1 {
                    let (ghost, fingerprint) = self.replacement.ghost(page, self.size.frames());
                    ghost.store(fingerprint, Relaxed);
                }
                return Some(victim);
            }
        }
        None
    }

    fn take_by_clock(&self) -> Result<Option<Exclusive<'_>>> {
        let frames = self.size.frames();
        let mut dirty_skips =
            if self.writer.is_some() { DIRTY_SKIPS_MAX.min(frames / 4) } else { 0 };
        for _ in 0..TURNS_MAX * frames {
            let id = FrameId::new((self.advance_hand() % frames) as u32);
            let state = self.frames[id].state();
            if state.is_latched() || state.is_writing() || state.is_queued() {
                continue;
            }
            if state.credit() > 0 {
                self.counters.add(Event::Hit, self.frames[id].adjust_credit(-1));
            } else if state.is_dirty() && dirty_skips > 0 {
                dirty_skips -= 1;
                self.wake_writer();
            } else if let Some(victim) = self.write_and_evict(id)? {
                return Ok(Some(victim));
            }
        }
        Ok(None)
    }

    /// The last resort, which takes any page. Threads share the hand, so only a walk of its own
    /// shows a thread every frame.
    fn take_any(&self) -> Result<Search<'_>> {
        let mut outcome = Search::AllLatched;
        for (id, frame) in self.ahead_of_hand() {
            if frame.state().is_latched() {
                continue;
            }
            match self.write_and_evict(id)? {
                Some(victim) => return Ok(Search::Found(victim)),
                None => outcome = Search::Busy,
            }
        }
        Ok(outcome)
    }

    /// All frames, in the order in which the clock will reach them.
    pub(super) fn ahead_of_hand(&self) -> impl Iterator<Item = (FrameId, &Frame)> {
        let frames = self.size.frames();
        let hand = self.replacement.hand.load(Relaxed) % frames;
        self.frames.iter(hand..frames).chain(self.frames.iter(0..hand))
    }

    fn write_and_evict(&self, id: FrameId) -> Result<Option<Exclusive<'_>>> {
        if self.frames[id].state().is_dirty() {
            self.wake_writer();
            self.write_victim(id)?;
        }
        Ok(self.evict(id))
    }

    fn advance_hand(&self) -> usize {
        let hand = self.replacement.hand.fetch_add(1, Relaxed);
        if let Some(writer) = &self.writer
            && hand.is_multiple_of(self.writer_lead().div_ceil(4))
        {
            writer.wake_if_running();
        }
        hand
    }

    /// Claims and empties a frame, unless it is busy, dirty or no longer part of the pool.
    fn evict(&self, id: FrameId) -> Option<Exclusive<'_>> {
        // A resize lowers the size and then latches each frame it gives up, so a claim that comes
        // later sees the new size, and one that came earlier is waited for.
        let victim = self.frames.claim(id).filter(|_| id.index() < self.size.frames())?;
        if victim.frame().state().is_labelled() {
            self.unmap(victim.frame());
            self.counters.add(Event::Eviction, 1);
        }
        Some(victim)
    }
}

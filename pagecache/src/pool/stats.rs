//! What a pool has done so far.

use super::core::Event;
use super::handle::Pool;

/// A pool's counters since it was built, and its present contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Latches on pages that were in the pool.
    pub hits: u64,
    /// Latches for which the page had to be given a frame, and reads that went around the pool.
    pub misses: u64,
    /// Pages loaded by read-ahead.
    pub read_ahead: u64,
    /// Pages that gave way to others, or to a shrinking pool.
    pub evictions: u64,
    /// Pages written, for whatever reason.
    pub writes: u64,
    /// Of the writes, those that a miss had to make itself.
    pub miss_writes: u64,
    /// Of the writes, those that the background writer made.
    pub background_writes: u64,
    /// Requests that found their latch taken, and waited.
    pub waits: u64,
    /// Misses that found every frame busy, and waited.
    pub frame_waits: u64,
    /// Frames that hold a page.
    pub cached_pages: usize,
    /// Pages that differ from the disk.
    pub dirty_pages: usize,
    /// Frames that are latched or waited for.
    pub latched_pages: usize,
}

impl Pool {
    /// The pool's counters: exact while it is quiet, close otherwise. This looks at every frame.
    pub fn stats(&self) -> Stats {
        let sum = |event| self.core.cache.counters.sum(event);
        let mut stats = Stats {
            hits: sum(Event::Hit),
            misses: sum(Event::Miss),
            read_ahead: sum(Event::ReadAhead),
            evictions: sum(Event::Eviction),
            writes: sum(Event::Write),
            miss_writes: sum(Event::MissWrite),
            background_writes: sum(Event::BackgroundWrite),
            waits: sum(Event::Wait),
            frame_waits: sum(Event::FrameWait),
            ..Stats::default()
        };
        for (_, frame) in self.core.cache.all_frames() {
            let state = frame.state();
            stats.hits += state.hits();
            stats.cached_pages += usize::from(state.is_labelled());
            stats.dirty_pages += usize::from(state.is_dirty() || state.is_writing());
            stats.latched_pages += usize::from(state.is_latched());
        }
        stats
    }
}

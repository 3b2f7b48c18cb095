//! Lanes: how a flusher learns which reservations are still being filled.
//!
//! An appender holds a lane from before it reserves until after it has copied. The lane shows a
//! *bound*: a group boundary at or before the start of its holder's reservation. The end of the
//! lane's previous reservation is such a bound, so taking a lane needs no look at the log's end.

use std::cell::Cell;

use crossbeam::utils::CachePadded;
use pagecache::Counter;

use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::{Condvar, IS_MODEL, Mutex, spin_until};

const HELD: u64 = 1;
const WATCHED: u64 = 2;
const BOUND_SHIFT: u32 = 2;

/// What an appender does when it finds its lane taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WhenTaken {
    /// Tries every other lane first, so that a preempted holder stops no other appender.
    TryOthers,
    /// Waits for it, and takes the next one next time.
    #[cfg(feature = "reference")]
    Wait,
}

pub(super) struct Lanes {
    /// A power of two in number.
    lanes: Box<[CachePadded<Lane>]>,
    pub(super) when_taken: WhenTaken,
}

thread_local! {
    /// How far this thread has moved from the lane of its shard.
    static LANE_OFFSET: Cell<usize> = const { Cell::new(0) };
}

impl Lanes {
    pub(super) fn for_this_machine() -> Self {
        Self::for_cores(std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// Enough lanes for every core and some preempted holders, and no more: each flush reads all.
    pub(super) fn for_cores(cores: usize) -> Self {
        let count = cores.saturating_mul(2).clamp(16, 256).next_power_of_two();
        Self::new(if IS_MODEL { 2 } else { count }, WhenTaken::TryOthers)
    }

    pub(super) fn new(count: usize, when_taken: WhenTaken) -> Self {
        assert!(count.is_power_of_two());
        let lane = || Lane { word: 0.into(), parking: Mutex::new(()), changed: Condvar::new() };
        Self { lanes: (0..count).map(|_| CachePadded::new(lane())).collect(), when_taken }
    }

    #[inline]
    pub(super) fn take(&self) -> &Lane {
        // A model must run alike each time, and its threads share the real thread's locals.
        let home = if IS_MODEL { 0 } else { Counter::shard().wrapping_add(LANE_OFFSET.get()) };
        let lane = self.lane(home);
        if lane.try_take() { lane } else { self.take_contended(home) }
    }

    #[cold]
    fn take_contended(&self, home: usize) -> &Lane {
        let others = if self.when_taken == WhenTaken::TryOthers { self.lanes.len() } else { 0 };
        let free = (1..others).find(|step| self.lane(home.wrapping_add(*step)).try_take());
        LANE_OFFSET.set(LANE_OFFSET.get().wrapping_add(free.unwrap_or(1)));
        free.map_or_else(|| self.lane(home).take(), |step| self.lane(home.wrapping_add(step)))
    }

    /// The lowest bound among the lanes that are held, or `end` if that is lower.
    pub(super) fn lowest_bound(&self, end: u64) -> u64 {
        self.lanes.iter().filter_map(|lane| held_bound(lane.load())).fold(end, u64::min)
    }

    /// Waits until each lane has been seen free, or with a bound of at least `target`.
    pub(super) fn wait_past(&self, target: u64) {
        for lane in &self.lanes {
            lane.wait_while(|word| held_bound(word).is_some_and(|bound| bound < target));
        }
    }

    /// Waits for the present holders, and forgets all bounds. Whoever takes a lane afterwards sees
    /// what the caller did before.
    pub(super) fn wait_for_holders(&self) {
        self.lanes.iter().for_each(|lane| lane.take().release(0));
    }

    #[inline]
    fn lane(&self, index: usize) -> &Lane {
        &self.lanes[index & (self.lanes.len() - 1)]
    }
}

fn held_bound(word: u64) -> Option<u64> {
    (word & HELD != 0).then_some(word >> BOUND_SHIFT)
}

pub(super) struct Lane {
    word: AtomicU64,
    parking: Mutex<()>,
    changed: Condvar,
}

impl Lane {
    /// Frees the lane, leaving `bound` for its next holder.
    #[inline]
    pub(super) fn release(&self, bound: u64) {
        self.publish(bound << BOUND_SHIFT);
    }

    /// Shows a tighter bound. A holder must show its exact start before it waits for a flush.
    pub(super) fn raise(&self, bound: u64) {
        self.publish(bound << BOUND_SHIFT | HELD);
    }

    #[inline]
    fn try_take(&self) -> bool {
        // Acquire pairs with the Release of the previous holder, who may have been a cut or a close.
        self.word.fetch_or(HELD, Ordering::Acquire) & HELD == 0
    }

    fn take(&self) -> &Self {
        while !self.try_take() {
            self.wait_while(|word| word & HELD != 0);
        }
        self
    }

    #[inline]
    fn publish(&self, word: u64) {
        // Release hands the copied bytes to the flusher's Acquire in `load` or `wait_while`.
        if self.word.swap(word, Ordering::Release) & WATCHED != 0 {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        drop(self.parking.lock());
        self.changed.notify_all();
    }

    fn load(&self) -> u64 {
        // Acquire pairs with the Release in `publish`.
        self.word.load(Ordering::Acquire)
    }

    fn wait_while(&self, blocked: impl Fn(u64) -> bool) {
        if !blocked(self.load()) || spin_until(|| !blocked(self.load())) {
            return;
        }
        let mut parking = self.parking.lock();
        // The holder's swap either comes first, and is seen here (Acquire as in `load`), or finds
        // the flag and then waits for the mutex.
        while blocked(self.word.fetch_or(WATCHED, Ordering::Acquire)) {
            self.changed.wait(&mut parking);
        }
    }
}

//! Counting metapage latches, and timing waits and splits.

use std::time::{Duration, Instant};

use pagecache::{Counter, PageNo};
use parking_lot::Mutex;

use crate::format::maps::{Bitmap, META_PAGE};
use crate::instrument::Purpose;

const PURPOSES: [Purpose; 4] = [Purpose::Count, Purpose::Allocate, Purpose::Free, Purpose::Reshape];

/// What [`HashIndex::take_measurements`](crate::HashIndex::take_measurements) returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurements {
    /// How often the metapage was latched exclusively.
    pub metapage_latches: u64,
    /// The time spent getting index-wide latches, for each purpose.
    pub waits: Vec<LatchWait>,
    /// How long each split took.
    pub splits: Vec<Duration>,
}

/// The time that all threads spent getting latches for one purpose.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LatchWait {
    /// What they wanted the page for.
    pub purpose: Purpose,
    /// Their time on the metapage.
    pub metapage: Duration,
    /// Their time on bitmap pages.
    pub bitmap: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Instruments {
    metapage_latches: Counter,
    timers: Option<Timers>,
}

#[derive(Debug, Default)]
struct Timers {
    metapage_nanos: [Counter; PURPOSES.len()],
    bitmap_nanos: [Counter; PURPOSES.len()],
    splits: Mutex<Vec<Duration>>,
}

impl Instruments {
    pub fn new(timing: bool) -> Self {
        Self { metapage_latches: Counter::new(), timers: timing.then(Timers::default) }
    }

    pub fn latching<T>(&self, page: PageNo, purpose: Purpose, latch: impl FnOnce() -> T) -> T {
        if page == META_PAGE {
            self.metapage_latches.add(1);
        }
        let nanos = match &self.timers {
            Some(timers) if page == META_PAGE => &timers.metapage_nanos,
            Some(timers) if page == Bitmap::covering(page) => &timers.bitmap_nanos,
            _ => return latch(),
        };
        let (started, latched) = (Instant::now(), latch());
        nanos[purpose as usize].add(started.elapsed().as_nanos() as i64);
        latched
    }

    pub fn splitting<T>(&self, split: impl FnOnce() -> T) -> T {
        let Some(timers) = &self.timers else { return split() };
        let (started, outcome) = (Instant::now(), split());
        timers.splits.lock().push(started.elapsed());
        outcome
    }

    pub fn take(&self) -> Measurements {
        let take = |counter: &Counter| {
            let sum = counter.sum();
            counter.add(-sum);
            sum as u64
        };
        let wait = |timers: &Timers, purpose| LatchWait {
            purpose,
            metapage: Duration::from_nanos(take(&timers.metapage_nanos[purpose as usize])),
            bitmap: Duration::from_nanos(take(&timers.bitmap_nanos[purpose as usize])),
        };
        let timers = self.timers.iter();
        Measurements {
            metapage_latches: take(&self.metapage_latches),
            waits: timers
                .clone()
                .flat_map(|timers| PURPOSES.map(|purpose| wait(timers, purpose)))
                .collect(),
            splits: timers.flat_map(|timers| std::mem::take(&mut *timers.splits.lock())).collect(),
        }
    }
}

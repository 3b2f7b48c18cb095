//! Counting metapage latches, and timing waits and splits. The arms are wrapped for that, so the
//! code that ships measures nothing.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pagecache::sync::native::Mutex;
use pagecache::{Counter, PageNo};
use wal::{Change, Held};

use crate::error::Result;
use crate::file::{IndexFile, Latched};
use crate::format::{META_PAGE, bitmap_covering};
use crate::space::{Role, Space, Step};

/// Why a thread wants a page that the whole index shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To publish a change of the entry count.
    Count,
    /// To allocate a page.
    Allocate,
    /// To free a page.
    Free,
    /// To publish a split or a merge, or to compact the file.
    Reshape,
}

const PURPOSES: [Purpose; 4] = [Purpose::Count, Purpose::Allocate, Purpose::Free, Purpose::Reshape];

/// What [`HashIndex::take_measurements`](crate::HashIndex::take_measurements) returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurements {
    /// How often the metapage was latched exclusively.
    pub metapage_latches: u64,
    /// The time spent getting index-wide latches, for each purpose.
    pub waits: Vec<LatchWait>,
    /// How long each split took that followed a commit.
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

#[derive(Debug)]
pub(super) struct Instruments {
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
            Some(timers) if page == bitmap_covering(page) => &timers.bitmap_nanos,
            _ => return latch(),
        };
        let (started, latched) = (Instant::now(), latch());
        nanos[purpose as usize].add(started.elapsed().as_nanos() as i64);
        latched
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
        let (waits, splits) = self.timers.as_ref().map_or_else(Default::default, |timers| {
            (PURPOSES.map(|it| wait(timers, it)).into(), std::mem::take(&mut *timers.splits.lock()))
        });
        Measurements { metapage_latches: take(&self.metapage_latches), waits, splits }
    }
}

thread_local! {
    /// What the latches that this thread takes now are for.
    static PURPOSE: Cell<Purpose> = const { Cell::new(Purpose::Reshape) };
}

fn with_purpose<T>(purpose: Purpose, work: impl FnOnce() -> T) -> T {
    let (before, outcome) = (PURPOSE.replace(purpose), work());
    PURPOSE.set(before);
    outcome
}

/// An allocator, and what measures it.
#[derive(Debug)]
pub(super) struct Measured(pub Box<dyn Space>, pub Arc<Instruments>);

impl Space for Measured {
    fn allocate(&self, step: &mut Step, role: Role) -> Result<Latched> {
        with_purpose(Purpose::Allocate, || self.0.allocate(step, role))
    }

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        with_purpose(Purpose::Free, || self.0.free(step, page))
    }

    fn latch<'a>(&self, file: &'a IndexFile, change: &mut Change<'a>, at: PageNo) -> Result<Held> {
        self.1.latching(at, PURPOSE.get(), || self.0.latch(file, change, at))
    }

    /// Times `split`, if it does split.
    fn run_split(&self, split: &dyn Fn() -> Result<bool>) -> Result<bool> {
        let Some(timers) = &self.1.timers else { return split() };
        let (started, has_split) = (Instant::now(), split()?);
        let elapsed = has_split.then(|| started.elapsed());
        timers.splits.lock().extend(elapsed);
        Ok(has_split)
    }
}

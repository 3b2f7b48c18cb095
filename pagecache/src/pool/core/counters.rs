//! Counts of what a pool does.

use crate::Counter;

#[derive(Clone, Copy)]
pub(crate) enum Event {
    Hit,
    Miss,
    ReadAhead,
    Eviction,
    Write,
    MissWrite,
    BackgroundWrite,
    Wait,
    FrameWait,
}

const EVENTS: usize = Event::FrameWait as usize + 1;

pub(crate) struct Counters(Counter<EVENTS>);

impl Counters {
    pub(crate) fn new() -> Self {
        Self(Counter::new())
    }

    pub(crate) fn add(&self, event: Event, count: u64) {
        if count > 0 {
            self.0.add_to(event as usize, count.cast_signed());
        }
    }

    pub(crate) fn sum(&self, event: Event) -> u64 {
        self.0.sum_of(event as usize).cast_unsigned()
    }
}

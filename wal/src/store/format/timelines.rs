//! Tells whether two copies of a store have the same log up to a position.
//!
//! Copies diverge when a standby is promoted, or a backup or a snapshot is opened for writing. So
//! each open for writing begins a timeline with a random id. One writer wrote all of a timeline:
//! logs that reach a position in the same one are equal up to it.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use pagecache::Lsn;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::wire::{Input, Malformed, put_number};

/// A standby that has slept through more restarts than this needs a new backup.
const TIMELINES_MAX: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Timeline {
    id: U64,
    start: U64,
}

/// The latest timelines, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timelines(Vec<Timeline>);

impl Timelines {
    /// Begins a timeline at `start`, the end of the log.
    pub fn begin(&mut self, start: Lsn) {
        self.0.retain(|timeline| timeline.start.get() < start.get());
        self.0.drain(..self.0.len().saturating_sub(TIMELINES_MAX - 1));
        let id = RandomState::new().hash_one((SystemTime::now(), std::process::id()));
        self.0.push(Timeline { id: id.into(), start: start.get().into() });
    }

    pub fn agrees_with(&self, other: &Self, through: Lsn) -> bool {
        let timeline = self.ending_at(through);
        through == Lsn::default() || timeline.is_some() && timeline == other.ending_at(through)
    }

    fn ending_at(&self, end: Lsn) -> Option<&Timeline> {
        self.0.iter().rfind(|timeline| timeline.start.get() < end.get())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.0.len() as u64);
        out.extend_from_slice(self.0.as_bytes());
    }

    /// How much [`Timelines::encode`] can still grow.
    pub fn spare_bytes(&self) -> usize {
        TIMELINES_MAX.saturating_sub(self.0.len()) * (size_of::<Timeline>() + 1)
    }

    pub fn decode(input: &mut Input<'_>) -> Result<Self, Malformed> {
        (0..input.number::<u8>()?).map(|_| input.fixed()).collect::<Result<_, _>>().map(Self)
    }
}

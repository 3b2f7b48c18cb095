//! Tells whether two copies of a store have the same log up to a position.
//!
//! Copies diverge when a standby is promoted, or a backup or a snapshot is opened for writing. So
//! each open for writing begins an era with a random id. One writer wrote all of an era: logs that
//! reach a position in the same era are equal up to it.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use pagecache::Lsn;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::wire::{Input, Malformed, put_number};

/// A standby that has slept through more restarts than this needs a new backup.
const ERAS_MAX: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Era {
    id: U64,
    start: U64,
}

/// The latest eras, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct History(Vec<Era>);

impl History {
    /// Begins an era at `start`, the end of the log.
    pub(super) fn begin_era(&mut self, start: Lsn) {
        self.0.retain(|era| era.start.get() < start.get());
        self.0.drain(..self.0.len().saturating_sub(ERAS_MAX - 1));
        let id = RandomState::new().hash_one((SystemTime::now(), std::process::id()));
        self.0.push(Era { id: id.into(), start: start.get().into() });
    }

    pub(super) fn agrees_with(&self, other: &Self, through: Lsn) -> bool {
        let era = self.era_ending_at(through);
        through == Lsn::default() || era.is_some() && era == other.era_ending_at(through)
    }

    fn era_ending_at(&self, end: Lsn) -> Option<&Era> {
        self.0.iter().rfind(|era| era.start.get() < end.get())
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.0.len() as u64);
        out.extend_from_slice(self.0.as_bytes());
    }

    /// How much [`History::encode`] can still grow.
    pub(super) fn spare_bytes(&self) -> usize {
        ERAS_MAX.saturating_sub(self.0.len()) * (size_of::<Era>() + 1)
    }

    pub(super) fn decode(input: &mut Input<'_>) -> Result<Self, Malformed> {
        (0..input.number::<u8>()?).map(|_| input.fixed()).collect::<Result<_, _>>().map(Self)
    }
}

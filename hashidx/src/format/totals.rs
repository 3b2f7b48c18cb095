//! What an index counts, and the tallies of its file that hold the counts.

use std::ops::{Add, Neg};

use wal::Tally;
use zerocopy::little_endian::I64;

use super::chain::{Found, load_of};

pub(crate) const ENTRIES: Tally = Tally::new(0);
pub(crate) const LOAD: Tally = Tally::new(1);
/// Raised by the commit that writes an index's first pages. Without it, a metapage that damage
/// has zeroed would look like that of an index whose creation a crash cut short.
pub(crate) const INITIALISED: Tally = Tally::new(2);
pub(crate) const DISSOLVED_LISTS: Tally = Tally::new(3);

/// The entries of an index, or a change to them. Sums wrap, as a corrupt count may be any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub entries: i64,
    /// The space that they take in chain pages. Values in lists are no load.
    pub load: i64,
}

impl Totals {
    /// What one entry of a chain page counts for.
    pub fn of(found: &Found<'_>) -> Self {
        Self { entries: found.entry.payload.values() as i64, load: load_of(found.bytes.len()) }
    }

    /// As the metapage stores them.
    pub fn encode(self) -> [I64; 2] {
        [self.entries, self.load].map(I64::new)
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let entries = self.entries.wrapping_add(other.entries);
        Self { entries, load: self.load.wrapping_add(other.load) }
    }
}

impl Neg for Totals {
    type Output = Self;

    fn neg(self) -> Self {
        Self { entries: self.entries.wrapping_neg(), load: self.load.wrapping_neg() }
    }
}

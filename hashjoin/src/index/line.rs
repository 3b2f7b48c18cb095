//! One cache line of hashes and their cells, while it is filled and afterwards.

use std::hint::select_unpredictable;
use std::sync::atomic::AtomicU64;

use zerocopy::FromZeros;

pub const SLOTS: usize = 4;
/// How many lines are searched together.
pub const GROUP: usize = 4;

#[derive(Debug, FromZeros)]
#[repr(C, align(64))]
pub struct SharedLine {
    pub hashes: [AtomicU64; SLOTS],
    pub cells: [AtomicU64; SLOTS],
}

#[derive(Debug)]
#[repr(C, align(64))]
pub struct Line {
    pub hashes: [u64; SLOTS],
    pub cells: [u64; SLOTS],
}

impl Line {
    #[inline]
    pub fn cell(&self, hash: u64) -> u64 {
        let pick =
            |slot: usize| select_unpredictable(self.hashes[slot] == hash, self.cells[slot], 0);
        pick(0) | pick(1) | pick(2) | pick(3)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.hashes[SLOTS - 1] != 0
    }
}

//! Forks of a busy disk. Crashing each gives many crashes for the work of one.

use fastrand::Rng;
use pagecache::fs::{Io, IoKind, SimDisk};

use super::trouble::Trouble;

const FORKS_PER_LIFE: usize = 32;
/// Only one in this many writes and syncs is a candidate, or they would crowd out the rarer I/Os.
const COMMON_IOS_PER_CANDIDATE: u8 = 3;

/// The disk as it was before an I/O.
pub struct Fork {
    pub disk: SimDisk,
    pub io: Io,
    /// The number of events before it. Only these bind it.
    pub events: usize,
    /// The copy that a silent fault had struck by then.
    pub damaged: Option<&'static str>,
}

/// An even sample of a life's I/Os, however many there turn out to be.
pub struct Forks {
    pub taken: Vec<Fork>,
    candidates: usize,
    rng: Rng,
}

impl Forks {
    pub fn new(rng: Rng) -> Self {
        Self { taken: Vec::new(), candidates: 0, rng }
    }

    pub fn consider(&mut self, io: &Io, disk: &SimDisk, events: usize, trouble: &Trouble) {
        let is_common = matches!(io.kind(), IoKind::Write | IoKind::WriteMapped | IoKind::Sync);
        if is_common && self.rng.u8(..COMMON_IOS_PER_CANDIDATE) > 0 {
            return;
        }
        self.candidates += 1;
        let place = self.rng.usize(..self.candidates);
        if place >= FORKS_PER_LIFE {
            return;
        }
        let forked = disk.fork(self.rng.u64(..));
        // Asked last, so that it knows of every fault before the fork.
        let fork = Fork { disk: forked, io: io.clone(), events, damaged: trouble.damaged_copy() };
        // Another thread may have met the crash, and then the fork is not of this life.
        if disk.has_crashed() {
            return;
        }
        if self.taken.len() < FORKS_PER_LIFE {
            self.taken.push(fork);
        } else {
            self.taken[place] = fork;
        }
    }
}

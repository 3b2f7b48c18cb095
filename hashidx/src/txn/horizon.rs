//! Keeps a transaction's reads in one state, without a snapshot.

use pagecache::Lsn;

use crate::error::Result;

/// Each move reads all facts again, so this keeps a transaction's cost linear.
const MOVES_MAX: u8 = 4;

/// A position at which all that a transaction has read was true.
#[derive(Clone, Copy, Debug)]
pub(super) struct Horizon {
    pub position: Lsn,
    moves: u8,
}

/// What a transaction must do after it has met a page beyond its horizon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    ReadAgain,
    TakeSnapshot,
}

impl Horizon {
    pub fn at(position: Lsn) -> Self {
        Self { position, moves: 0 }
    }

    /// Whether an answer from pages up to `newest` was true at the horizon.
    #[inline]
    pub fn admits(self, newest: Lsn) -> bool {
        newest <= self.position
    }

    /// Tries to move to `now`, a settled position. `recheck` reads all facts again, fails if one
    /// is no longer true, and gives the newest position that it met.
    pub fn advance(&mut self, now: Lsn, recheck: impl FnOnce() -> Result<Lsn>) -> Result<Next> {
        // A fact from a newer page is true now, but may not have been at `now`.
        if self.moves == MOVES_MAX || now == self.position || recheck()? > now {
            return Ok(Next::TakeSnapshot);
        }
        *self = Self { position: now, moves: self.moves + 1 };
        Ok(Next::ReadAgain)
    }
}

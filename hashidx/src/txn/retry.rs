//! How a transaction that has lost runs again, so that it wins in the end.

use std::time::{Duration, Instant};

use super::state::{Failure, Txn};
use crate::error::Result;

/// After so many losses it shuts out all other writers of its indexes.
const LOSSES_MAX: u32 = 8;
/// So does one that has gone on losing for this long after its first loss.
const LOSING_TIME_MAX: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Attempts {
    losses: u32,
    first_loss: Option<Instant>,
    /// It has lost before its commit, which cannot happen in a snapshot.
    needs_snapshot: bool,
}

impl Attempts {
    /// Gives a new transaction the means that the losses so far call for.
    #[inline]
    pub fn prepare(&self, txn: &mut Txn<'_>) -> Result<()> {
        let Some(since) = self.first_loss else { return Ok(()) };
        let is_starving =
            self.losses >= LOSSES_MAX || self.losses > 1 && since.elapsed() >= LOSING_TIME_MAX;
        if is_starving && txn.store.is_writable() {
            return txn.lengthen();
        }
        if self.losses > 1 {
            // The winner may be waiting for this core.
            std::thread::yield_now();
        }
        if self.needs_snapshot { txn.freeze() } else { Ok(()) }
    }

    /// Whether `txn` has met a conflict, and so must run again.
    #[inline]
    pub fn has_lost(&mut self, txn: &Txn<'_>, was_reading: bool) -> bool {
        let has_lost = txn.failure == Some(Failure::Conflict);
        if has_lost {
            self.losses += 1;
            self.first_loss.get_or_insert_with(Instant::now);
            self.needs_snapshot |= was_reading;
        }
        has_lost
    }
}

//! Committing what a change has staged, and waiting for the log.

use pagecache::Lsn;

use super::change::Change;
use crate::Durability;
use crate::store::commit::Kind;
use crate::store::error::{Result, StoreError};

/// Committing.
impl Change<'_> {
    /// Commits what is staged as one record, and keeps the latches for a further step. Does not
    /// wait, so a crash may keep this step and lose the next.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`]. What was staged is discarded.
    ///
    /// A change cannot wait for a checkpoint while it holds pages. So once its steps have logged
    /// enough to call for one, it is refused whenever the log is full or a checkpoint overdue.
    #[inline]
    pub fn commit_step(&mut self) -> Result<Lsn> {
        let committed = self.commit_staged(Kind::Step);
        if committed.is_ok() {
            self.on_drop = Durability::Buffered;
        }
        self.set.unstage();
        self.drop_idle_ticket();
        committed.map(|()| self.seen)
    }

    /// Commits what is staged as one record, releases the latches, and waits for the durability of
    /// the handle that began the change. Returns the commit's position.
    ///
    /// With nothing staged, logs nothing, but still waits for the commits that its pages have shown.
    ///
    /// # Errors
    ///
    /// Nothing has changed if the store is not writable, a file has been truncated or removed
    /// under the change, or what is staged is invalid or too large. If an op or the log fails, the
    /// store is poisoned, and only reopening it tells whether the commit took place.
    #[inline]
    pub fn commit(mut self) -> Result<Lsn> {
        let is_step = self.is_step() && self.long.is_none();
        self.finish(if is_step { Durability::Buffered } else { self.store.durability() })
    }

    /// Like [`Change::commit`], at the given durability.
    ///
    /// # Errors
    ///
    /// As for [`Change::commit`].
    #[inline(always)]
    pub fn commit_with(mut self, durability: Durability) -> Result<Lsn> {
        self.finish(durability)
    }

    #[inline(always)]
    fn finish(&mut self, durability: Durability) -> Result<Lsn> {
        self.on_drop = Durability::Buffered;
        if durability == Durability::Buffered && self.long.is_none() {
            self.commit_staged(Kind::Commit)?;
        } else {
            self.commit_and_wait(durability)?;
        }
        Ok(self.seen)
    }

    fn commit_and_wait(&mut self, durability: Durability) -> Result<()> {
        let mut committed = self.commit_staged(Kind::Commit);
        self.unlatch();
        if let Some(long) = self.long.take().filter(|_| committed.is_ok()) {
            committed = long.commit_with(Durability::Buffered).map(|end| self.seen = end);
        }
        match committed {
            Ok(()) => self.store.wait(self.seen, durability)?,
            // The refusal tells of a truncation or a removal, which must be as durable.
            Err(StoreError::OutOfRange { .. } | StoreError::FileRemoved { .. }) => {
                self.store.wait(self.store.position(), durability)?;
            }
            Err(_) => self.store.wait_quietly(self.seen, durability),
        }
        committed
    }

    #[inline(never)]
    fn commit_staged(&mut self, kind: Kind) -> Result<()> {
        if !self.is_staged() {
            return self.set.check();
        }
        let ticket = match &mut self.ticket {
            Some(ticket) => ticket,
            None => self.ticket.insert(self.admit()?),
        };
        self.store.parts.admission.check_step(ticket)?;
        let end = self.store.parts.pipeline.commit(ticket, &mut self.set, kind)?;
        self.seen = end.unwrap_or(self.seen);
        Ok(())
    }
}

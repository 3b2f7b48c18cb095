//! Writing and syncing. The two have separate leaders, so the ring drains while a sync is under way.

use super::error::{LogError, Result};
use super::options::Durability;
use super::ring::Drain;
use super::shared::Shared;
use super::tail::Tail;
use super::watermark::Turn;

/// A write leader looks at the space ahead each time the log passes a multiple of this.
const SECURE_EVERY_BYTES: u64 = 512 << 10;

impl Shared {
    #[inline]
    pub(super) fn wait(&self, position: u64, durability: Durability) -> Result<()> {
        match durability {
            Durability::Buffered => Ok(()),
            Durability::Written => self.mirror_to(position),
            Durability::Sync => self.flush(position, durability),
        }
    }

    /// Moves the [watermark](Shared::watermark) of `durability` to `target`. Out of line, so that a
    /// buffered append pays for one comparison.
    #[inline(never)]
    pub(super) fn flush(&self, target: u64, durability: Durability) -> Result<()> {
        if durability == Durability::Sync { self.sync_to(target) } else { self.write_to(target) }
    }

    pub(super) fn write_to(&self, target: u64) -> Result<()> {
        self.write_in_rounds(target, true)
    }

    fn write_in_rounds(&self, target: u64, wakes_watchers: bool) -> Result<()> {
        // A round can fall short if a lane was taken meanwhile and shows an old bound.
        while self.written.position() < target {
            self.check_reserved(target)?;
            self.ring.wait_complete(target);
            match self.written.quick_turn(target) {
                Turn::Reached => break,
                Turn::Halted => return Err(self.status().stopped()),
                Turn::Lead(lead) => {
                    lead.wait_for_follower();
                    lead.finish_with(self.write_complete()?, wakes_watchers);
                }
            }
        }
        Ok(())
    }

    /// Writes what is complete, unless somebody else is writing.
    pub(super) fn write_unless_led(&self) -> Result<()> {
        let Some(lead) = self.written.try_lead() else { return Ok(()) };
        match self.write_complete() {
            // The close has written everything, and ended every wait.
            Err(LogError::Closed) => Ok(()),
            written => written.map(|end| lead.finish(end)),
        }
    }

    pub(super) fn sync_to(&self, target: u64) -> Result<()> {
        while self.synced.position() < target {
            self.check_reserved(target)?;
            match self.synced.turn(target) {
                Turn::Reached => break,
                Turn::Halted => return Err(self.status().stopped()),
                Turn::Lead(lead) => lead.finish(self.or_poison(|| self.sync_reserved())?),
            }
        }
        Ok(())
    }

    /// Syncs even if no record needs it, unless somebody else is syncing. Says whether it did.
    pub(super) fn sync_unless_led(&self) -> Result<bool> {
        let Some(lead) = self.synced.try_lead() else { return Ok(false) };
        lead.finish(self.or_poison(|| self.sync_reserved())?);
        Ok(true)
    }

    pub(super) fn check_reserved(&self, position: u64) -> Result<()> {
        self.status().check_process()?;
        if position > self.ring.end() { Err(self.out_of_range(position)) } else { Ok(()) }
    }

    /// Runs `io` on the tail of the log, and poisons the log if it fails.
    pub(super) fn with_tail<T>(
        &self,
        io: impl FnOnce(&mut Tail, &mut Drain) -> Result<T>,
    ) -> Result<T> {
        self.or_poison(|| self.storage.with_tail(io))
    }

    /// The write leader's work: writes every complete record, and returns where they end.
    fn write_complete(&self) -> Result<u64> {
        let start = self.ring.drained();
        let end = self.with_tail(|tail, drain| {
            self.ring.drain(drain, |parts| {
                // Not earlier: an appender who fails poisons the log, and then leaves a hole.
                self.status().check_not_poisoned()?;
                tail.write(parts, self.synced.position())
            })?;
            let end = tail.end();
            debug_assert_eq!(end, self.ring.drained(), "the files end where the ring begins");
            Ok(end)
        })?;
        // Here, because file systems make a write wait for an allocation in the same file.
        if start ^ end >= SECURE_EVERY_BYTES {
            // A panic must not leave the lead taken for ever.
            self.or_poison(|| {
                self.space.secure_ahead(&self.storage);
                Ok(())
            })?;
        }
        Ok(end)
    }

    /// The sync leader's work: makes everything appended so far durable, and returns its end.
    fn sync_reserved(&self) -> Result<u64> {
        // A waker may close the log, which needs the lead that is held here. Each future has asked
        // the background thread for a write, and is woken from there.
        self.write_in_rounds(self.ring.end(), false)?;
        let unsynced = self.with_tail(|tail, _| tail.take_unsynced(self.synced.position()))?;
        self.syncs.time(|| unsynced.files.iter().try_for_each(|file| file.sync()))?;
        // The tail syncs files too when it holds many, and may have been told of a failure instead.
        self.with_tail(|_, _| Ok(()))?;
        if unsynced.entered_segment {
            self.storage.segments.dir.sync()?;
        }
        if unsynced.entered_segment || self.storage.is_recorded_as_empty() {
            // From here on recovery notices if the last segment is lost, along with its marks.
            self.storage.update_control(|control| control.synced = unsynced.end)?;
        }
        Ok(unsynced.end)
    }
}

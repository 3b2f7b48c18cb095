//! Writing and syncing. The two have separate leaders, so the ring drains while a sync is under way.

use super::Durability;
use super::error::{LogError, Result};
use super::shared::{Shared, Writer};
use super::stage::{Lead, Turn};
/// A write leader looks at the space ahead each time the log passes a multiple of this.
const SECURE_EVERY_BYTES: u64 = 512 << 10;

impl Shared {
    #[inline]
    pub(super) fn wait(&self, position: u64, durability: Durability) -> Result<()> {
        match durability {
            Durability::Sync => self.sync_to(position),
            Durability::Written => self.write_to(position),
            Durability::Buffered => Ok(()),
        }
    }

    pub(super) fn write_to(&self, target: u64) -> Result<()> {
        self.write_in_rounds(target, |lead, end| lead.finish(end))
    }

    fn write_in_rounds(&self, target: u64, finish: impl Fn(Lead<'_>, u64)) -> Result<()> {
        // A round can fall short if a lane was taken meanwhile and shows an old bound.
        while self.written.position() < target {
            self.check_reserved(target)?;
            self.ring.wait_complete(target);
            match self.written.quick_turn(target) {
                Turn::Reached => break,
                Turn::Halted => return Err(self.stopped()),
                Turn::Lead(lead) => {
                    lead.await_company();
                    finish(lead, self.write_complete()?);
                }
            }
        }
        Ok(())
    }

    /// Writes what is complete, unless somebody else is writing.
    pub(super) fn write_unless_led(&self) -> Result<()> {
        let Some(lead) = self.written.try_lead() else { return Ok(()) };
        match self.write_complete() {
            // The close has written everything, and sent the waiters away.
            Err(LogError::Closed) => Ok(()),
            written => written.map(|end| lead.finish(end)),
        }
    }

    pub(super) fn sync_to(&self, target: u64) -> Result<()> {
        while self.synced.position() < target {
            self.check_reserved(target)?;
            match self.synced.turn(target) {
                Turn::Reached => break,
                Turn::Halted => return Err(self.stopped()),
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
        self.check_process()?;
        if position > self.ring.end() { Err(self.out_of_range(position)) } else { Ok(()) }
    }

    /// Runs `io` on the tail of the log, and poisons the log if it fails.
    pub(super) fn with_writer<T>(&self, io: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        // Taking the writer away is how a log is closed, which is no failure.
        let outcome = self.or_poison(|| {
            let mut writer = self.writer.lock();
            self.check_not_poisoned()?;
            // Nobody may use a failed tail, so the log is barred before the tail is unlocked.
            writer.as_mut().map(|writer| self.barring_on_failure(|| io(writer))).transpose()
        });
        outcome?.ok_or(LogError::Closed)
    }

    /// The write leader's work: writes every complete record, and returns where they end.
    fn write_complete(&self) -> Result<u64> {
        let start = self.ring.drained();
        let end = self.with_writer(|Writer { tail, drain }| {
            self.ring.drain(drain, |parts| {
                // Not earlier: an appender who fails poisons the log, and then leaves a hole.
                self.check_not_poisoned()?;
                tail.write(parts, self.synced.position())
            })?;
            Ok(tail.end())
        })?;
        // Here, because file systems make a write wait for an allocation in the same file.
        if start ^ end >= SECURE_EVERY_BYTES {
            // A panic must not leave the lead taken for ever.
            self.or_poison(|| {
                self.secure_ahead();
                Ok(())
            })?;
        }
        Ok(end)
    }

    /// The sync leader's work: makes everything appended so far durable, and returns its end.
    fn sync_reserved(&self) -> Result<u64> {
        // A waker may close the log, which needs the lead that is held here. Each future has asked
        // the background thread for a write, and is woken from there.
        self.write_in_rounds(self.ring.end(), |lead, end| lead.finish_without_watchers(end))?;
        let unsynced = self.with_writer(|writer| writer.tail.take_unsynced())?;
        unsynced.files.iter().try_for_each(|file| file.sync())?;
        // The tail syncs files too when it holds many, and may have been told of a failure instead.
        self.with_writer(|_| Ok(()))?;
        if unsynced.entered_segment {
            self.segments.dir.sync()?;
        }
        if unsynced.entered_segment || self.is_empty_on_record() {
            // From here on recovery misses the last segment if it is lost, marks and all.
            self.update_control(|control| control.synced = unsynced.end)?;
        }
        Ok(unsynced.end)
    }
}

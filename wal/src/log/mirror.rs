//! `Written` commits without a system call: they are copied into a small mapped file, the *mirror*,
//! which outlives a killed process. The segments are written later, as for `Buffered` ones.
//!
//! Invariant: every position up to the ring's `mirrored` is in the segments or in the mirror's file.
//!
//! The log can do without: while there is no mirror, or no room in it, such commits write.

use std::time::Duration;

use pagecache::fs::Access;

use super::control::VERSION;
use super::error::{LogError, Result};
use super::format::Mark;
use super::rescue::Rescued;
use super::ring::Reflection;
use super::shared::Shared;
use crate::sync::{IS_MODEL, spin_for};

/// How long a commit stays away from another thread's copying. That thread then has the shared cache
/// lines to itself, and its next copy covers this commit too.
const BACK_OFF: Duration = Duration::from_micros(2);
const BACK_OFFS: u32 = if IS_MODEL { 0 } else { 4 };

impl Shared {
    /// How far the log would survive the death of the process.
    #[inline]
    pub(super) fn survives_kill(&self) -> u64 {
        self.ring.mirrored().max(self.written.position())
    }

    /// Returns once [`Shared::survives_kill`] has reached `target`.
    #[inline(never)]
    pub(super) fn mirror_to(&self, target: u64) -> Result<()> {
        if self.mirror.is_given_up_at(target) && self.ring.mirrored() < target {
            return self.write_to(target);
        }
        let mut back_offs = BACK_OFFS;
        while self.survives_kill() < target {
            self.check_reserved(target)?;
            match self.reflect(back_offs == 0)? {
                Reflection::Reached(end) if end >= target => break,
                Reflection::Reached(_) if back_offs == 0 => self.ring.wait_complete(target),
                Reflection::Reached(_) | Reflection::Busy => {
                    spin_for(BACK_OFF, || false);
                    back_offs -= 1;
                }
                Reflection::Absent if self.try_attach_mirror()? => {}
                Reflection::Absent | Reflection::Full => return self.write_to(target),
            }
        }
        Ok(())
    }

    #[inline]
    fn reflect(&self, waits: bool) -> Result<Reflection> {
        // Not earlier: an appender who fails poisons the log, and then leaves a hole.
        let mark =
            |end| self.status().check_not_poisoned().map(|()| Mark::new(self.storage.salt(), end));
        let failed = |error| LogError::io("write", self.storage.segments.mirror_path(), error);
        self.or_poison(|| self.ring.reflect(waits, mark, failed))
    }

    #[cold]
    fn try_attach_mirror(&self) -> Result<bool> {
        // Not at the open, so that a log that needs no mirror stays open to the first release.
        if self.storage.version() < VERSION {
            match self.update_control(|control| control.version = VERSION) {
                // The close has written everything.
                Err(LogError::Closed) => return Ok(false),
                raised => raised?,
            }
        }
        Ok(self.mirror.try_map(&self.ring, &self.storage))
    }

    /// Writes what only the mirror has, and removes its file. Says whether there was one.
    pub(super) fn remove_mirror(&self) -> Result<bool> {
        self.status().check_process()?;
        self.mirror.remove(&self.ring, &self.storage, || {
            match self.write_to(self.ring.mirrored()) {
                // A cut has come between, which syncs everything first.
                Err(LogError::OutOfRange { .. }) => Ok(()),
                written => written,
            }
        })
    }

    /// Lets the readers of a poisoned log go on in the mirror. Returns how far they may read.
    pub(super) fn read_on_in_mirror(&self) -> Result<u64> {
        // Once the write and the copy that may be under way are over, no other follows.
        self.storage.tidy_tail(|_| Ok(()))?;
        self.ring.set_mirror(None);
        let (segments, start, end) =
            (&self.storage.segments, self.ring.drained(), self.ring.mirrored());
        if start < end {
            let mirror = segments.dir.open(&segments.mirror_name(), Access::Read)?;
            *segments.rescued.lock() = Some(Rescued::read(&mirror, start)?);
        }
        Ok(self.survives_kill())
    }
}

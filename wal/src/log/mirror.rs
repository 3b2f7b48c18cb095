//! `Written` commits without a system call: they are copied into a small mapped file, the *mirror*,
//! which outlives a killed process. The segments are written later, as for `Buffered` ones.
//!
//! Invariant: every position up to the ring's `mirrored` is in the segments or in the mirror's file.
//!
//! The log can do without: while there is no mirror, or no room in it, such commits write.

use std::io::ErrorKind::Unsupported;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use pagecache::fs::{Access, Mapping};

use super::control::VERSION;
use super::error::{LogError, Result};
use super::format::{MARK_BYTES, Mark};
use super::rescue::Rescued;
use super::ring::Reflection;
use super::segments::Segments;
use super::shared::Shared;
use crate::sync::{FairMutex, IS_MODEL, spin_for};

/// A mirror is made only on a disk that has this many times its size free.
const FREE_FACTOR: u64 = 16;

/// How long a commit stays away from another thread's copying. That thread then has the shared cache
/// lines to itself, and its next copy covers this commit too.
const BACK_OFF: Duration = Duration::from_micros(2);
const BACK_OFFS: u32 = if IS_MODEL { 0 } else { 4 };

const NEVER: u64 = u64::MAX;

/// The mirror's file. The ring holds the mapping.
pub(super) struct MirrorFile {
    /// Commits before this position do not try to make one. Relaxed: it only spares attempts.
    next_attempt: AtomicU64,
    state: FairMutex<State>,
}

#[derive(Default)]
struct State {
    may_exist: bool,
    /// The threads that are emptying it, during which it must not be mapped again.
    removers: usize,
}

impl MirrorFile {
    pub(super) fn new(is_wanted: bool) -> Self {
        let next_attempt = if is_wanted { 0 } else { NEVER }.into();
        Self { next_attempt, state: FairMutex::new(State::default()) }
    }
}

impl Shared {
    /// How far the log would survive the death of the process.
    #[inline]
    pub(super) fn survives_kill(&self) -> u64 {
        self.ring.mirrored().max(self.written.position())
    }

    /// Returns once [`Shared::survives_kill`] has reached `target`.
    #[inline(never)]
    pub(super) fn mirror_to(&self, target: u64) -> Result<()> {
        if target < self.mirror.next_attempt.load(Relaxed) && self.ring.mirrored() < target {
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
        let failed = |error| {
            let segments = &self.storage.segments;
            LogError::io("write", segments.mirror_path(), error)
        };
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
        Ok(self.try_create_mirror())
    }

    fn try_create_mirror(&self) -> bool {
        let Some(mut state) = self.mirror.state.try_lock() else { return false };
        if state.removers > 0 || !self.status().admits_appends() {
            return false;
        } else if self.ring.has_mirror() {
            return true;
        }
        let (segments, bytes) = (&self.storage.segments, self.ring.mirror_bytes() + MARK_BYTES);
        let mut next_attempt = self.ring.end() + bytes as u64;
        if segments.dir.0.free_bytes().unwrap_or(0) / FREE_FACTOR >= bytes as u64 {
            state.may_exist = true;
            let Err(error) = create(segments, bytes).map(|it| self.ring.set_mirror(Some(it)))
            else {
                return true;
            };
            tracing::debug!(%error, "a log goes without its mirror");
            if matches!(error, LogError::Io { source, .. } if source.kind() == Unsupported) {
                next_attempt = NEVER;
            }
            state.may_exist = segments.remove_mirror().is_err();
        }
        self.mirror.next_attempt.store(next_attempt, Relaxed);
        false
    }

    /// Writes what only the mirror has, and removes its file. Says whether there was one.
    pub(super) fn remove_mirror(&self) -> Result<bool> {
        self.status().check_process()?;
        let mut state = self.mirror.state.lock();
        if !state.may_exist {
            return Ok(false);
        }
        state.removers += 1;
        self.ring.set_mirror(None);
        // A write runs wakers, which may close the log.
        drop(state);
        let written = match self.write_to(self.ring.mirrored()) {
            // A cut has come between, which syncs everything first.
            Err(LogError::OutOfRange { .. }) => Ok(()),
            written => written,
        };

        let mut state = self.mirror.state.lock();
        state.removers -= 1;
        written.and(self.status().check_not_poisoned())?;
        if state.may_exist {
            self.storage.segments.remove_mirror()?;
            state.may_exist = false;
        }
        Ok(true)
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

    /// Comes before a cut to `end` of a log that is paused and synced. The next commit maps the
    /// mirror again.
    pub(super) fn unmap_mirror_for_cut(&self, end: u64) {
        let _no_mapping = self.mirror.state.lock();
        self.ring.set_mirror(None);
        self.ring.forget_mirrored_after(end);
        let soon = |position| (position != NEVER).then_some(0);
        _ = self.mirror.next_attempt.fetch_update(Relaxed, Relaxed, soon);
    }

    /// Returns once the mirror's file will not be touched again. The log counts as closed already.
    pub(super) fn close_mirror(&self) {
        self.mirror.state.lock().may_exist = false;
        self.ring.set_mirror(None);
    }
}

fn create(segments: &Segments, bytes: usize) -> Result<Box<dyn Mapping>> {
    let file = segments.dir.open(&segments.mirror_name(), Access::Create)?;
    file.allocate(0..bytes as u64)?;
    file.map(bytes)
}

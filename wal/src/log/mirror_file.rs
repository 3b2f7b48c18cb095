//! Creating, mapping and removing the mirror's file. The ring holds the mapping.

use std::io::ErrorKind::Unsupported;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::fs::{Access, Mapping};

use super::error::{LogError, Result};
use super::format::MARK_BYTES;
use super::ring::Ring;
use super::segments::Segments;
use super::storage::Storage;
use crate::sync::FairMutex;

/// A mirror is made only on a disk that has this many times its size free.
const FREE_FACTOR: u64 = 16;

const NEVER: u64 = u64::MAX;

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

    /// Whether a commit that ends at `position` should do without a mirror.
    #[inline]
    pub(super) fn is_given_up_at(&self, position: u64) -> bool {
        position < self.next_attempt.load(Relaxed)
    }

    /// Says whether the ring now has a mapping.
    pub(super) fn try_map(&self, ring: &Ring, storage: &Storage) -> bool {
        let Some(mut state) = self.state.try_lock() else { return false };
        if state.removers > 0 || !storage.status.admits_appends() {
            return false;
        } else if ring.has_mirror() {
            return true;
        }
        let (segments, bytes) = (&storage.segments, ring.mirror_bytes() + MARK_BYTES);
        let mut next_attempt = ring.end() + bytes as u64;
        if segments.dir.0.free_bytes().unwrap_or(0) / FREE_FACTOR >= bytes as u64 {
            state.may_exist = true;
            let Err(error) = create(segments, bytes).map(|it| ring.set_mirror(Some(it))) else {
                return true;
            };
            tracing::debug!(%error, "a log goes without its mirror");
            if matches!(error, LogError::Io { source, .. } if source.kind() == Unsupported) {
                next_attempt = NEVER;
            }
            state.may_exist = segments.remove_mirror().is_err();
        }
        self.next_attempt.store(next_attempt, Relaxed);
        false
    }

    /// Removes the file once `drain` has written what only it has. Says whether there was one.
    pub(super) fn remove(
        &self,
        ring: &Ring,
        storage: &Storage,
        drain: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        let mut state = self.state.lock();
        if !state.may_exist {
            return Ok(false);
        }
        state.removers += 1;
        ring.set_mirror(None);
        // A write runs wakers, which may close the log.
        drop(state);
        let drained = drain();

        let mut state = self.state.lock();
        state.removers -= 1;
        drained.and(storage.status.check_not_poisoned())?;
        if state.may_exist {
            storage.segments.remove_mirror()?;
            state.may_exist = false;
        }
        Ok(true)
    }

    /// Comes before a cut to `end` of a log that is paused and synced. The next commit maps the
    /// file again.
    pub(super) fn unmap_for_cut(&self, ring: &Ring, end: u64) {
        let _no_mapping = self.state.lock();
        ring.set_mirror(None);
        ring.forget_mirrored_after(end);
        _ = self.next_attempt.fetch_update(Relaxed, Relaxed, |at| (at != NEVER).then_some(0));
    }

    /// Returns once the file will not be touched again. The log counts as closed already.
    pub(super) fn close(&self, ring: &Ring) {
        self.state.lock().may_exist = false;
        ring.set_mirror(None);
    }
}

fn create(segments: &Segments, bytes: usize) -> Result<Box<dyn Mapping>> {
    let file = segments.dir.open(&segments.mirror_name(), Access::Create)?;
    file.allocate(0..bytes as u64)?;
    file.map(bytes)
}

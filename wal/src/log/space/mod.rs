//! Disk space, which is secured before a record gets its position. A full disk, or a lack of file
//! descriptors, therefore refuses an append and leaves the log as it was.
//!
//! `end <= granted <= secured`. The disk has room for every position below `secured`, and claims
//! have been given out for those below `granted`.
//!
//! Lock order: `allocator`, then `grants` or the log's writer.

mod allocator;
mod claims;
mod open_segments;
mod reserve;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::allocator::Allocator;
pub(crate) use self::claims::Claim;
use self::claims::{Credits, Grants};
pub(super) use self::open_segments::OpenSegments;
use super::error::Result;
use super::segments::Segments;
use super::shared::Shared;
use crate::sync::Mutex;

/// How much more than it lacks a claim draws from the reserve, so that the next ones need not.
const DRAW_BYTES: u64 = 32 << 10;

/// What a claim may take of the last bytes that are secured. A store keeps those for the records
/// that lead to free space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    Ordinary,
    /// A truncation or a removal.
    FreesFile,
    Checkpoint,
}

impl Urgency {
    /// The bytes that such a claim must leave.
    fn margin_bytes(self) -> u64 {
        match self {
            Self::Ordinary => 128,
            Self::FreesFile => 32,
            Self::Checkpoint => 0,
        }
    }
}

pub(super) struct Space {
    credits: Credits,
    grants: Mutex<Grants>,
    allocator: Mutex<Allocator>,
    pub(super) open: Arc<OpenSegments>,
    /// The position at which the disk would be full. Relaxed: it is an estimate.
    limit: AtomicU64,
    keeps_reserve: bool,
}

impl Space {
    pub(super) fn new(segments: &Arc<Segments>, end: u64, keeps_reserve: bool) -> Self {
        let open = Arc::new(OpenSegments::new(segments.clone(), end));
        Self {
            credits: Credits::new(),
            grants: Mutex::new(Grants::new(end)),
            allocator: Mutex::new(Allocator::new(segments.clone(), open.clone())),
            open,
            limit: u64::MAX.into(),
            keeps_reserve,
        }
    }

    pub(super) fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    fn margin_bytes(&self, urgency: Urgency) -> u64 {
        if self.keeps_reserve { urgency.margin_bytes() } else { 0 }
    }
}

impl Shared {
    /// A claim out of the thread's credit, without a lock or any I/O.
    #[inline]
    pub(super) fn try_claim(&self, bytes: u64) -> Option<Claim<'_>> {
        if self.process.is_current() { self.space.credits.take(bytes) } else { None }
    }

    #[cold]
    pub(super) fn claim(&self, bytes: u64, urgency: Urgency) -> Result<Claim<'_>> {
        let space = &self.space;
        let needed = bytes + space.margin_bytes(urgency);
        loop {
            self.check_writable()?;
            let mut grants = space.grants.lock();
            if let Some(spare) = grants.room(space.open.secured()).checked_sub(needed) {
                if grants.is_resting() {
                    self.wake_background()?;
                }
                let credit = if urgency == Urgency::Ordinary { spare } else { 0 };
                return Ok(grants.grant(&space.credits, bytes, credit));
            }
            drop(grants);
            self.with_allocator(|allocator| self.secure(allocator, needed))?;
        }
    }

    /// Makes room for claims of `bytes` more, giving up what can be spared if the disk is full.
    fn secure(&self, allocator: &mut Allocator, bytes: u64) -> Result<()> {
        let Space { grants, credits, open, .. } = &self.space;
        let (needed, load) = grants.lock().outlook(bytes);
        // The caller waits, so most of the work ahead is left to the write leader.
        let ahead = allocator::ahead_bytes(load / 4);
        if needed <= open.secured() || allocator.extend_ahead(needed, ahead).is_ok() {
            return Ok(());
        }
        let needed = grants.lock().recall(credits) + bytes;
        let is_full = |outcome: &Result<()>| outcome.as_ref().is_err_and(|it| it.is_disk_full());
        let mut outcome = allocator.extend(needed);
        if !is_full(&outcome) {
            return outcome;
        }
        if self.free_spare_space(allocator).is_ok() {
            outcome = allocator.extend(needed);
        }
        while is_full(&outcome)
            && self.space.keeps_reserve
            && allocator.reserve.release(needed + DRAW_BYTES - open.secured())?
        {
            outcome = allocator.extend(needed + DRAW_BYTES).or_else(|_| allocator.extend(needed));
        }
        if outcome.is_err() {
            // The attempt may have taken the rest of the disk.
            _ = self.free_spare_space(allocator);
        }
        self.refill_reserve(allocator);
        outcome
    }

    /// Secures space before appenders need it, so that they seldom wait for the file system.
    pub(super) fn secure_ahead(&self) {
        // A trim can hold the allocator for longer than a record may stay unsynced.
        let Some(mut allocator) = self.space.allocator.try_lock() else { return };
        let (granted, load) = self.space.grants.lock().outlook(0);
        let ahead = allocator::ahead_bytes(4 * load).min(self.segments.bytes);
        if self.space.open.secured() < granted + ahead / 8 * 7 {
            // An appender who does need the space gets the error.
            _ = self.allocate(&mut allocator, |allocator| allocator.extend_ahead(granted, ahead));
        }
    }

    /// Runs `work` while the reserve is whole, so that it cannot take any of that space.
    pub(super) fn sparing_reserve<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        self.with_allocator(|allocator| allocator.reserve.restore().map(|()| work()))
    }

    pub(super) fn release_reserve(&self) -> Result<()> {
        self.with_allocator(|Allocator { reserve, .. }| reserve.release(reserve.bytes()).map(drop))
    }

    /// Whoever needs the reserve whole asks again.
    fn refill_reserve(&self, allocator: &mut Allocator) {
        if self.space.keeps_reserve {
            _ = allocator.reserve.restore();
        }
    }

    /// Reuses or removes the segments before the start. If that is lost in a crash or fails, the
    /// next trim finds them again.
    pub(super) fn retire_segments(&self) -> Result<()> {
        self.with_allocator(|allocator| {
            allocator.retire(self.start(), self.spare_segments)?;
            self.refill_reserve(allocator);
            Ok(())
        })
    }

    /// Gives up all space but that of the records and of the claims in use, and so wipes every
    /// record that has been trimmed.
    pub(super) fn shrink(&self) -> Result<()> {
        self.with_allocator(|allocator| self.shrink_and_wipe(allocator))
    }

    fn shrink_and_wipe(&self, allocator: &mut Allocator) -> Result<()> {
        self.shrink_with(allocator)?;
        let writer = self.writer.lock();
        writer.iter().try_for_each(|writer| writer.tail.wipe_ahead(self.start()))
    }

    /// The last use of the allocator, by a log that is already barred as closed.
    pub(super) fn shrink_to_close(&self) -> Result<()> {
        self.shrink_with(&mut self.space.allocator.lock())
    }

    fn shrink_with(&self, allocator: &mut Allocator) -> Result<()> {
        self.free_spare_space(allocator)?;
        self.refill_reserve(allocator);
        Ok(())
    }

    fn free_spare_space(&self, allocator: &mut Allocator) -> Result<()> {
        let Space { grants, credits, open, .. } = &self.space;
        let mut grants = grants.lock();
        let used = self.start()..grants.recall(credits);
        open.set_secured(used.end);
        drop(grants);
        // From here on the tail writes no zeros ahead into what is cut.
        if let Some(writer) = &mut *self.writer.lock() {
            writer.tail.forget_space_ahead(used.is_empty());
        }
        let cut = allocator.cut_to(used.clone());
        if !used.is_empty() {
            // The claim that needs the margin tries again.
            _ = allocator.extend(used.end + self.space.margin_bytes(Urgency::Ordinary));
        }
        cut
    }

    /// If everything claimed is synced, shrinks, and lets the next claim wake the background thread.
    pub(super) fn try_rest(&self) -> bool {
        let Some(mut allocator) = self.space.allocator.try_lock() else { return false };
        let mut grants = self.space.grants.lock();
        if grants.recall(&self.space.credits) != self.synced.position() {
            return false;
        }
        grants.rest();
        self.ring.release_memory();
        drop(grants);
        if let Err(error) = self.allocate(&mut allocator, |it| self.shrink_and_wipe(it)) {
            tracing::debug!(%error, "an idle log keeps its spare space");
        }
        true
    }

    /// Runs `cut`, which moves the log's end back from `from` to `to`. Claims in use stay good.
    pub(super) fn rewind_space(
        &self,
        from: u64,
        to: u64,
        cut: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Space { allocator, grants, credits, open, .. } = &self.space;
        let (_allocator, mut grants) = (allocator.lock(), grants.lock());
        open.get(to)?;
        cut()?;
        open.set_secured(grants.rewind(credits, from - to));
        Ok(())
    }

    /// Returns once no file is being created or removed, which a barred log does not begin again.
    pub(super) fn close_segments(&self) {
        let _allocator = self.space.allocator.lock();
        self.space.open.keep_only(0..0);
    }

    fn with_allocator<T>(&self, work: impl FnOnce(&mut Allocator) -> Result<T>) -> Result<T> {
        self.check_process()?;
        self.allocate(&mut self.space.allocator.lock(), work)
    }

    fn allocate<T>(
        &self,
        allocator: &mut Allocator,
        work: impl FnOnce(&mut Allocator) -> Result<T>,
    ) -> Result<T> {
        self.check_writable()?;
        let outcome = work(allocator);
        self.space.limit.store(allocator.limit(), Relaxed);
        outcome
    }
}

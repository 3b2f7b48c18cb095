//! Disk space, which is secured before a record gets its position. A full disk, or a lack of file
//! descriptors, therefore refuses an append and leaves the log as it was.
//!
//! `end <= granted <= secured`. The disk has room for every position below `secured`, and claims
//! have been given out for those below `granted`.
//!
//! Lock order: `allocator`, then `grants` or the tail.

mod allocator;
mod claims;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::allocator::Allocator;
pub(crate) use self::claims::Claim;
use self::claims::{Credits, Grants};
use super::error::Result;
use super::options::LogOptions;
use super::segments::Segments;
use super::storage::Storage;
use crate::sync::{FairMutex, Mutex};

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

pub(super) struct Space {
    credits: Credits,
    grants: Mutex<Grants>,
    allocator: FairMutex<Allocator>,
    /// The position at which the disk would be full. Relaxed: it is an estimate.
    limit: AtomicU64,
    keeps_reserve: bool,
}

impl Space {
    pub(super) fn new(segments: &Arc<Segments>, options: &LogOptions) -> Self {
        Self {
            credits: Credits::new(),
            grants: Mutex::new(Grants::new(segments.secured())),
            allocator: FairMutex::new(Allocator::new(segments.clone(), options)),
            limit: u64::MAX.into(),
            keeps_reserve: options.belongs_to_store,
        }
    }

    pub(super) fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    /// The secured bytes that a claim must leave to more urgent ones.
    fn margin_bytes(&self, urgency: Urgency) -> u64 {
        match urgency {
            Urgency::Ordinary if self.keeps_reserve => 128,
            Urgency::FreesFile if self.keeps_reserve => 32,
            _ => 0,
        }
    }

    /// A claim out of the thread's credit, without a lock or any I/O.
    #[inline]
    pub(super) fn try_claim(&self, storage: &Storage, bytes: u64) -> Option<Claim<'_>> {
        if storage.status.process.is_current() { self.credits.take(bytes) } else { None }
    }

    /// The first claim after a rest calls `end_rest`, and fails if that does.
    pub(super) fn claim(
        &self,
        storage: &Storage,
        bytes: u64,
        urgency: Urgency,
        end_rest: impl FnOnce() -> Result<()>,
    ) -> Result<Claim<'_>> {
        let needed = bytes + self.margin_bytes(urgency);
        loop {
            storage.status.check_writable()?;
            let mut grants = self.grants.lock();
            if let Some(spare) = grants.room(storage.segments.secured()).checked_sub(needed) {
                if grants.is_resting() {
                    end_rest()?;
                }
                let credit = if urgency == Urgency::Ordinary { spare } else { 0 };
                return Ok(grants.grant(&self.credits, bytes, credit));
            }
            drop(grants);
            self.with_allocator(storage, |allocator| self.secure(storage, allocator, needed))?;
        }
    }

    /// Makes room for claims of `bytes` more, giving up what can be spared if the disk is full.
    fn secure(&self, storage: &Storage, allocator: &mut Allocator, bytes: u64) -> Result<()> {
        let (granted, load) = self.grants.lock().demand();
        let needed = granted + bytes;
        // The caller waits, so most of the work ahead is left to the write leader.
        let ahead = allocator::ahead_bytes(load / 4);
        if needed <= storage.segments.secured() || allocator.extend_ahead(needed, ahead).is_ok() {
            return Ok(());
        }
        let needed = self.grants.lock().recall(&self.credits) + bytes;
        let is_full = |outcome: &Result<()>| outcome.as_ref().is_err_and(|it| it.is_disk_full());
        let mut outcome = allocator.extend(needed);
        if !is_full(&outcome) {
            return outcome;
        }
        if self.free_spare_space(storage, allocator).is_ok() {
            outcome = allocator.extend(needed);
        }
        while is_full(&outcome)
            && self.keeps_reserve
            && allocator.reserve.release(needed + DRAW_BYTES - storage.segments.secured())?
        {
            outcome = allocator.extend(needed + DRAW_BYTES).or_else(|_| allocator.extend(needed));
        }
        if outcome.is_err() {
            // The attempt may have taken the rest of the disk.
            _ = self.free_spare_space(storage, allocator);
        }
        allocator.reserve.refill();
        outcome
    }

    /// Secures space before appenders need it, so that they seldom wait for the file system.
    pub(super) fn secure_ahead(&self, storage: &Storage) {
        // A trim can hold the allocator for longer than a record may stay unsynced.
        let Some(mut allocator) = self.allocator.try_lock() else { return };
        let (granted, load) = self.grants.lock().demand();
        let ahead = allocator::ahead_bytes(4 * load).min(storage.segments.bytes);
        if storage.segments.secured() < granted + ahead / 8 * 7 {
            // An appender who does need the space gets the error.
            _ = self.allocate(storage, &mut allocator, |it| it.extend_ahead(granted, ahead));
        }
    }

    /// Gives up all space but that of the records and of the claims in use, and so wipes every
    /// record that has been trimmed.
    pub(super) fn shrink(&self, storage: &Storage) -> Result<()> {
        self.with_allocator(storage, |allocator| self.shrink_and_wipe(storage, allocator))
    }

    fn shrink_and_wipe(&self, storage: &Storage, allocator: &mut Allocator) -> Result<()> {
        self.free_spare_space(storage, allocator)?;
        allocator.reserve.refill();
        storage.tidy_tail(|tail| tail.wipe_ahead(storage.start()))
    }

    /// The last use of the allocator, by a log that already counts as closed.
    pub(super) fn shrink_to_close(&self, storage: &Storage) -> Result<()> {
        let mut allocator = self.allocator.lock();
        self.free_spare_space(storage, &mut allocator).map(|()| allocator.reserve.refill())
    }

    fn free_spare_space(&self, storage: &Storage, allocator: &mut Allocator) -> Result<()> {
        let mut grants = self.grants.lock();
        let used = storage.start()..grants.recall(&self.credits);
        storage.segments.set_secured(used.end);
        drop(grants);
        // From here on the tail writes no zeros ahead into what is cut.
        storage.tidy_tail(|tail| {
            tail.forget_space_ahead(used.is_empty());
            Ok(())
        })?;
        let cut = allocator.cut_to(used.clone());
        if !used.is_empty() {
            // The claim that needs the margin tries again.
            _ = allocator.extend(used.end + self.margin_bytes(Urgency::Ordinary));
        }
        cut
    }

    /// Shrinks and begins a rest, if `may_rest` agrees. That is given the position up to which space
    /// is claimed, and no claim is made while it runs.
    pub(super) fn try_rest(&self, storage: &Storage, may_rest: impl FnOnce(u64) -> bool) -> bool {
        let Some(mut allocator) = self.allocator.try_lock() else { return false };
        let mut grants = self.grants.lock();
        if !may_rest(grants.recall(&self.credits)) {
            return false;
        }
        grants.rest();
        drop(grants);
        let shrunk = self.allocate(storage, &mut allocator, |it| self.shrink_and_wipe(storage, it));
        _ = shrunk
            .inspect_err(|error| tracing::debug!(%error, "an idle log keeps its spare space"));
        true
    }

    /// Runs `cut`, which takes the positions `dropped` off the log's end. Claims in use stay good.
    pub(super) fn rewind(
        &self,
        storage: &Storage,
        dropped: Range<u64>,
        cut: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (_allocator, mut grants) = (self.allocator.lock(), self.grants.lock());
        storage.segments.writable(dropped.start)?;
        cut()?;
        storage.segments.set_secured(grants.rewind(&self.credits, dropped.end - dropped.start));
        Ok(())
    }

    /// Returns once no file is being created or removed, which a stopped log does not begin again.
    pub(super) fn close(&self, storage: &Storage) {
        let _allocator = self.allocator.lock();
        storage.segments.close_all_but(0..0);
    }

    pub(super) fn with_allocator<T>(
        &self,
        storage: &Storage,
        work: impl FnOnce(&mut Allocator) -> Result<T>,
    ) -> Result<T> {
        storage.status.check_process()?;
        self.allocate(storage, &mut self.allocator.lock(), work)
    }

    fn allocate<T>(
        &self,
        storage: &Storage,
        allocator: &mut Allocator,
        work: impl FnOnce(&mut Allocator) -> Result<T>,
    ) -> Result<T> {
        storage.status.check_writable()?;
        let outcome = work(allocator);
        self.limit.store(allocator.limit(), Relaxed);
        outcome
    }
}

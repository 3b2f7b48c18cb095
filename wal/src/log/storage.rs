//! The files of an open log.
//!
//! Invariant: a failed write poisons the log before its lock is released, so no write follows it.

use std::sync::Arc;

use crossbeam::utils::CachePadded;

use super::control::{Control, Epochs};
use super::error::{LogError, Result};
use super::format::Salt;
use super::ring::Drain;
use super::segments::Segments;
use super::status::{Status, on_failure};
use super::tail::Tail;
use crate::sync::FairMutex;
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::twin_file::TwinFile;

pub(super) struct Storage {
    pub(super) status: Status,
    pub(super) segments: Arc<Segments>,
    /// These four mirror the control file for paths that take no lock. They are stored with
    /// Release and loaded with Acquire, so that a reader who meets their effects also sees them.
    start: AtomicU64,
    recorded: AtomicU64,
    epoch: AtomicU64,
    salt: AtomicU64,
    /// There is no file if the log is read-only or closed.
    control: FairMutex<(Control, Option<TwinFile<Control>>)>,
    /// `None` once the log is closed. Padded, since every append reads the fields above.
    tail: CachePadded<FairMutex<Option<(Tail, Drain)>>>,
}

impl Storage {
    /// For a log that ends at `control.synced`.
    pub(super) fn new(
        segments: Arc<Segments>,
        control: Control,
        file: Option<TwinFile<Control>>,
        drain: Drain,
    ) -> Self {
        segments.set_secured(control.synced);
        let tail = Tail::new(segments.clone(), control.salt(), control.synced);
        Self {
            status: Status::new(segments.dir.path().into(), file.is_none()),
            segments,
            start: control.start.into(),
            recorded: control.synced.into(),
            epoch: control.epochs.current().into(),
            salt: control.salt().0.into(),
            control: FairMutex::new((control, file)),
            tail: FairMutex::new(Some((tail, drain))).into(),
        }
    }

    #[inline]
    pub(super) fn start(&self) -> u64 {
        self.start.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn salt(&self) -> Salt {
        Salt(self.salt.load(Ordering::Acquire))
    }

    pub(super) fn epochs(&self) -> Epochs {
        self.control.lock().0.epochs.clone()
    }

    pub(super) fn version(&self) -> u32 {
        self.control.lock().0.version
    }

    /// Whether the control file knows of no record, so that recovery would miss no lost segment.
    pub(super) fn is_recorded_as_empty(&self) -> bool {
        self.recorded.load(Ordering::Acquire) <= self.start()
    }

    /// Secures the space to begin one more epoch. A failure leaves the log usable.
    pub(super) fn make_room_for_epoch(&self) -> Result<()> {
        let (control, Some(file)) = &mut *self.control.lock() else { return Ok(()) };
        Ok(file.make_room(control.bytes_with_next_epoch())?)
    }

    /// Changes the control file durably.
    pub(super) fn update_control(&self, change: impl FnOnce(&mut Control)) -> Result<()> {
        let (control, file) = &mut *self.control.lock();
        self.status.check_not_poisoned()?;
        let file = file.as_mut().ok_or(LogError::Closed)?;
        let mut changed = control.clone();
        change(&mut changed);
        on_failure(|| Ok(file.save(&changed)?), |error| self.status.set_poisoned(error))?;
        self.start.store(changed.start, Ordering::Release);
        self.recorded.store(changed.synced, Ordering::Release);
        self.epoch.store(changed.epochs.current(), Ordering::Release);
        self.salt.store(changed.salt().0, Ordering::Release);
        *control = changed;
        Ok(())
    }

    #[inline]
    pub(super) fn with_tail<T>(
        &self,
        io: impl FnOnce(&mut Tail, &mut Drain) -> Result<T>,
    ) -> Result<T> {
        let mut locked = self.tail.lock();
        self.status.check_not_poisoned()?;
        let Some((tail, drain)) = &mut *locked else { return Err(LogError::Closed) };
        on_failure(|| io(tail, drain), |error| self.status.set_poisoned(error))
    }

    /// Like [`Storage::with_tail`] for work that the log can do without: a failure poisons nothing,
    /// and a closed log skips it.
    pub(super) fn tidy_tail(&self, work: impl FnOnce(&mut Tail) -> Result<()>) -> Result<()> {
        self.tail.lock().as_mut().map_or(Ok(()), |(tail, _)| work(tail))
    }

    /// Returns once no write to the control file or the tail is under way, or can follow.
    pub(super) fn close(&self) {
        self.control.lock().1 = None;
        *self.tail.lock() = None;
    }
}

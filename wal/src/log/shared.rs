//! The state that all handles of a log share, and how it stops taking work.
//!
//! Lock order: `maintenance`, `space`, the sync lead, the write lead, `control`, `writer`. An
//! appender may need the write lead while it holds a lane, so nobody waits for a lane from the write
//! lead on.

use std::sync::Arc;

use pagecache::{Lsn, Process};

use super::background::Requests;
use super::control::Control;
use super::dir::Lock;
use super::error::{LogError, Result};
use super::format::Salt;
use super::options::LogOptions;
use super::quota::Quota;
use super::recover::Recovered;
use super::ring::{Drain, Ring};
use super::segments::Segments;
use super::space::Space;
use super::stage::Stage;
use super::survey::DroppedTail;
use super::tail::Tail;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use crate::twin_file::TwinFile;

/// A reason to admit no appends. Several may hold at once.
#[derive(Clone, Copy)]
pub(super) enum Bar {
    /// For as long as `maintenance` is held.
    Paused = 1,
    ReadOnly = 2,
    Closed = 4,
    Poisoned = 8,
}

pub(super) struct Shared {
    pub(super) ring: Ring,
    pub(super) written: Stage,
    pub(super) synced: Stage,
    pub(super) quota: Quota,
    pub(super) space: Space,
    pub(super) process: Process,
    pub(super) segments: Arc<Segments>,
    /// `None` without a background thread.
    pub(super) requests: Option<Requests>,
    pub(super) spare_segments: u32,
    pub(super) was_clean: bool,
    pub(super) dropped_tail: Option<DroppedTail>,

    /// A set of [`Bar`]s. Changed with Release and read with Acquire, so that an appender who is
    /// admitted after a cut sees all of it.
    bars: AtomicU8,
    /// These four mirror the control file for paths that take no lock. They are stored with
    /// Release and loaded with Acquire, so that a reader who meets their effects also sees them.
    start: AtomicU64,
    recorded: AtomicU64,
    epoch: AtomicU64,
    salt: AtomicU64,
    cause: Mutex<Option<Arc<LogError>>>,

    /// Held to trim, cut or close. It owns the directory's lock.
    pub(super) maintenance: Mutex<Option<Lock>>,
    pub(super) control: Mutex<(Control, Option<TwinFile<Control>>)>,
    /// `None` once the log is closed.
    pub(super) writer: Mutex<Option<Writer>>,
}

pub(super) struct Writer {
    pub(super) tail: Tail,
    pub(super) drain: Drain,
}

impl Shared {
    pub(super) fn new(recovered: Recovered, options: &LogOptions) -> Result<Self> {
        let Recovered { segments, control, files, lock, was_clean, dropped_tail, .. } = recovered;
        let end = control.synced;
        let (ring, drain) = Ring::new(options.ring_bytes.next_power_of_two(), end)
            .map_err(|error| LogError::io("find memory for", segments.dir.path(), error))?;
        #[cfg(feature = "reference")]
        let ring = if options.arm.is_some() { ring.into_baseline() } else { ring };
        let space = Space::new(&segments, end, options.is_a_stores);
        let tail = Tail::new(segments.clone(), space.open.clone(), control.salt(), end);
        Ok(Self {
            ring,
            written: Stage::new(end),
            synced: Stage::new(end),
            quota: Quota::new(options, control.start..end),
            space,
            process: Process::current(),
            segments,
            requests: (options.background && !options.read_only).then(Requests::new),
            spare_segments: options.spare_segments,
            was_clean,
            dropped_tail,
            bars: if options.read_only { Bar::ReadOnly as u8 } else { 0 }.into(),
            start: control.start.into(),
            recorded: end.into(),
            epoch: control.epochs.current().into(),
            salt: control.salt().0.into(),
            cause: Mutex::new(None),
            maintenance: Mutex::new(Some(lock)),
            control: Mutex::new((control, files)),
            writer: Mutex::new(Some(Writer { tail, drain })),
        })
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

    /// Whether the control file knows of no record, and so would let recovery miss no segment.
    pub(super) fn is_empty_on_record(&self) -> bool {
        self.recorded.load(Ordering::Acquire) <= self.start()
    }

    /// Changes the control file durably, or poisons the log.
    pub(super) fn update_control(&self, change: impl FnOnce(&mut Control)) -> Result<()> {
        self.or_poison(|| {
            let (control, files) = &mut *self.control.lock();
            self.check_not_poisoned()?;
            let mut changed = control.clone();
            change(&mut changed);
            let files = files.as_mut().ok_or(LogError::Closed)?;
            self.barring_on_failure(|| Ok(files.save(&changed)?))?;
            self.start.store(changed.start, Ordering::Release);
            self.recorded.store(changed.synced, Ordering::Release);
            self.epoch.store(changed.epochs.current(), Ordering::Release);
            self.salt.store(changed.salt().0, Ordering::Release);
            *control = changed;
            Ok(())
        })
    }

    #[inline]
    pub(super) fn admits_appends(&self) -> bool {
        self.bars.load(Ordering::Acquire) == 0
    }

    pub(super) fn is(&self, bar: Bar) -> bool {
        self.bars.load(Ordering::Acquire) & bar as u8 != 0
    }

    pub(super) fn raise(&self, bar: Bar) {
        self.bars.fetch_or(bar as u8, Ordering::Release);
    }

    pub(super) fn lift(&self, bar: Bar) {
        self.bars.fetch_and(!(bar as u8), Ordering::Release);
    }

    pub(super) fn check_not_poisoned(&self) -> Result<()> {
        if self.is(Bar::Poisoned) { Err(self.stopped()) } else { Ok(()) }
    }

    /// Comes before any lock, which a thread of the parent may have held at the fork.
    #[inline]
    pub(super) fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(LogError::Forked) }
    }

    /// Fails if appends are barred for good.
    pub(super) fn check_writable(&self) -> Result<()> {
        self.check_process()?;
        let lasting = [Bar::Poisoned, Bar::Closed, Bar::ReadOnly];
        if lasting.into_iter().any(|bar| self.is(bar)) { Err(self.stopped()) } else { Ok(()) }
    }

    /// Why the log will never grow again.
    pub(super) fn stopped(&self) -> LogError {
        if self.is(Bar::Poisoned) {
            LogError::Poisoned { cause: self.cause.lock().clone() }
        } else if self.is(Bar::Closed) {
            LogError::Closed
        } else {
            LogError::ReadOnly
        }
    }

    pub(super) fn out_of_range(&self, position: u64) -> LogError {
        let [lsn, start, end] = [position, self.start(), self.ring.end()].map(Lsn::new);
        LogError::OutOfRange { lsn, start, end }
    }

    /// Runs I/O that the log cannot go on without, and poisons the log if it fails or panics.
    pub(super) fn or_poison<T>(&self, io: impl FnOnce() -> Result<T>) -> Result<T> {
        on_failure(io, |error| match error {
            // A close may overtake the background thread's last sync.
            Some(LogError::Closed) => {}
            error => self.poison(error),
        })
    }

    /// Like [`Shared::or_poison`], for a caller who holds a lock, and so must wake nobody yet.
    pub(super) fn barring_on_failure<T>(&self, io: impl FnOnce() -> Result<T>) -> Result<T> {
        on_failure(io, |error| self.bar_as_poisoned(error))
    }

    pub(super) fn poison(&self, error: Option<&LogError>) {
        self.bar_as_poisoned(error);
        self.dismiss_waiters();
    }

    fn bar_as_poisoned(&self, error: Option<&LogError>) {
        let mut cause = self.cause.lock();
        if !self.is(Bar::Poisoned) {
            *cause = error.cloned().map(Arc::new);
            self.raise(Bar::Poisoned);
            tracing::error!(dir = %self.segments.dir.path().display(), ?error, "poisoned a log");
        }
    }

    pub(super) fn dismiss_waiters(&self) {
        self.written.halt();
        self.synced.halt();
        self.quota.wake();
        if let Some(requests) = &self.requests {
            requests.worker.stop();
        }
    }
}

/// Calls `failed` with the error of `work`, or with `None` if it panics.
fn on_failure<T>(
    work: impl FnOnce() -> Result<T>,
    failed: impl Fn(Option<&LogError>),
) -> Result<T> {
    struct OnPanic<F: Fn(Option<&LogError>)>(F);
    impl<F: Fn(Option<&LogError>)> Drop for OnPanic<F> {
        fn drop(&mut self) {
            self.0(None);
        }
    }
    let on_panic = OnPanic(&failed);
    let result = work();
    std::mem::forget(on_panic);
    result.inspect_err(|error| failed(Some(error)))
}

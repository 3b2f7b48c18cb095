//! Whether a log takes work, and if not, why.

use std::path::PathBuf;
use std::sync::Arc;

use pagecache::Process;

use super::error::{LogError, Result};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU8, Ordering};

/// A reason to admit no appends. Several may hold at once, and only `Paused` ever ends.
#[derive(Clone, Copy)]
pub(super) enum State {
    /// During a cut.
    Paused = 1,
    ReadOnly = 2,
    Closed = 4,
    Poisoned = 8,
}

pub(super) struct Status {
    pub(super) process: Process,
    /// A set of [`State`]s. Changed with Release and read with Acquire, so that an appender who is
    /// admitted after a cut sees all of it.
    states: AtomicU8,
    cause: Mutex<Option<Arc<LogError>>>,
    dir: PathBuf,
}

impl Status {
    pub(super) fn new(dir: PathBuf, read_only: bool) -> Self {
        let states = if read_only { State::ReadOnly as u8 } else { 0 }.into();
        Self { process: Process::current(), states, cause: Mutex::new(None), dir }
    }

    #[inline]
    pub(super) fn admits_appends(&self) -> bool {
        self.states.load(Ordering::Acquire) == 0
    }

    pub(super) fn is(&self, state: State) -> bool {
        self.states.load(Ordering::Acquire) & state as u8 != 0
    }

    pub(super) fn set(&self, state: State) {
        self.states.fetch_or(state as u8, Ordering::Release);
    }

    pub(super) fn unpause(&self) {
        self.states.fetch_and(!(State::Paused as u8), Ordering::Release);
    }

    pub(super) fn check_not_poisoned(&self) -> Result<()> {
        if self.is(State::Poisoned) { Err(self.stopped()) } else { Ok(()) }
    }

    /// Comes before any lock, which a thread of the parent may have held at the fork.
    #[inline]
    pub(super) fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(LogError::Forked) }
    }

    /// Fails if the log will never take another append.
    pub(super) fn check_writable(&self) -> Result<()> {
        self.check_process()?;
        let lasting = [State::Poisoned, State::Closed, State::ReadOnly];
        if lasting.into_iter().any(|state| self.is(state)) { Err(self.stopped()) } else { Ok(()) }
    }

    /// Why the log will never grow again.
    pub(super) fn stopped(&self) -> LogError {
        if self.is(State::Poisoned) {
            LogError::Poisoned { cause: self.cause.lock().clone() }
        } else if self.is(State::Closed) {
            LogError::Closed
        } else {
            debug_assert!(self.is(State::ReadOnly), "the log has not stopped");
            LogError::ReadOnly
        }
    }

    /// Keeps the first cause. It wakes no waiter, so the caller may hold locks.
    pub(super) fn set_poisoned(&self, error: Option<&LogError>) {
        let mut cause = self.cause.lock();
        if !self.is(State::Poisoned) {
            *cause = error.cloned().map(Arc::new);
            self.set(State::Poisoned);
            tracing::error!(dir = %self.dir.display(), ?error, "poisoned a log");
        }
    }
}

/// Calls `failed` with the error of `work`, or with `None` if it panics.
#[inline]
pub(super) fn on_failure<T>(
    work: impl FnOnce() -> Result<T>,
    failed: impl Fn(Option<&LogError>),
) -> Result<T> {
    let on_panic = scopeguard::guard((), |()| failed(None));
    let result = work();
    scopeguard::ScopeGuard::into_inner(on_panic);
    result.inspect_err(|error| failed(Some(error)))
}

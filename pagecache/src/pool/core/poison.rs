//! Whether a pool may still be used: it has not failed, and this is the process that built it.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Error, Process, Result};

pub(crate) struct Poison {
    /// The number of `process` until the pool is poisoned, so that one comparison detects both
    /// poisoning and a fork.
    running_in: AtomicU32,
    process: Process,
    cause: OnceLock<String>,
}

impl Poison {
    pub(super) fn new() -> Self {
        let process = Process::current();
        Self { running_in: process.0.into(), process, cause: OnceLock::new() }
    }

    #[cold]
    pub(crate) fn set(&self, cause: impl fmt::Display) {
        self.stop(|| {
            tracing::warn!(%cause, "the buffer pool has stopped");
            cause.to_string()
        });
    }

    /// Like [`Poison::set`], without a warning.
    pub(crate) fn close(&self) {
        self.stop(|| "it was closed".into());
    }

    fn stop(&self, cause: impl FnOnce() -> String) {
        self.cause.get_or_init(cause);
        // Release publishes the cause. The flag itself is ordered by what the poisoner lets go of
        // next: a latch, a write in progress or the flush lock.
        self.running_in.store(u32::MAX, Ordering::Release);
    }

    /// Poisons the pool because of `error`, and hands it back.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.set(&error);
        error
    }

    /// Also true in a forked child.
    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        // Acquire pairs with `stop`.
        !Process(self.running_in.load(Ordering::Acquire)).is_current()
    }

    pub(crate) fn cause(&self) -> Option<&str> {
        self.cause.get().map(String::as_str)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_process()?;
        if self.is_set() { Err(Error::Poisoned) } else { Ok(()) }
    }

    /// Comes before any lock, which a thread of the parent may have held at the fork.
    pub(crate) fn check_process(&self) -> Result<()> {
        if self.is_forked() { Err(Error::Forked) } else { Ok(()) }
    }

    pub(crate) fn is_forked(&self) -> bool {
        !self.process.is_current()
    }
}

//! Owns the checkpoint thread, and closes the store when the handles are gone.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::error::{At, Result};
use super::shared::Shared;
use crate::log::is_waking;

/// The handles share this, and the background thread does not. `None` only while it is dropped.
pub(super) struct Owner(Option<Owned>);

struct Owned {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Owner {
    pub(super) fn new(shared: &Arc<Shared>) -> Result<Self> {
        let thread = Mutex::new(None);
        // It exists before the thread does, to close the store if that cannot start.
        let mut owner = Self(Some(Owned { shared: Arc::clone(shared), thread }));
        if let Some(owned) = owner.0.as_mut().filter(|owned| owned.has_threads()) {
            let (builder, its) = (thread::Builder::new(), Arc::clone(shared));
            let thread = builder.name("wal-checkpoint".into()).spawn(move || its.run_checkpoints());
            *owned.thread.get_mut() = Some(thread.at("start a thread for", &shared.dir.path)?);
        }
        Ok(owner)
    }

    pub(super) fn close(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), Owned::close)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Some(owned) = self.0.take() else { return };
        if thread::panicking() {
            owned.shared.stop("the store was dropped in a panic");
        }
        if is_waking() && owned.has_threads() {
            owned.close_elsewhere();
        } else {
            owned.close_or_warn();
        }
    }
}

impl Owned {
    /// The pool's writer outlives a close, so `thread` does not tell.
    fn has_threads(&self) -> bool {
        self.shared.options.background && !self.shared.options.read_only
    }

    fn close(&self) -> Result<()> {
        self.shared.schedule.stop();
        if let Some(thread) = self.thread.lock().take() {
            // If it panicked, it poisoned the store, and closing says so.
            _ = thread.join();
        }
        self.shared.close()
    }

    fn close_or_warn(self) {
        if let Err(error) = self.close() {
            tracing::warn!(%error, "the store was not closed cleanly");
        }
    }

    /// A waker may run inside a checkpoint or the pool's write-back, and closing waits for both.
    fn close_elsewhere(self) {
        // Without a new thread, the store ends with its old ones, and the next open recovers.
        self.shared.schedule.stop();
        let builder = thread::Builder::new().name("wal-close".into());
        if let Err(error) = builder.spawn(|| self.close_or_warn()) {
            tracing::warn!(%error, "cannot start a thread to close the store");
        }
    }
}

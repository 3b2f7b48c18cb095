//! Starts the checkpoint worker, and closes the store when the handles are gone.

use std::sync::Arc;
use std::{mem, thread};

use parking_lot::Mutex;

use super::error::Result;
use super::schedule::Watch;
use super::shared::Shared;
use crate::log::is_waking;

/// The handles share this, and the worker does not.
pub(super) struct Owner(Arc<Shared>);

impl Owner {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        if has_threads(shared) {
            let (its, watch) = (Arc::clone(shared), Mutex::new(Watch::new()));
            shared.schedule.worker.start(move || its.run_checkpoints(&mut watch.lock()));
            if shared.is_behind() || shared.stats().recovery_bytes > 0 {
                // Without a thread now, the first commit asks again.
                _ = shared.schedule.worker.wake();
            }
        }
        Self(Arc::clone(shared))
    }

    pub(super) fn close(&self) -> Result<()> {
        close(&self.0)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let shared = Arc::clone(&self.0);
        if !shared.process.is_current() {
            // The threads and the changes in memory are the parent's.
            return mem::forget(shared);
        }
        if thread::panicking() {
            shared.stop("the store was dropped in a panic");
        }
        if is_waking() && has_threads(&shared) {
            close_elsewhere(shared);
        } else {
            close_or_warn(&shared);
        }
    }
}

fn has_threads(shared: &Shared) -> bool {
    shared.options.background && !shared.options.read_only
}

fn close(shared: &Shared) -> Result<()> {
    shared.check_process()?;
    // If it panicked, it poisoned the store, and closing says so.
    shared.schedule.worker.join();
    shared.close()
}

fn close_or_warn(shared: &Shared) {
    if let Err(error) = close(shared) {
        tracing::warn!(%error, "the store was not closed cleanly");
    }
}

/// A waker may run inside a checkpoint or the pool's write-back, and closing waits for both.
fn close_elsewhere(shared: Arc<Shared>) {
    // Without a new thread, the store ends with its old ones, and the next open recovers.
    shared.schedule.worker.stop();
    let builder = thread::Builder::new().name("wal-close".into());
    if let Err(error) = builder.spawn(move || close_or_warn(&shared)) {
        tracing::warn!(%error, "cannot start a thread to close the store");
    }
}

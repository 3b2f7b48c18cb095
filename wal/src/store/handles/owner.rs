//! Closes the store when its handles are gone.

use std::sync::Arc;
use std::{mem, thread};

use crate::log::is_waking;
use crate::store::parts::Parts;

/// The handles share this, and the checkpoint worker does not.
pub struct Owner(pub Arc<Parts>);

impl Drop for Owner {
    fn drop(&mut self) {
        let (parts, storage) = (Arc::clone(&self.0), &self.0.storage);
        if storage.check_process().is_err() {
            // The threads and the changes in memory are the parent's.
            return mem::forget(parts);
        }
        if thread::panicking() {
            storage.stop("the store was dropped in a panic");
        }
        let close = move || {
            if let Err(error) = parts.close() {
                tracing::warn!(%error, "the store was not closed cleanly");
            }
        };
        if !(is_waking() && storage.settings.has_threads()) {
            return close();
        }
        // A waker may run inside a checkpoint or the pool's write-back, and closing waits for both.
        // Without a new thread, the store ends with its old ones, and the next open recovers.
        self.0.checkpointer.schedule.worker.stop();
        if let Err(error) = pagecache::Process::spawn("wal-close", close) {
            tracing::warn!(%error, "cannot start a thread to close the store");
        }
    }
}

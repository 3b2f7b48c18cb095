//! The background writer, which cleans the pages that the clock is about to evict.
//!
//! It starts when a miss meets a dirty page, and then runs as the hand moves. So a pool that holds
//! its working set writes nothing unasked.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use super::Core;
use super::stats::Event;
use super::write_back::IfBusy;
use crate::Result;

pub(super) fn start(core: &Arc<Core>) {
    let Some(writer) = &core.writer else { return };
    let core = Arc::clone(core);
    writer.start(move || {
        match panic::catch_unwind(AssertUnwindSafe(|| core.clean_ahead())) {
            Ok(Ok(())) => {}
            // Unless the pool is poisoned the pages stay dirty, and whoever needs them written gets
            // the error.
            Ok(Err(error)) => tracing::debug!(%error, "the background writer could not write"),
            Err(_) => core.poison("the background writer panicked"),
        }
        None
    });
}

impl Core {
    /// For a miss that has met a dirty page. Without a thread, misses write for themselves.
    pub(super) fn wake_writer(&self) {
        _ = self.writer.as_ref().is_some_and(|writer| writer.wake());
    }

    /// How many frames ahead of the hand the writer keeps clean.
    pub(super) fn writer_lead(&self) -> usize {
        self.size.frames().div_ceil(4).min(4096)
    }

    fn clean_ahead(&self) -> Result<()> {
        let ahead = self.ahead_of_hand().take(self.writer_lead());
        let due = ahead.filter(|(_, frame)| frame.state().credit() == 0);
        self.write_frames(due, IfBusy::Skip, Some(Event::BackgroundWrite))
    }
}

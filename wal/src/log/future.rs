//! Waiting for a position as a future.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::error::Result;
use super::options::Durability;
use super::shared::Shared;
use super::watermark::{Watch, WatchId};

/// The future of [`Log::wait_async`](crate::Log::wait_async). It works with any executor, and
/// dropping it undoes nothing.
#[must_use = "futures do nothing unless they are polled"]
pub struct WaitFuture {
    shared: Arc<Shared>,
    position: u64,
    durability: Durability,
    watch_id: Option<WatchId>,
}

impl WaitFuture {
    pub(super) fn new(shared: Arc<Shared>, position: u64, durability: Durability) -> Self {
        Self { shared, position, durability, watch_id: None }
    }
}

impl Future for WaitFuture {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, position, durability, watch_id } = self.get_mut();
        if shared.worker.is_none() || *durability == Durability::Buffered {
            return Poll::Ready(shared.wait(*position, *durability));
        }
        shared.status().check_process()?;
        if *durability == Durability::Written && shared.survives_kill() >= *position {
            return Poll::Ready(Ok(()));
        }
        match shared.watermark(*durability).watch(*position, watch_id, context.waker()) {
            Watch::Reached => Poll::Ready(Ok(())),
            Watch::Halted => Poll::Ready(Err(shared.status().stopped())),
            Watch::Pending => {
                // After the watch has begun, so that a cut either shows here or wakes the task.
                shared.check_reserved(*position)?;
                shared.request(*durability);
                Poll::Pending
            }
        }
    }
}

impl Drop for WaitFuture {
    fn drop(&mut self) {
        if self.shared.status().process.is_current() {
            self.shared.watermark(self.durability).unwatch(self.watch_id);
        }
    }
}

impl fmt::Debug for WaitFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitFuture")
            .field("position", &self.position)
            .field("durability", &self.durability)
            .finish_non_exhaustive()
    }
}

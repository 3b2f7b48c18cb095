//! Waiting for a position as a future.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Durability;
use super::error::Result;
use super::shared::Shared;
use super::stage::{Stage, Ticket, Watch};

/// The future of [`Log::wait_async`](crate::Log::wait_async). It works with any executor, and
/// dropping it undoes nothing.
#[must_use = "futures do nothing unless they are polled"]
pub struct WaitFuture {
    shared: Arc<Shared>,
    position: u64,
    durability: Durability,
    ticket: Option<Ticket>,
}

impl WaitFuture {
    pub(super) fn new(shared: Arc<Shared>, position: u64, durability: Durability) -> Self {
        Self { shared, position, durability, ticket: None }
    }
}

fn stage(shared: &Shared, durability: Durability) -> &Stage {
    if durability == Durability::Sync { &shared.synced } else { &shared.written }
}

impl Future for WaitFuture {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, position, durability, ticket } = self.get_mut();
        let (Some(requests), Durability::Sync | Durability::Written) =
            (&shared.requests, *durability)
        else {
            return Poll::Ready(shared.wait(*position, *durability));
        };
        shared.check_process()?;
        match stage(shared, *durability).watch(*position, ticket, context.waker()) {
            Watch::Reached => Poll::Ready(Ok(())),
            Watch::Halted => Poll::Ready(Err(shared.stopped())),
            Watch::Pending => {
                // After the watch has begun, so that a cut either shows here or wakes the task.
                shared.check_reserved(*position)?;
                if *durability == Durability::Sync {
                    requests.sync();
                } else {
                    requests.write();
                }
                Poll::Pending
            }
        }
    }
}

impl Drop for WaitFuture {
    fn drop(&mut self) {
        if self.shared.process.is_current() {
            stage(&self.shared, self.durability).unwatch(self.ticket);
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

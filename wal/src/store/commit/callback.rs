//! Running foreign code under a change's latches.

use std::time::Duration;
use std::{mem, thread};

use pagecache::WriteGuard;

use super::holds::Resource;
use crate::store::Change;
use crate::store::error::{Result, StoreError};

/// A count and not a deadline, which would pass while the whole process is suspended.
const LATCH_ATTEMPTS: u32 = 1000;
const LATCH_PAUSE: Duration = Duration::from_millis(1);

impl Change<'_> {
    /// Lends the change to code that does not know which latches it holds, and so could deadlock.
    ///
    /// Until `callback` returns, this thread's other changes to the store, its reads of pages,
    /// truncations, removals, checkpoints and `close` fail with [`StoreError::WouldDeadlock`]. So
    /// does a latch in this change, if its page stays busy for a second.
    pub fn lend<T>(&mut self, callback: impl FnOnce(&mut Self) -> T) -> T {
        let _callback = Resource::Callback.hold(&self.store.shared);
        let was_lent = mem::replace(&mut self.is_lent, true);
        let outcome = callback(self);
        self.is_lent = was_lent;
        outcome
    }
}

/// Repeats `attempt` for a while. The page's holder may be waiting for this thread.
#[cold]
pub(in crate::store) fn latch_out_of_order<'a>(
    attempt: impl Fn() -> Result<Option<WriteGuard<'a>>>,
) -> Result<WriteGuard<'a>> {
    for _ in 0..LATCH_ATTEMPTS {
        match attempt()? {
            Some(guard) => return Ok(guard),
            None => thread::sleep(LATCH_PAUSE),
        }
    }
    Err(StoreError::WouldDeadlock { reason: "a callback under latches wants a page that is busy" })
}

//! Whether a change may begin. A thread that can wait for checkpoints does so. One that holds
//! latches cannot, since a checkpoint waits for those, and is refused once a limit is passed.

use std::time::Duration;

use super::holds::Resource;
use crate::LogError;
use crate::store::error::{Result, StoreError};
use crate::store::shared::{Mode, Shared};

/// What the steps of one change may log however low the limits are: 32 page images.
const STEP_BYTES_MIN: u64 = 256 << 10;

/// Comes before a change's first latch.
#[inline]
pub(in crate::store) fn admit(shared: &Shared) -> Result<()> {
    check_outside_callback(shared)?;
    keep_pace(shared)
}

/// The same for the change that a callback was lent.
#[inline]
pub(in crate::store) fn keep_pace(shared: &Shared) -> Result<()> {
    if shared.is_behind() { hold_back(shared) } else { Ok(()) }
}

#[cold]
fn hold_back(shared: &Shared) -> Result<()> {
    if Resource::Latches.is_held(shared) { check_limits(shared) } else { shared.keep_pace() }
}

/// Comes before each further commit of a change whose steps have logged `bytes`. An admitted change
/// may finish, unless it goes on for so long that it alone would call for a checkpoint.
#[inline]
pub(in crate::store) fn admit_step(shared: &Shared, bytes: u64) -> Result<()> {
    let options = &shared.options;
    let trigger = || options.checkpoint_bytes.min(options.checkpoint_bytes_with_images());
    if bytes > STEP_BYTES_MIN && bytes > trigger() { check_limits(shared) } else { Ok(()) }
}

/// Back-pressure for a thread that cannot wait.
#[cold]
pub(in crate::store) fn check_limits(shared: &Shared) -> Result<()> {
    let waited = Duration::ZERO;
    if !shared.mode.is(Mode::Primary) {
        Ok(())
    } else if shared.log.is_full() {
        Err(LogError::Full { limit: shared.options.log.bytes_max, waited }.into())
    } else if shared.is_overdue() {
        Err(StoreError::CheckpointOverdue { waited })
    } else {
        Ok(())
    }
}

/// Comes before whatever may wait for a latch.
#[inline]
pub(in crate::store) fn check_outside_callback(shared: &Shared) -> Result<()> {
    if Resource::Callback.is_held(shared) {
        return Err(StoreError::WouldDeadlock {
            reason: "a callback under latches uses the store",
        });
    }
    Ok(())
}

/// Comes before whatever waits for every latch.
pub(in crate::store) fn check_holds_no_latch(shared: &Shared) -> Result<()> {
    check_outside_callback(shared)?;
    if Resource::Latches.is_held(shared) {
        return Err(StoreError::WouldDeadlock { reason: "the thread holds latches of the store" });
    }
    Ok(())
}

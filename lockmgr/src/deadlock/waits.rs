//! Which tags each group waits for.

use std::sync::Arc;

use ahash::HashMap;
use smallvec::SmallVec;

use crate::held::Key;
use crate::ids::LockerId;
use crate::signal::Signal;
use crate::table::{Queue, Waiter};
use crate::{GroupId, HandleId};

struct LastWait<T> {
    handle: HandleId,
    key: Key<T>,
    signal: Arc<Signal>,
}

/// Each handle's latest wait. The entry stays when the wait ends, so that a grant needs no latch
/// but its partition's; the signal tells whether it still counts.
pub(crate) struct Waits<T>(HashMap<GroupId, SmallVec<[LastWait<T>; 1]>>);

impl<T> Waits<T> {
    pub(super) fn new() -> Self {
        Self(HashMap::default())
    }

    pub(super) fn record(&mut self, waiter: &Waiter, key: Key<T>) {
        let LockerId { handle, group } = waiter.locker;
        let waits = self.0.entry(group).or_default();
        waits.retain(|wait| wait.handle != handle);
        waits.push(LastWait { handle, key, signal: Arc::clone(&waiter.signal) });
    }

    pub(super) fn forget(&mut self, LockerId { handle, group }: LockerId) {
        let Some(waits) = self.0.get_mut(&group) else { return };
        waits.retain(|wait| wait.handle != handle);
        if waits.is_empty() {
            self.0.remove(&group);
        }
    }

    /// The tags that `group` waits for. No wait can begin while the caller has the detector.
    pub(super) fn of(&self, group: GroupId) -> impl Iterator<Item = &Key<T>> {
        let waits = self.0.get(&group).into_iter().flatten();
        waits.filter(|wait| wait.signal.is_waiting()).map(|wait| &wait.key)
    }

    /// Whether a cycle could pass through `queue`. None can while its holders are running and its
    /// waiters wait for nothing else, which is the usual case and needs no search.
    pub(super) fn may_be_in_cycle(&self, queue: &Queue) -> bool {
        queue.holders.iter().any(|holder| self.of(holder.locker.group).next().is_some())
            || queue.waiters.iter().any(|waiter| self.of(waiter.locker.group).nth(1).is_some())
    }
}

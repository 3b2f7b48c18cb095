//! Giving locks up, one or many at a time.

use crate::LockTag;
use crate::fast_path::Member;
use crate::held::{Held, Route};
use crate::shared::Shared;
use crate::signal::Wakeups;
use crate::slots::Slots;
use crate::sync::MutexGuard;
use crate::table::Partition;

/// One handle's run of releases. Those who were granted meanwhile are woken when it is dropped,
/// so that they do not run into the locks that it has yet to release.
pub(crate) struct Release<'a, T: LockTag> {
    shared: &'a Shared<T>,
    member: &'a Member<T>,
    /// Kept from one fast-path lock to the next.
    slots: Option<MutexGuard<'a, Slots<T>>>,
    released: usize,
    wakeups: Wakeups,
}

impl<'a, T: LockTag> Release<'a, T> {
    #[inline]
    pub(crate) fn new(shared: &'a Shared<T>, member: &'a Member<T>) -> Self {
        Self { shared, member, slots: None, released: 0, wakeups: Wakeups::default() }
    }

    #[inline(always)]
    pub(crate) fn one(&mut self, held: &Held<T>) {
        if !self.try_fast_path(held) {
            self.unlatch();
            self.in_partition(&mut self.shared.table.latch(&held.key), held);
        }
    }

    /// Releases `held` if it is still on the fast path, and says whether it was.
    #[inline]
    pub(crate) fn try_fast_path(&mut self, held: &Held<T>) -> bool {
        if held.route != Route::Fast {
            return false;
        }
        let slots = self.slots.get_or_insert_with(|| self.member.slots.lock());
        let removed = slots.remove(held);
        self.released += usize::from(removed);
        removed
    }

    /// Releases locks that are all in one partition, under one hold of its latch.
    #[cfg(feature = "reference")]
    pub(crate) fn together(&mut self, locks: &[Held<T>]) {
        let Some(first) = locks.first() else { return };
        self.unlatch();
        let mut partition = self.shared.table.latch(&first.key);
        locks.iter().for_each(|held| self.in_partition(&mut partition, held));
    }

    #[inline(always)]
    fn in_partition(&mut self, partition: &mut Partition<T>, held: &Held<T>) {
        let mut releaser = self.shared.table.releaser(&self.member.locker, &mut self.wakeups);
        partition.release(&held.key, held.mode, &mut releaser);
        self.never_granted(held);
    }

    /// Undoes what a request does before it reaches the table.
    #[inline]
    pub(crate) fn never_granted(&mut self, held: &Held<T>) {
        if held.route == Route::Strong {
            self.shared.fast_path.reopen(&held.key);
        }
        self.released += 1;
    }

    /// Lets go of the fast path's latch.
    #[inline]
    pub(crate) fn unlatch(&mut self) {
        if let Some(slots) = &mut self.slots {
            slots.trim();
            self.slots = None;
        }
    }
}

impl<T: LockTag> Drop for Release<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.unlatch();
        self.member.standing.remove_locks(self.released);
        if self.shared.quota.is_some() {
            self.member.allowance.refund(self.released);
        }
    }
}

//! The holders and waiters of one tag, and the rules for granting it.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use crate::conflicts::{Conflicts, ModeNo, ModeSet};
use crate::ids::LockerId;
use crate::signal::{Signal, Wakeups};
use crate::{GroupId, HandleId, MODES_MAX};

#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub(crate) locker: LockerId,
    pub(crate) modes: ModeSet,
}

#[derive(Clone)]
pub(crate) struct Waiter {
    pub(crate) locker: LockerId,
    pub(crate) mode: ModeNo,
    pub(crate) since: Instant,
    pub(crate) signal: Arc<Signal>,
}

/// Whether a new request conflicts with a tag's holders and waiters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It conflicts with nobody.
    Free,
    /// It conflicts only with waiters whom it may pass.
    Overtakes,
    Blocked,
}

#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) holders: SmallVec<[Holder; 4]>,
    pub(crate) waiters: Vec<Waiter>,
}

impl Queue {
    pub(crate) fn check(&self, group: GroupId, mode: ModeNo, conflicts: &Conflicts) -> Verdict {
        if self.is_held_against(group, mode, conflicts) {
            return Verdict::Blocked;
        }
        let blocks =
            |waiter: &Waiter| waiter.locker.group != group && conflicts.of(mode).meets(waiter.mode);
        match self.waiters.iter().position(blocks) {
            None => Verdict::Free,
            Some(first) if self.place_for(group, conflicts) <= first => Verdict::Overtakes,
            Some(_) => Verdict::Blocked,
        }
    }

    /// Whether another group holds a mode that conflicts with `mode`.
    fn is_held_against(&self, group: GroupId, mode: ModeNo, conflicts: &Conflicts) -> bool {
        let blocks = |holder: &Holder| {
            holder.locker.group != group && conflicts.of(mode).meets(holder.modes)
        };
        self.holders.iter().any(blocks)
    }

    /// A request goes last, or just ahead of the first waiter whom its group blocks already:
    /// behind that one it could wait for itself.
    fn place_for(&self, group: GroupId, conflicts: &Conflicts) -> usize {
        let mut held = ModeSet::default();
        for holder in self.holders.iter().filter(|holder| holder.locker.group == group) {
            held |= holder.modes;
        }
        let is_blocked =
            |waiter: &Waiter| waiter.locker.group != group && conflicts.of(waiter.mode).meets(held);
        self.waiters.iter().position(is_blocked).unwrap_or(self.waiters.len())
    }

    pub(crate) fn enqueue(&mut self, waiter: Waiter, conflicts: &Conflicts) {
        debug_assert!(!waiter.signal.is_waiting(), "a handle waits for two locks");
        waiter.signal.set_waiting(true);
        self.waiters.insert(self.place_for(waiter.locker.group, conflicts), waiter);
    }

    /// Removes the handle's request, and says whether it was still waiting.
    pub(crate) fn dequeue(&mut self, handle: HandleId) -> bool {
        let place = self.waiters.iter().position(|waiter| waiter.locker.handle == handle);
        place.map(|place| self.waiters.remove(place).signal.set_waiting(false)).is_some()
    }

    pub(crate) fn grant(&mut self, locker: LockerId, mode: ModeNo, conflicts: &Conflicts) {
        debug_assert!(
            !self.is_held_against(locker.group, mode, conflicts),
            "two groups hold a tag in conflicting modes"
        );
        match self.holders.iter_mut().find(|holder| holder.locker == locker) {
            Some(holder) => holder.modes |= mode,
            None => self.holders.push(Holder { locker, modes: mode.into() }),
        }
    }

    pub(crate) fn revoke(&mut self, handle: HandleId, mode: ModeNo) {
        let place = self.holders.iter().position(|holder| holder.locker.handle == handle);
        let place = place.expect("a released lock has its holder in the table");
        let modes = &mut self.holders[place].modes;
        debug_assert!(modes.meets(mode), "{handle} released a mode that it does not hold");
        *modes = modes.without(mode);
        if modes.is_empty() {
            self.holders.swap_remove(place);
        }
    }

    /// Grants each waiter that conflicts with no holder and with no waiter ahead of it.
    pub(crate) fn advance(&mut self, conflicts: &Conflicts, wakeups: &mut Wakeups) {
        if self.waiters.is_empty() {
            return;
        }
        let mut ahead = ModesAhead::new();
        for holder in &self.holders {
            holder.modes.iter().for_each(|mode| ahead.add(holder.locker.group, mode));
        }
        let mut waiters = std::mem::take(&mut self.waiters);
        let is_free = |waiter: &mut Waiter| {
            let blocked = ahead.others_have(waiter.locker.group, conflicts.of(waiter.mode));
            ahead.add(waiter.locker.group, waiter.mode);
            !blocked
        };
        for waiter in waiters.extract_if(.., is_free) {
            self.grant(waiter.locker, waiter.mode, conflicts);
            waiter.signal.set_waiting(false);
            wakeups.push(waiter.signal);
        }
        self.waiters = waiters;
        debug_assert!(!self.holders.is_empty(), "a tag has waiters but no holder");
    }
}

/// Enough about a set of holders and waiters to tell in constant time whether any blocks a group.
struct ModesAhead {
    claimed: ModeSet,
    by_several_groups: ModeSet,
    /// For each claimed mode, one group that claims it.
    groups: [GroupId; MODES_MAX],
}

impl ModesAhead {
    fn new() -> Self {
        let none = ModeSet::default();
        Self { claimed: none, by_several_groups: none, groups: [GroupId(0); MODES_MAX] }
    }

    fn add(&mut self, group: GroupId, mode: ModeNo) {
        if self.claimed.meets(mode) && self.groups[mode.index()] != group {
            self.by_several_groups |= mode;
        }
        self.claimed |= mode;
        self.groups[mode.index()] = group;
    }

    fn others_have(&self, group: GroupId, modes: ModeSet) -> bool {
        self.by_several_groups.meets(modes)
            || (self.claimed & modes).iter().any(|mode| self.groups[mode.index()] != group)
    }
}

//! The holders and waiters of one tag, and the rules for granting it.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use crate::conflicts::{Conflicts, ModeNo, ModeSet};
use crate::ids::Party;
use crate::signal::{Signal, Wakeups};
use crate::{GroupId, HandleId, MODES_MAX};

#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub(crate) party: Party,
    pub(crate) modes: ModeSet,
}

#[derive(Clone)]
pub(crate) struct Waiter {
    pub(crate) party: Party,
    pub(crate) mode: ModeNo,
    pub(crate) since: Instant,
    pub(crate) signal: Arc<Signal>,
}

/// How a new request stands towards a tag's holders and waiters.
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
    pub(crate) fn judge(&self, group: GroupId, mode: ModeNo, conflicts: &Conflicts) -> Verdict {
        let blocks = |party: Party, modes| party.group != group && conflicts.of(mode).meets(modes);
        if self.holders.iter().any(|holder| blocks(holder.party, holder.modes)) {
            return Verdict::Blocked;
        }
        match self.waiters.iter().position(|waiter| blocks(waiter.party, waiter.mode.into())) {
            None => Verdict::Free,
            Some(first) if self.place_for(group, conflicts) <= first => Verdict::Overtakes,
            Some(_) => Verdict::Blocked,
        }
    }

    /// A request goes last, or just ahead of the first waiter whom its group blocks already:
    /// behind that one it could wait for itself.
    fn place_for(&self, group: GroupId, conflicts: &Conflicts) -> usize {
        let mut held = ModeSet::default();
        for holder in self.holders.iter().filter(|holder| holder.party.group == group) {
            held |= holder.modes;
        }
        let is_blocked =
            |waiter: &Waiter| waiter.party.group != group && conflicts.of(waiter.mode).meets(held);
        self.waiters.iter().position(is_blocked).unwrap_or(self.waiters.len())
    }

    pub(crate) fn enqueue(&mut self, waiter: Waiter, conflicts: &Conflicts) {
        waiter.signal.set_waiting(true);
        self.waiters.insert(self.place_for(waiter.party.group, conflicts), waiter);
    }

    /// Removes the handle's request, and says whether it was still waiting.
    pub(crate) fn dequeue(&mut self, handle: HandleId) -> bool {
        let place = self.waiters.iter().position(|waiter| waiter.party.handle == handle);
        place.map(|place| self.waiters.remove(place).signal.set_waiting(false)).is_some()
    }

    pub(crate) fn grant(&mut self, party: Party, mode: ModeNo) {
        match self.holders.iter_mut().find(|holder| holder.party == party) {
            Some(holder) => holder.modes |= mode,
            None => self.holders.push(Holder { party, modes: mode.into() }),
        }
    }

    pub(crate) fn revoke(&mut self, handle: HandleId, mode: ModeNo) {
        let place = self.holders.iter().position(|holder| holder.party.handle == handle);
        let place = place.expect("a released lock has its holder in the table");
        let modes = &mut self.holders[place].modes;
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
        let mut ahead = Claims::new();
        for holder in &self.holders {
            holder.modes.iter().for_each(|mode| ahead.add(holder.party.group, mode));
        }
        let mut waiters = std::mem::take(&mut self.waiters);
        let is_free = |waiter: &mut Waiter| {
            let blocked = ahead.others_have(waiter.party.group, conflicts.of(waiter.mode));
            ahead.add(waiter.party.group, waiter.mode);
            !blocked
        };
        for waiter in waiters.extract_if(.., is_free) {
            self.grant(waiter.party, waiter.mode);
            waiter.signal.set_waiting(false);
            wakeups.push(waiter.signal);
        }
        self.waiters = waiters;
    }
}

/// Enough about a set of holders and waiters to tell in constant time whether any blocks a group.
struct Claims {
    claimed: ModeSet,
    by_several_groups: ModeSet,
    /// For each claimed mode, one group that claims it.
    groups: [GroupId; MODES_MAX],
}

impl Claims {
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

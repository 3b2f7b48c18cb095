//! The rules for granting one tag to its holders and waiters.

use smallvec::SmallVec;

use super::holders::{Claim, Holders};
use super::listing::Listing;
use super::waiters::{Place, Waiter, Waiters};
use crate::GroupId;
use crate::conflicts::{Conflicts, ModeNo};
use crate::ids::LockerId;
use crate::signal::{Status, Wakeups};
use crate::stats::Count;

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
    pub(crate) holders: Holders,
    pub(crate) waiters: Waiters,
}

impl Queue {
    pub(crate) fn check(&self, group: GroupId, mode: ModeNo, conflicts: &Conflicts) -> Verdict {
        if self.holders.other_group(group, conflicts.of(mode)).is_some() {
            return Verdict::Blocked;
        }
        let Some((first, _)) = self.waiters.first_other(group, conflicts.of(mode)) else {
            return Verdict::Free;
        };
        match self.first_blocked_by(group, conflicts) {
            Some((place, _)) if place <= first => Verdict::Overtakes,
            _ => Verdict::Blocked,
        }
    }

    /// The first waiter that conflicts with a mode which `group` holds.
    fn first_blocked_by(&self, group: GroupId, conflicts: &Conflicts) -> Option<(Place, Claim)> {
        let blocked = self.holders.modes_of(group).iter().map(|held| conflicts.of(held));
        self.waiters.first_other(group, blocked.collect())
    }

    /// A request goes last, or just ahead of the first waiter whom its group blocks already:
    /// behind that one it could wait for itself.
    pub(crate) fn enqueue(&mut self, waiter: Waiter, conflicts: &Conflicts) {
        debug_assert!(!waiter.signal.is_waiting(), "a handle waits for two locks");
        waiter.signal.set_status(Status::Waiting);
        let next = self.first_blocked_by(waiter.claim.locker.group, conflicts);
        self.waiters.insert(waiter, next.map(|(_, claim)| claim.locker));
    }

    /// Removes the handle's request, and says whether it was still waiting.
    pub(crate) fn dequeue(&mut self, locker: LockerId) -> bool {
        self.waiters.remove(locker).map(|waiter| waiter.signal.set_status(Status::Idle)).is_some()
    }

    /// Removes the request of a deadlock's victim, and tells it so.
    pub(crate) fn refuse(&mut self, locker: LockerId, wakeups: &mut Wakeups) {
        let Waiter { signal, .. } = self.waiters.remove(locker).expect("a victim is waiting");
        signal.set_status(Status::Refused);
        wakeups.push(signal);
    }

    pub(super) fn grant(&mut self, claim: Claim, listing: Option<Listing>, conflicts: &Conflicts) {
        debug_assert!(
            self.holders.other_group(claim.locker.group, conflicts.of(claim.mode)).is_none(),
            "two groups hold a tag in conflicting modes"
        );
        self.holders.insert(claim, listing);
    }

    /// Grants each waiter that conflicts with no holder and with no waiter ahead of it.
    ///
    /// Conflicts are symmetric, so a grant neither frees nor blocks another waiter, and each mode
    /// can be served by itself.
    #[inline]
    pub(super) fn advance(&mut self, conflicts: &Conflicts, wakeups: &mut Wakeups, steps: &Count) {
        for mode in self.waiters.modes().iter() {
            steps.add(self.serve(mode, conflicts, wakeups));
        }
        debug_assert!(self.waiters.is_empty() || !self.holders.is_empty(), "waiters but no holder");
    }

    /// Grants the free waiters for one mode, and returns how many waiters it looked at.
    fn serve(&mut self, mode: ModeNo, conflicts: &Conflicts, wakeups: &mut Wakeups) -> u64 {
        let mut steps = 0;
        let blocker = loop {
            let first = self.waiters.in_mode(mode, Place::FRONT..Place::BACK).next();
            let Some((place, claim)) = first else { return steps };
            steps += 1;
            match self.blocker(place, claim, conflicts) {
                Some(blocker) => break blocker,
                None => self.hand_over(claim, conflicts, wakeups),
            }
        };
        // Whoever blocks the first waiter blocks all behind it, but for those of its own group.
        let exempt = self.waiters.of_group(blocker).filter(|(_, claim)| claim.mode == mode);
        for (place, claim) in exempt.collect::<SmallVec<[_; 4]>>() {
            steps += 1;
            if self.blocker(place, claim, conflicts).is_none() {
                self.hand_over(claim, conflicts, wakeups);
            }
        }
        steps
    }

    /// A group that keeps the waiter at `place` from its lock.
    fn blocker(&self, place: Place, claim: Claim, conflicts: &Conflicts) -> Option<GroupId> {
        let (group, modes) = (claim.locker.group, conflicts.of(claim.mode));
        self.holders.other_group(group, modes).or_else(|| {
            let ahead = self.waiters.in_modes(modes, Place::FRONT..place);
            ahead.map(|(_, other)| other.locker.group).find(|&other| other != group)
        })
    }

    fn hand_over(&mut self, claim: Claim, conflicts: &Conflicts, wakeups: &mut Wakeups) {
        let waiter = self.waiters.remove(claim.locker).expect("a free waiter is in the queue");
        self.grant(claim, Some(waiter.listing), conflicts);
        waiter.signal.set_status(Status::Idle);
        wakeups.push(waiter.signal);
    }
}

//! Whether a group is on a cycle, at the cost of the smaller side of the waits-for graph.
//!
//! A cycle shows both among those whom the group waits for and among those who wait for it, so
//! either search settles the matter. They take turns, with a budget that grows. A newcomer to a
//! long queue or chain has a long way ahead and nobody behind; a chain's head has the opposite.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};

use smallvec::SmallVec;

use super::groups::Groups;
use super::latched::LatchedQueues;
use crate::conflicts::{Conflicts, ModeNo};
use crate::stats::Count;
use crate::table::{Claim, Place, Queue};
use crate::{GroupId, LockTag};

/// Enough for a short queue whose holders are running.
const FIRST_BUDGET: u64 = 6;

pub(super) fn is_on_cycle<T: LockTag>(
    start: GroupId,
    groups: &Groups<T>,
    latched: &mut LatchedQueues<'_, T>,
    conflicts: &Conflicts,
    steps: &Count,
) -> bool {
    let (mut budget, mut spent) = (FIRST_BUDGET, 0);
    loop {
        for direction in [Direction::ToBlockers, Direction::ToWaiters] {
            let mut probe = Probe::new(start, budget, conflicts);
            let result = probe.run(direction, groups, latched);
            spent += budget - probe.budget;
            if result != Err(Stop::OutOfBudget) {
                steps.add(spent);
                return result == Err(Stop::Cycle);
            }
        }
        budget *= 4;
    }
}

#[derive(Clone, Copy)]
enum Direction {
    ToBlockers,
    ToWaiters,
}

#[derive(PartialEq, Eq)]
enum Stop {
    Cycle,
    OutOfBudget,
}

/// Tells latched queues apart, since they cannot move.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueAddress(usize);

struct Probe<'a> {
    start: GroupId,
    budget: u64,
    conflicts: &'a Conflicts,
    /// Only groups that wait: no cycle passes through another.
    seen: BTreeSet<GroupId>,
    unexplored: SmallVec<[GroupId; 8]>,
    /// How far each queue was searched on behalf of each mode. Claims to one mode conflict with the
    /// same others, so this keeps a long queue from costing the square of its length.
    searched: BTreeMap<(QueueAddress, ModeNo), Place>,
}

impl<'a> Probe<'a> {
    fn new(start: GroupId, budget: u64, conflicts: &'a Conflicts) -> Self {
        let (seen, searched) = (BTreeSet::new(), BTreeMap::new());
        Self { start, budget, conflicts, seen, unexplored: SmallVec::new(), searched }
    }

    fn run<T: LockTag>(
        &mut self,
        direction: Direction,
        groups: &Groups<T>,
        latched: &mut LatchedQueues<'_, T>,
    ) -> Result<(), Stop> {
        self.unexplored.push(self.start);
        while let Some(group) = self.unexplored.pop() {
            for (locker, key) in groups.waits(group) {
                self.spend()?;
                let Some(queue) = latched.find(key) else { continue };
                let Some((mode, place)) = queue.waiters.find(locker) else { continue };
                match direction {
                    Direction::ToBlockers => self.ahead(group, queue, mode, place, groups)?,
                    Direction::ToWaiters => self.behind(group, queue, mode, place, groups)?,
                }
            }
            let Direction::ToWaiters = direction else { continue };
            for (key, listing) in groups.listed(group) {
                self.spend()?;
                let Some(queue) = listing.is_live().then(|| latched.find(key)).flatten() else {
                    continue;
                };
                for mode in queue.holders.modes_of(group).iter() {
                    self.behind(group, queue, mode, Place::FRONT, groups)?;
                }
            }
        }
        Ok(())
    }

    /// Visits those who block the request of `group` for `mode` at `place`.
    fn ahead<T: LockTag>(
        &mut self,
        group: GroupId,
        queue: &Queue,
        mode: ModeNo,
        place: Place,
        groups: &Groups<T>,
    ) -> Result<(), Stop> {
        let modes = self.conflicts.of(mode);
        let searched = self.mark(group, queue, mode, place, Place::max);
        if searched.is_none() {
            queue.holders.in_modes(modes).try_for_each(|other| self.visit(group, other, groups))?;
        }
        let mut waiters = queue.waiters.in_modes(modes, searched.unwrap_or(Place::FRONT)..place);
        waiters.try_for_each(|(_, other)| self.visit(group, other, groups))
    }

    /// Visits the waiters from `place` on whom the claim of `group` to `mode` blocks.
    fn behind<T: LockTag>(
        &mut self,
        group: GroupId,
        queue: &Queue,
        mode: ModeNo,
        place: Place,
        groups: &Groups<T>,
    ) -> Result<(), Stop> {
        let end = self.mark(group, queue, mode, place, Place::min).unwrap_or(Place::BACK);
        let mut waiters = queue.waiters.in_modes(self.conflicts.of(mode), place..end);
        waiters.try_for_each(|(_, other)| self.visit(group, other, groups))
    }

    /// Moves the mark of `mode` in `queue` to the `further` of it and `place`. Returns the old one.
    fn mark(
        &mut self,
        group: GroupId,
        queue: &Queue,
        mode: ModeNo,
        place: Place,
        further: fn(Place, Place) -> Place,
    ) -> Option<Place> {
        // A search skips its own group, and the way back to the start must still be found.
        if group == self.start {
            return None;
        }
        match self.searched.entry((QueueAddress(std::ptr::from_ref(queue).addr()), mode)) {
            Entry::Occupied(mut mark) => Some(mark.insert(further(*mark.get(), place))),
            Entry::Vacant(mark) => {
                mark.insert(place);
                None
            }
        }
    }

    fn visit<T: LockTag>(
        &mut self,
        from: GroupId,
        other: Claim,
        groups: &Groups<T>,
    ) -> Result<(), Stop> {
        self.spend()?;
        let group = other.locker.group;
        if group == from {
            return Ok(());
        }
        if group == self.start {
            return Err(Stop::Cycle);
        }
        if groups.waits(group).next().is_some() && self.seen.insert(group) {
            self.unexplored.push(group);
        }
        Ok(())
    }

    fn spend(&mut self) -> Result<(), Stop> {
        self.budget = self.budget.checked_sub(1).ok_or(Stop::OutOfBudget)?;
        Ok(())
    }
}

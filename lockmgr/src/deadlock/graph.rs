//! The waits-for graph of a set of queues, and the new order that breaks its soft cycles.
//!
//! A waiter has a *hard* edge to each group that holds a conflicting mode, and a *soft* edge to
//! each that waits for one further ahead. Edges are derived from the queues, never stored.
//!
//! Only a cycle of hard edges is a deadlock. Without one, the groups have an order in which every
//! hard edge points forward, and queues sorted by that order have no soft edge that points back.

use std::collections::VecDeque;

use ahash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::conflicts::{Conflicts, ModeNo};
use crate::ids::LockerId;
use crate::table::Claim;
use crate::{GroupId, MODES_MAX};

/// A latched queue as plain lists.
pub(super) struct QueueCopy {
    pub(super) holders: Vec<Claim>,
    pub(super) waiters: Vec<Claim>,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) waiter: LockerId,
    pub(super) mode: ModeNo,
    /// The queue's place among those of the graph.
    pub(super) queue: usize,
    pub(super) blocker: LockerId,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Hard,
    Soft,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Follow {
    HardEdges,
    AllEdges,
}

/// Breaks every cycle by reordering `queues`, and says whether there was one.
///
/// Every cycle must pass through `requester` and have a soft edge, and `queues` must have every
/// wait of every group that appears in them.
pub(super) fn reorder(queues: &mut [QueueCopy], conflicts: &Conflicts, requester: GroupId) -> bool {
    let mut reordered = false;
    // Each round leaves fewer groups that wait for the requester, so the loop ends.
    let mut waiting_before = usize::MAX;
    loop {
        let graph = Graph::new(queues, conflicts);
        let Some(cycle) = graph.cycle(requester, Follow::AllEdges) else { return reordered };
        let promoted = graph.choose_promoted(&cycle, requester);
        let waiting = graph.waiting_for(requester);
        debug_assert!(waiting.len() < waiting_before, "a reordering made no progress");
        waiting_before = waiting.len();
        promote(queues, &promoted, &waiting, requester);
        reordered = true;
    }
}

/// Moves the `promoted` groups ahead of the others in `waiting`, which wait for the requester,
/// and past nobody else.
///
/// Afterwards they wait only for each other and for groups that do not wait for the requester.
/// If the requester is among them, it depends on all the others, and so comes after them.
fn promote(
    queues: &mut [QueueCopy],
    promoted: &HashSet<GroupId>,
    waiting: &HashSet<GroupId>,
    requester: GroupId,
) {
    let rank = |group| match (promoted.contains(&group), waiting.contains(&group)) {
        (true, _) if group == requester => 1,
        (true, _) | (false, false) => 0,
        (false, true) => 2,
    };
    for QueueCopy { waiters, .. } in queues {
        if waiters.iter().any(|waiter| promoted.contains(&waiter.locker.group)) {
            waiters.sort_by_key(|waiter| rank(waiter.locker.group));
        }
    }
}

/// A queue's number, and a position among its waiters.
type Spot = (usize, usize);

pub(super) struct Graph<'a> {
    pub(super) queues: &'a [QueueCopy],
    pub(super) conflicts: &'a Conflicts,
    waits: HashMap<GroupId, SmallVec<[Spot; 1]>>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(queues: &'a [QueueCopy], conflicts: &'a Conflicts) -> Self {
        Self::among(queues, conflicts, |_| true)
    }

    /// The graph in which only the `included` groups wait.
    pub(super) fn among(
        queues: &'a [QueueCopy],
        conflicts: &'a Conflicts,
        included: impl Fn(GroupId) -> bool,
    ) -> Self {
        let mut waits = HashMap::<_, SmallVec<_>>::default();
        for (number, queue) in queues.iter().enumerate() {
            for (position, waiter) in queue.waiters.iter().enumerate() {
                if included(waiter.locker.group) {
                    waits.entry(waiter.locker.group).or_default().push((number, position));
                }
            }
        }
        Self { queues, conflicts, waits }
    }

    pub(super) fn waits_of(&self, group: GroupId) -> &[Spot] {
        self.waits.get(&group).map_or(&[], |waits| waits)
    }

    /// A shortest cycle through `group`, beginning there.
    pub(super) fn cycle(&self, group: GroupId, follow: Follow) -> Option<Vec<Edge>> {
        let reached = self.reach(group, follow);
        let previous =
            |edge: &Edge| (edge.waiter.group != group).then(|| reached[&edge.waiter.group]);
        let mut cycle: Vec<_> =
            std::iter::successors(Some(*reached.get(&group)?), previous).collect();
        cycle.reverse();
        Some(cycle)
    }

    /// The groups that `start` waits for, however indirectly, each with the edge that reached it.
    fn reach(&self, start: GroupId, follow: Follow) -> HashMap<GroupId, Edge> {
        let mut reached = HashMap::default();
        let mut unexplored = VecDeque::from([start]);
        // How much of each queue was searched on behalf of each mode. Waiters for one mode have the
        // same blockers, so this keeps a long queue from costing the square of its length.
        let mut searched = vec![[None; MODES_MAX]; self.queues.len()];
        while let Some(group) = unexplored.pop_front() {
            for &(queue, position) in self.waits_of(group) {
                let mode = self.queues[queue].waiters[position].mode;
                let searched = &mut searched[queue][mode.index()];
                for edge in self.edges((queue, position), *searched, follow) {
                    reached.entry(edge.blocker.group).or_insert_with(|| {
                        unexplored
                            .extend((edge.blocker.group != start).then_some(edge.blocker.group));
                        edge
                    });
                }
                // A search skips its own group, and the way back to `start` must still be found.
                if group != start {
                    *searched = Some(position).max(*searched);
                }
            }
        }
        reached
    }

    /// A waiter's edges, less those to the holders and to the first `searched` waiters, if given.
    fn edges(
        &self,
        (queue, position): Spot,
        searched: Option<usize>,
        follow: Follow,
    ) -> impl Iterator<Item = Edge> {
        let QueueCopy { holders, waiters } = &self.queues[queue];
        let (waiter, mode) = (waiters[position].locker, waiters[position].mode);
        let holders = if searched.is_none() { &holders[..] } else { &[] };
        let end = if follow == Follow::AllEdges { position } else { 0 };
        let ahead = waiters.get(searched.unwrap_or(0)..end).unwrap_or_default();
        let hard = holders.iter().map(|holder| (holder.locker, holder.mode, Kind::Hard));
        let soft = ahead.iter().map(|other| (other.locker, other.mode, Kind::Soft));
        let conflicting = self.conflicts.of(mode);
        hard.chain(soft)
            .filter(move |(other, mode, _)| other.group != waiter.group && conflicting.meets(*mode))
            .map(move |(blocker, _, kind)| Edge { waiter, mode, queue, blocker, kind })
    }

    /// `target` and the groups that wait for it, however indirectly.
    fn waiting_for(&self, target: GroupId) -> HashSet<GroupId> {
        // A claim blocks the conflicting waiters from a position on: a holder's blocks them all.
        let mut claims = HashMap::<GroupId, Vec<(Spot, ModeNo)>>::default();
        for (number, queue) in self.queues.iter().enumerate() {
            for holder in &queue.holders {
                claims.entry(holder.locker.group).or_default().push(((number, 0), holder.mode));
            }
            for (position, waiter) in queue.waiters.iter().enumerate() {
                let awaited = ((number, position), waiter.mode);
                claims.entry(waiter.locker.group).or_default().push(awaited);
            }
        }
        let mut found = HashSet::from_iter([target]);
        let mut unexplored = vec![target];
        let mut searched_from: Vec<_> =
            self.queues.iter().map(|queue| [queue.waiters.len(); MODES_MAX]).collect();
        while let Some(group) = unexplored.pop() {
            for ((queue, position), mode) in claims.remove(&group).unwrap_or_default() {
                let end = &mut searched_from[queue][mode.index()];
                for waiter in self.queues[queue].waiters.get(position..*end).unwrap_or_default() {
                    if self.conflicts.of(mode).meets(waiter.mode)
                        && found.insert(waiter.locker.group)
                    {
                        unexplored.push(waiter.locker.group);
                    }
                }
                *end = position.min(*end);
            }
        }
        found
    }

    /// Chooses who moves up to break `cycle`: the waiter of its last soft edge that does not depend
    /// on the requester, or else the requester. With it go all those on whom it depends.
    fn choose_promoted(&self, cycle: &[Edge], requester: GroupId) -> HashSet<GroupId> {
        let with_dependencies = |group| -> HashSet<GroupId> {
            self.reach(group, Follow::HardEdges).into_keys().chain([group]).collect()
        };
        let soft_edges = cycle.iter().rev().filter(|edge| edge.kind == Kind::Soft);
        soft_edges
            .map(|edge| with_dependencies(edge.waiter.group))
            .find(|groups| !groups.contains(&requester))
            .unwrap_or_else(|| with_dependencies(requester))
    }
}

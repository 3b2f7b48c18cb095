//! The waits-for graph of a set of queues, and what to do about its cycles.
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
use crate::table::Queue;
use crate::{GroupId, MODES_MAX};

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) waiter: LockerId,
    pub(super) mode: ModeNo,
    /// The queue's place among those of the graph.
    pub(super) queue: usize,
    pub(super) blocker: LockerId,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Hard,
    Soft,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Follow {
    HardEdges,
    AllEdges,
}

pub(super) enum SearchResult {
    NoCycle,
    Reordered,
    /// A cycle of hard edges, beginning at the requester's group.
    Deadlock(Vec<Edge>),
}

/// Breaks every cycle by reordering `queues`, or else changes nothing and reports a deadlock.
///
/// Every cycle must pass through `requester`, and `queues` must have every wait of every group
/// that appears in them.
pub(super) fn resolve_cycles(
    queues: &mut [Queue],
    conflicts: &Conflicts,
    requester: GroupId,
) -> SearchResult {
    let mut result = SearchResult::NoCycle;
    // Each round leaves fewer groups that wait for the requester, so the loop ends.
    let mut waiting_before = usize::MAX;
    loop {
        let graph = Graph::new(queues, conflicts);
        let Some(cycle) = graph.cycle(requester, Follow::AllEdges) else { return result };
        if let Some(cycle) = graph.cycle(requester, Follow::HardEdges) {
            return SearchResult::Deadlock(cycle);
        }
        let promoted = graph.choose_promoted(&cycle, requester);
        let waiting = graph.waiting_for(requester);
        debug_assert!(waiting.len() < waiting_before, "a reordering made no progress");
        waiting_before = waiting.len();
        promote(queues, &promoted, &waiting, requester);
        result = SearchResult::Reordered;
    }
}

/// Moves the `promoted` groups ahead of the others in `waiting`, which wait for the requester,
/// and past nobody else.
///
/// Afterwards they wait only for each other and for groups that do not wait for the requester.
/// If the requester is among them, it depends on all the others, and so comes after them.
fn promote(
    queues: &mut [Queue],
    promoted: &HashSet<GroupId>,
    waiting: &HashSet<GroupId>,
    requester: GroupId,
) {
    let rank = |group| match (promoted.contains(&group), waiting.contains(&group)) {
        (true, _) if group == requester => 1,
        (true, _) | (false, false) => 0,
        (false, true) => 2,
    };
    for Queue { waiters, .. } in queues {
        if waiters.iter().any(|waiter| promoted.contains(&waiter.locker.group)) {
            waiters.sort_by_key(|waiter| rank(waiter.locker.group));
        }
    }
}

/// A place in a queue: the queue's number, and a position among its waiters.
type Place = (usize, usize);

struct Graph<'a> {
    queues: &'a [Queue],
    conflicts: &'a Conflicts,
    waits: HashMap<GroupId, SmallVec<[Place; 1]>>,
}

impl<'a> Graph<'a> {
    fn new(queues: &'a [Queue], conflicts: &'a Conflicts) -> Self {
        let mut waits = HashMap::<_, SmallVec<_>>::default();
        for (number, queue) in queues.iter().enumerate() {
            for (position, waiter) in queue.waiters.iter().enumerate() {
                waits.entry(waiter.locker.group).or_default().push((number, position));
            }
        }
        Self { queues, conflicts, waits }
    }

    fn waits_of(&self, group: GroupId) -> impl Iterator<Item = Place> {
        self.waits.get(&group).into_iter().flatten().copied()
    }

    /// A shortest cycle through `group`, beginning there.
    fn cycle(&self, group: GroupId, follow: Follow) -> Option<Vec<Edge>> {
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
            for (queue, position) in self.waits_of(group) {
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
        (queue, position): Place,
        searched: Option<usize>,
        follow: Follow,
    ) -> impl Iterator<Item = Edge> {
        let Queue { holders, waiters } = &self.queues[queue];
        let (waiter, mode) = (waiters[position].locker, waiters[position].mode);
        let holders = if searched.is_none() { &holders[..] } else { &[] };
        let end = if follow == Follow::AllEdges { position } else { 0 };
        let ahead = waiters.get(searched.unwrap_or(0)..end).unwrap_or_default();
        let hard = holders.iter().map(|holder| (holder.locker, holder.modes, Kind::Hard));
        let soft = ahead.iter().map(|other| (other.locker, other.mode.into(), Kind::Soft));
        let conflicting = self.conflicts.of(mode);
        hard.chain(soft)
            .filter(move |(other, modes, _)| {
                other.group != waiter.group && conflicting.meets(*modes)
            })
            .map(move |(blocker, _, kind)| Edge { waiter, mode, queue, blocker, kind })
    }

    /// `target` and the groups that wait for it, however indirectly.
    fn waiting_for(&self, target: GroupId) -> HashSet<GroupId> {
        // A claim blocks the conflicting waiters from a position on: a holder's blocks them all.
        let mut claims = HashMap::<GroupId, Vec<(Place, ModeNo)>>::default();
        for (number, queue) in self.queues.iter().enumerate() {
            for holder in &queue.holders {
                let held = holder.modes.iter().map(|mode| ((number, 0), mode));
                claims.entry(holder.locker.group).or_default().extend(held);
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

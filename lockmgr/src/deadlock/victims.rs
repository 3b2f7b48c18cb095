//! Whose requests are refused to break the cycles of hard edges.
//!
//! A victim has the lowest rank on a cycle, and the requester loses a tie. Every cycle passes
//! through the requester, so if it is the lowest on one, it is the only victim.

use ahash::{HashMap, HashSet};

use super::graph::{Edge, Follow, Graph, Kind, QueueCopy};
use crate::conflicts::Conflicts;
use crate::ids::LockerId;
use crate::standing::Rank;
use crate::{GroupId, MODES_MAX};

/// Each victim comes as its cycle, beginning with the wait to refuse.
pub(super) enum Victims {
    Requester(Vec<Edge>),
    /// Empty if there is no deadlock.
    Others(Vec<Vec<Edge>>),
}

/// Every cycle must pass through `requester`, and `queues` must have every wait of every group
/// that appears in them.
pub(super) fn choose(
    queues: &[QueueCopy],
    conflicts: &Conflicts,
    requester: GroupId,
    rank: impl Fn(GroupId) -> Rank,
) -> Victims {
    // Read once: a group's running handles can change its rank at any time.
    let mut ranks = HashMap::default();
    for waiter in queues.iter().flat_map(|queue| &queue.waiters) {
        ranks.entry(waiter.locker.group).or_insert_with(|| rank(waiter.locker.group));
    }
    let no_lower = Graph::among(queues, conflicts, |group| ranks[&group] >= ranks[&requester]);
    if let Some(cycle) = no_lower.cycle(requester, Follow::HardEdges) {
        return Victims::Requester(cycle);
    }
    let search = Search {
        graph: Graph::new(queues, conflicts),
        refused: HashSet::default(),
        cleared: HashSet::default(),
        holders_cleared: vec![[0; MODES_MAX]; queues.len()],
    };
    Victims::Others(search.break_cycles(requester, &ranks))
}

/// A group on the path from the requester, and how far its edges were followed.
struct Cursor {
    group: GroupId,
    wait: usize,
    holder: usize,
}

/// One depth-first pass finds all the victims, so that many of them cost no more than their cycles.
struct Search<'a> {
    graph: Graph<'a>,
    refused: HashSet<LockerId>,
    /// The groups that do not wait for the requester, or no longer do.
    cleared: HashSet<GroupId>,
    /// For each queue and mode, how many of the first holders need no second look.
    holders_cleared: Vec<[usize; MODES_MAX]>,
}

impl Search<'_> {
    fn break_cycles(
        mut self,
        requester: GroupId,
        ranks: &HashMap<GroupId, Rank>,
    ) -> Vec<Vec<Edge>> {
        let cursor_at = |group| Cursor { group, wait: 0, holder: 0 };
        let (mut cursors, mut path) = (vec![cursor_at(requester)], Vec::new());
        let mut cycles = Vec::new();
        while let Some(cursor) = cursors.last_mut() {
            let Some(edge) = self.next_edge(cursor) else {
                self.cleared.insert(cursor.group);
                cursors.pop();
                path.pop();
                continue;
            };
            path.push(edge);
            assert!(path.len() <= ranks.len(), "a cycle does not pass through the requester");
            if edge.blocker.group != requester {
                cursors.push(cursor_at(edge.blocker.group));
                continue;
            }
            let victim = (1..path.len()).min_by_key(|&step| ranks[&path[step].waiter.group]);
            let victim = victim.expect("a group does not wait for itself");
            self.refused.insert(path[victim].waiter);
            cycles.push([&path[victim..], &path[..victim]].concat());
            cursors.truncate(victim + 1);
            path.truncate(victim);
        }
        cycles
    }

    /// The group's first hard edge that may still lead to the requester. The cursor stays on it.
    fn next_edge(&mut self, cursor: &mut Cursor) -> Option<Edge> {
        loop {
            let &(queue, position) = self.graph.waits_of(cursor.group).get(cursor.wait)?;
            let QueueCopy { holders, waiters } = &self.graph.queues[queue];
            let (waiter, mode) = (waiters[position].locker, waiters[position].mode);
            let holders = if self.refused.contains(&waiter) { &[] } else { &holders[..] };
            let cleared = &mut self.holders_cleared[queue][mode.index()];
            cursor.holder = cursor.holder.max(*cleared);
            while let Some(holder) = holders.get(cursor.holder) {
                let blocker = holder.locker;
                if !self.graph.conflicts.of(mode).meets(holder.mode)
                    || self.cleared.contains(&blocker.group)
                {
                    *cleared += usize::from(*cleared == cursor.holder);
                } else if blocker.group != cursor.group {
                    return Some(Edge { waiter, mode, queue, blocker, kind: Kind::Hard });
                }
                cursor.holder += 1;
            }
            (cursor.wait, cursor.holder) = (cursor.wait + 1, 0);
        }
    }
}

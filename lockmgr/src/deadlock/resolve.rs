//! Breaking the cycles that a request has closed: by victims where it must, else by a new order.

use super::graph::{self, Edge};
use super::groups::{Cycle, Groups};
use super::latched::LatchedQueues;
use super::victims::{self, Victims};
use crate::held::Key;
use crate::ids::LockerId;
use crate::signal::Wakeups;
use crate::stats::Counters;
use crate::table::Table;
use crate::{Age, LockTag, Wait};

/// Fails if the requester is the victim, and then takes it out of the queue of `key`.
pub(super) fn break_cycles<T: LockTag>(
    requester: LockerId,
    key: &Key<T>,
    table: &Table<T>,
    counters: &Counters,
    groups: &mut Groups<T>,
    latched: &mut LatchedQueues<'_, T>,
    wakeups: &mut Wakeups,
) -> Result<(), Cycle<T>> {
    let (keys, mut queues) = latched.copy_reachable(key, groups);
    let claims = queues.iter().map(|queue| queue.holders.len() + queue.waiters.len());
    table.steps.add(claims.sum::<usize>() as u64);
    let now = Age::now();
    let mut losers = std::collections::HashSet::new();
    let mut note_victim = |cycle: &[Edge]| {
        counters.deadlocks.add(1);
        // A group loses once, however many of its requests are refused.
        if losers.insert(cycle[0].waiter.group) {
            groups.note_loss(cycle[0].waiter.group, now);
        }
        describe(cycle, &keys)
    };

    let rank = |group| groups.rank(group);
    let cycles = match victims::choose(&queues, &table.conflicts, requester.group, rank) {
        Victims::Requester(cycle) => {
            latched.queue(key).dequeue(requester);
            return Err(note_victim(&cycle));
        }
        Victims::Others(cycles) => cycles,
    };
    let mut refusals = Vec::new();
    for cycle in &cycles {
        let Edge { waiter, queue, .. } = cycle[0];
        // The loss is noted first: the victim may end its transaction as soon as it is refused.
        refusals.push((waiter, note_victim(cycle)));
        latched.queue(keys[queue]).refuse(waiter, wakeups);
    }

    for (key, copy) in keys.iter().zip(&mut queues) {
        let waiters = &latched.queue(key).waiters;
        copy.waiters.retain(|waiter| waiters.find(waiter.locker).is_some());
    }
    let reordered = graph::reorder(&mut queues, &table.conflicts, requester.group);
    counters.reorderings.add(reordered.into());
    for (key, copy) in keys.iter().zip(&queues) {
        let queue = latched.queue(key);
        if reordered {
            queue.waiters.reorder(&copy.waiters);
        }
        table.advance(queue, wakeups);
    }
    for (victim, cycle) in refusals {
        *groups.cycle_of(victim) = Some(cycle);
    }
    Ok(())
}

fn describe<T: Clone>(cycle: &[Edge], keys: &[&Key<T>]) -> Cycle<T> {
    let describe_edge = |edge: &Edge| Wait {
        waiter: edge.waiter.handle,
        tag: keys[edge.queue].tag.clone(),
        mode: edge.mode,
        holder: edge.blocker.handle,
    };
    cycle.iter().map(describe_edge).collect()
}

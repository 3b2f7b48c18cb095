//! The one way into a queue, which lets no request close a cycle.
//!
//! Only a request that enters a queue adds edges to the waits-for graph, and requests enter one at
//! a time. So every cycle is found as it forms, and passes through the requester, whose refusal
//! breaks them all. Grants, releases and withdrawals never come here.

mod frozen;
mod graph;
mod waits;

use crossbeam::utils::CachePadded;

use self::frozen::Frozen;
use self::graph::{Edge, Finding};
use self::waits::Waits;
use crate::held::Key;
use crate::ids::Party;
use crate::signal::Wakeups;
use crate::stats::Counters;
use crate::sync::{Mutex, MutexGuard};
use crate::table::{Queue, Table, Verdict, Waiter};
use crate::{HandleId, LockMode, LockTag, Wait};

/// Whether a request that is not granted at once stays in the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Waits,
    GivesUp,
}

pub(crate) enum Admission<T, M> {
    Granted,
    Queued,
    GaveUp,
    Deadlock(Vec<Wait<T, M>>),
}

pub(crate) struct Detector<T>(CachePadded<Mutex<Waits<T>>>);

impl<T: LockTag> Detector<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Waits::new()).into())
    }

    /// Keeps requests from entering queues, and entitles the caller to latch several partitions.
    pub(crate) fn latch(&self) -> MutexGuard<'_, Waits<T>> {
        self.0.lock()
    }

    pub(crate) fn forget(&self, party: Party) {
        self.latch().forget(party);
    }

    /// Handles a request that met a conflict.
    ///
    /// Even one that may overtake is queued first, and granted only after the search: the waiters
    /// whom it passes come to wait for its group, in which another handle may be waiting.
    pub(crate) fn admit<M: LockMode>(
        &self,
        (table, counters): (&Table<T>, &Counters),
        key: &Key<T>,
        waiter: Waiter,
        patience: Patience,
    ) -> Admission<T, M> {
        let Waiter { party, mode, .. } = waiter;
        let mut wakeups = Wakeups::default();
        let mut waits = self.latch();
        waits.record(&waiter, key.clone());
        let mut partition = table.latch(key);
        match partition.try_grant(key, party, mode, &table.conflicts) {
            Verdict::Free => return Admission::Granted,
            Verdict::Blocked if patience == Patience::GivesUp => return Admission::GaveUp,
            Verdict::Blocked | Verdict::Overtakes => {}
        }
        let queue = partition.find(key).expect("a contended lock is in the table").queue();
        queue.enqueue(waiter, &table.conflicts);
        if !waits.may_entangle(queue) {
            return settle(queue, party.handle, patience, table, &mut wakeups);
        }

        let mut frozen = Frozen::reachable_from(key, partition, table, &waits);
        let finding = frozen.untangle(party.group, &mut wakeups);
        let queue = frozen.queue(key).expect("a frozen lock stays in the table");
        match finding {
            Finding::Deadlock(cycle) => {
                queue.dequeue(party.handle);
                return Admission::Deadlock(describe(&cycle, &frozen.keys));
            }
            Finding::Reordered => counters.reorderings.add(1),
            Finding::NoCycle => {}
        }
        settle(queue, party.handle, patience, table, &mut wakeups)
    }
}

/// Decides on a request that is in its final place in `queue`.
fn settle<T: LockTag, M>(
    queue: &mut Queue,
    handle: HandleId,
    patience: Patience,
    table: &Table<T>,
    wakeups: &mut Wakeups,
) -> Admission<T, M> {
    queue.advance(&table.conflicts, wakeups);
    if !queue.waiters.iter().any(|waiter| waiter.party.handle == handle) {
        return Admission::Granted;
    }
    if patience == Patience::Waits {
        return Admission::Queued;
    }
    queue.dequeue(handle);
    queue.advance(&table.conflicts, wakeups);
    Admission::GaveUp
}

fn describe<T: Clone, M: LockMode>(cycle: &[Edge], keys: &[&Key<T>]) -> Vec<Wait<T, M>> {
    let describe_edge = |edge: &Edge| Wait {
        waiter: edge.waiter.handle,
        tag: keys[edge.queue].tag.clone(),
        mode: edge.mode.mode(),
        holder: edge.blocker.handle,
    };
    cycle.iter().map(describe_edge).collect()
}

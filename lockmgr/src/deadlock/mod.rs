//! The one way into a queue, which lets no request close a cycle.
//!
//! Only a request that enters a queue adds edges to the waits-for graph, and requests enter one at
//! a time. So every cycle is found as it forms, and passes through the requester, whose refusal
//! breaks them all. Grants, releases and withdrawals never come here.

mod graph;
mod latched;
mod waits;

use crossbeam::utils::CachePadded;

use self::graph::{Edge, SearchResult};
use self::latched::LatchedQueues;
use self::waits::Waits;
use crate::held::Key;
use crate::ids::LockerId;
use crate::signal::Wakeups;
use crate::stats::Counters;
use crate::sync::{Mutex, MutexGuard};
use crate::table::{Queue, Table, Verdict, Waiter};
use crate::{HandleId, LockMode, LockTag, Wait};

/// Whether a request that is not granted at once stays in the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfBlocked {
    Wait,
    GiveUp,
}

pub(crate) enum Outcome<T, M> {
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

    pub(crate) fn forget(&self, locker: LockerId) {
        self.latch().forget(locker);
    }

    /// Handles a request that met a conflict.
    ///
    /// Even one that may overtake is queued first, and granted only after the search: the waiters
    /// whom it passes come to wait for its group, in which another handle may be waiting.
    pub(crate) fn enqueue<M: LockMode>(
        &self,
        table: &Table<T>,
        counters: &Counters,
        key: &Key<T>,
        waiter: Waiter,
        if_blocked: IfBlocked,
    ) -> Outcome<T, M> {
        let Waiter { locker, mode, .. } = waiter;
        let mut wakeups = Wakeups::default();
        let mut waits = self.latch();
        waits.record(&waiter, key.clone());
        let mut partition = table.latch(key);
        match partition.try_grant(key, locker, mode, &table.conflicts) {
            Verdict::Free => return Outcome::Granted,
            Verdict::Blocked if if_blocked == IfBlocked::GiveUp => return Outcome::GaveUp,
            Verdict::Blocked | Verdict::Overtakes => {}
        }
        let queue = partition.find(key).expect("a contended lock is in the table").queue();
        queue.enqueue(waiter, &table.conflicts);
        if !waits.may_be_in_cycle(queue) {
            return grant_or_wait(queue, locker.handle, if_blocked, table, &mut wakeups);
        }

        let mut latched = LatchedQueues::reachable_from(key, partition, table, &waits);
        let result = latched.resolve_cycles(locker.group, &mut wakeups);
        let queue = latched.queue(key).expect("a latched lock stays in the table");
        match result {
            SearchResult::Deadlock(cycle) => {
                queue.dequeue(locker.handle);
                return Outcome::Deadlock(describe(&cycle, &latched.keys));
            }
            SearchResult::Reordered => counters.reorderings.add(1),
            SearchResult::NoCycle => {}
        }
        grant_or_wait(queue, locker.handle, if_blocked, table, &mut wakeups)
    }
}

/// Decides on a request that is in its final place in `queue`.
fn grant_or_wait<T: LockTag, M>(
    queue: &mut Queue,
    handle: HandleId,
    if_blocked: IfBlocked,
    table: &Table<T>,
    wakeups: &mut Wakeups,
) -> Outcome<T, M> {
    queue.advance(&table.conflicts, wakeups);
    if !queue.waiters.iter().any(|waiter| waiter.locker.handle == handle) {
        return Outcome::Granted;
    }
    if if_blocked == IfBlocked::Wait {
        return Outcome::Queued;
    }
    queue.dequeue(handle);
    queue.advance(&table.conflicts, wakeups);
    Outcome::GaveUp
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

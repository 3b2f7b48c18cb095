//! The one way into a queue, which leaves no cycle behind.
//!
//! Only a request that enters a queue adds edges to the waits-for graph, and requests enter one at
//! a time. So every cycle is found as it forms, and passes through the requester. Grants, releases
//! and withdrawals never come here.

mod graph;
mod groups;
mod latched;
mod probe;
mod resolve;
mod victims;

use std::sync::Arc;
use std::time::Instant;

use crossbeam::utils::CachePadded;

pub(crate) use self::groups::Cycle;
use self::groups::Groups;
use self::latched::LatchedQueues;
use self::resolve::break_cycles;
use crate::LockTag;
use crate::fast_path::Member;
use crate::held::Held;
use crate::ids::LockerId;
use crate::signal::{Signal, Wakeups};
use crate::stats::Counters;
use crate::sync::{Mutex, MutexGuard};
use crate::table::{Claim, Queue, Table, Verdict, Waiter};

/// Whether a request that is not granted at once stays in the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfBlocked {
    Wait,
    GiveUp,
}

/// A request that met a conflict.
pub(crate) struct Contender<'a, T> {
    pub(crate) member: &'a Arc<Member<T>>,
    pub(crate) signal: &'a Arc<Signal>,
    pub(crate) wanted: &'a Held<T>,
    pub(crate) since: Instant,
    pub(crate) if_blocked: IfBlocked,
}

pub(crate) enum Outcome<T> {
    Granted,
    Queued,
    GaveUp,
    Deadlock(Cycle<T>),
}

pub(crate) struct Detector<T>(CachePadded<Mutex<Groups<T>>>);

impl<T: LockTag> Detector<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Groups::new()).into())
    }

    /// Keeps requests from entering queues, and entitles the caller to latch several partitions.
    pub(crate) fn latch(&self) -> MutexGuard<'_, Groups<T>> {
        self.0.lock()
    }

    /// Makes two handles of one group count towards its rank, whether or not they ever wait.
    pub(crate) fn introduce(&self, members: [&Arc<Member<T>>; 2]) {
        let mut groups = self.latch();
        members.into_iter().for_each(|member| groups.introduce(member));
    }

    pub(crate) fn forget(&self, locker: LockerId) {
        self.latch().forget(locker);
    }

    /// Collects the cycle of a waiter that was refused. Whoever refused it has stored the cycle by
    /// the time that the latch is free.
    pub(crate) fn take_cycle(&self, victim: LockerId) -> Cycle<T> {
        self.latch().cycle_of(victim).take().expect("a refused waiter has a cycle")
    }

    /// Even a request that may overtake is queued first, and granted only after the search: the
    /// waiters whom it passes come to wait for its group, in which another handle may be waiting.
    pub(crate) fn enqueue(
        &self,
        table: &Table<T>,
        counters: &Counters,
        contender: Contender<'_, T>,
    ) -> Outcome<T> {
        let Contender { member, signal, wanted: &Held { ref key, mode, .. }, since, if_blocked } =
            contender;
        let (locker, conflicts) = (member.locker, &table.conflicts);
        let mut wakeups = Wakeups::default();
        let mut groups = self.latch();
        let mut partition = table.latch(key);
        match partition.try_grant(key, locker, mode, conflicts) {
            Verdict::Free => return Outcome::Granted,
            Verdict::Blocked if if_blocked == IfBlocked::GiveUp => return Outcome::GaveUp,
            Verdict::Blocked | Verdict::Overtakes => {}
        }
        groups.begin_wait(member, key, signal);
        let queue = partition.find(key).expect("a contended lock is in the table").queue();
        // A later holder is listed as it queues here, or else conflicts with none of these waiters.
        queue.holders.list_new(|holder| groups.list(holder, key));
        let (signal, listing) = (Arc::clone(signal), groups.list(locker.group, key));
        queue.enqueue(Waiter { claim: Claim { mode, locker }, since, signal, listing }, conflicts);

        let mut latched = LatchedQueues::new(table, key, partition);
        if probe::is_on_cycle(locker.group, &groups, &mut latched, conflicts, &table.steps)
            && let Err(cycle) =
                break_cycles(locker, key, table, counters, &mut groups, &mut latched, &mut wakeups)
        {
            return Outcome::Deadlock(cycle);
        }
        grant_or_wait(latched.queue(key), locker, if_blocked, table, &mut wakeups)
    }
}

/// Decides on a request that is in its final place in `queue`.
fn grant_or_wait<T: LockTag>(
    queue: &mut Queue,
    locker: LockerId,
    if_blocked: IfBlocked,
    table: &Table<T>,
    wakeups: &mut Wakeups,
) -> Outcome<T> {
    table.advance(queue, wakeups);
    if queue.waiters.find(locker).is_none() {
        return Outcome::Granted;
    }
    if if_blocked == IfBlocked::Wait {
        return Outcome::Queued;
    }
    queue.dequeue(locker);
    table.advance(queue, wakeups);
    Outcome::GaveUp
}

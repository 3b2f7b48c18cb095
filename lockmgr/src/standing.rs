//! What a handle has at stake in a deadlock: its priority, its age and its locks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::sync::Mutex;
use crate::{Age, Priority};

/// After this many deadlocks lost in a row, a transaction has the age of its first loss. With
/// fewer, a small transaction's bad luck would often undo a large one.
const LOSSES_BEFORE_AGING: u32 = 4;

/// The lowest rank on a cycle is its victim. The fields are compared in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    priority: Priority,
    age: Option<Age>,
    locks: usize,
}

impl Rank {
    /// The rank of two handles of one group.
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            priority: self.priority.max(other.priority),
            age: self.age.max(other.age),
            locks: self.locks + other.locks,
        }
    }
}

/// How a try at some work ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Commit,
    Abort,
    /// The handle has released its last lock outside a transaction.
    LastUnlock,
}

/// Where the handle is between a loss and its retry.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Attempt {
    #[default]
    Running,
    Lost,
    /// It lost and has aborted, but may yet release lasting locks before it retries.
    Aborted,
}

/// What outlives a transaction that was a victim.
#[derive(Default)]
struct History {
    age: Option<Age>,
    first_loss: Option<Age>,
    losses: u32,
    attempt: Attempt,
}

#[derive(Default)]
struct Record {
    priority: Priority,
    history: History,
}

/// The atomics are relaxed: they publish no other data, and only sway the choice of a victim. The
/// detector's latch makes them current for a handle that waits.
#[derive(Default)]
pub(crate) struct Standing {
    /// Held or awaited. Only the handle writes this, so it needs no read-modify-write.
    locks: AtomicUsize,
    /// Spares the end of an ordinary transaction the latch. Written under it.
    has_history: AtomicBool,
    /// No other latch is taken under this one.
    record: Mutex<Record>,
}

impl Standing {
    #[inline]
    pub(crate) fn locks(&self) -> usize {
        self.locks.load(Relaxed)
    }

    #[inline]
    pub(crate) fn add_lock(&self) {
        self.locks.store(self.locks() + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn remove_locks(&self, count: usize) {
        self.locks.store(self.locks() - count, Relaxed);
    }

    pub(crate) fn priority(&self) -> Priority {
        self.record.lock().priority
    }

    pub(crate) fn set_priority(&self, priority: Priority) {
        self.record.lock().priority = priority;
    }

    pub(crate) fn age(&self) -> Option<Age> {
        self.record.lock().history.age
    }

    pub(crate) fn set_age(&self, age: Age) {
        let history = &mut self.record.lock().history;
        history.age = Some(age);
        self.has_history.store(true, Relaxed);
    }

    pub(crate) fn rank(&self) -> Rank {
        let record = self.record.lock();
        Rank { priority: record.priority, age: record.history.age, locks: self.locks() }
    }

    /// Notes that the handle's group was a victim at the time `now`.
    pub(crate) fn lose(&self, now: Age) {
        let history = &mut self.record.lock().history;
        let first_loss = *history.first_loss.get_or_insert(now);
        history.attempt = Attempt::Lost;
        history.losses = history.losses.saturating_add(1);
        if history.losses >= LOSSES_BEFORE_AGING {
            history.age.get_or_insert(first_loss);
        }
        self.has_history.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn has_history(&self) -> bool {
        self.has_history.load(Relaxed)
    }

    /// Keeps the history if what follows is a retry, and otherwise forgets it.
    #[cold]
    pub(crate) fn end_attempt(&self, ending: Ending) {
        let history = &mut self.record.lock().history;
        match (history.attempt, ending) {
            (Attempt::Lost, Ending::Abort) if self.locks() > 0 => {
                history.attempt = Attempt::Aborted;
            }
            (Attempt::Lost, Ending::Abort | Ending::LastUnlock)
            | (Attempt::Aborted, Ending::LastUnlock) => history.attempt = Attempt::Running,
            (_, Ending::Commit) | (Attempt::Running, _) | (Attempt::Aborted, Ending::Abort) => {
                *history = History::default();
                self.has_history.store(false, Relaxed);
            }
        }
    }
}

//! The locked tags that share one latch.

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::holders::Claim;
use super::queue::{Queue, Verdict};
use super::waiters::Waiter;
use crate::LockTag;
use crate::conflicts::{Conflicts, ModeNo, ModeSet};
use crate::held::Key;
use crate::ids::LockerId;
use crate::signal::Wakeups;
use crate::stats::Count;

/// A tag that somebody holds.
pub(crate) struct Lock<T> {
    pub(crate) key: Key<T>,
    state: State,
}

enum State {
    /// One holder and no waiter, as most locks have for all their life. Needs no allocation.
    Sole(LockerId, ModeSet),
    Shared(Box<Queue>),
}

impl<T> Lock<T> {
    /// The lock's queue, made now if it has had only one holder so far.
    pub(crate) fn queue(&mut self) -> &mut Queue {
        if let State::Sole(locker, modes) = self.state {
            let mut queue = Box::<Queue>::default();
            modes.iter().for_each(|mode| queue.holders.insert(Claim { mode, locker }, None));
            self.state = State::Shared(queue);
        }
        match &mut self.state {
            State::Shared(queue) => queue,
            State::Sole(..) => unreachable!("the queue was just made"),
        }
    }

    /// The lock's queue, unless it has had only one holder so far.
    pub(crate) fn existing_queue(&mut self) -> Option<&mut Queue> {
        match &mut self.state {
            State::Sole(..) => None,
            State::Shared(queue) => Some(queue),
        }
    }

    /// By handle, and then by mode.
    pub(crate) fn holders(&self) -> SmallVec<[Claim; 2]> {
        let mut holders: SmallVec<[Claim; 2]> = match &self.state {
            &State::Sole(locker, modes) => {
                modes.iter().map(|mode| Claim { mode, locker }).collect()
            }
            State::Shared(queue) => queue.holders.in_modes(ModeSet::ALL).collect(),
        };
        holders.sort_by_key(|claim| (claim.locker.handle, claim.mode));
        holders
    }

    pub(crate) fn waiters(&self) -> Vec<&Waiter> {
        match &self.state {
            State::Sole(..) => Vec::new(),
            State::Shared(queue) => queue.waiters.in_order(),
        }
    }

    pub(super) fn is_claimed(&self, modes: ModeSet) -> bool {
        match &self.state {
            State::Sole(_, held) => held.meets(modes),
            State::Shared(queue) => {
                queue.waiters.modes().meets(modes) || queue.holders.in_modes(modes).next().is_some()
            }
        }
    }

    fn check(&self, locker: LockerId, mode: ModeNo, conflicts: &Conflicts) -> Verdict {
        match &self.state {
            State::Sole(holder, _) if holder.group == locker.group => Verdict::Free,
            State::Sole(_, modes) if conflicts.of(mode).meets(*modes) => Verdict::Blocked,
            State::Sole(..) => Verdict::Free,
            State::Shared(queue) => queue.check(locker.group, mode, conflicts),
        }
    }

    fn grant(&mut self, locker: LockerId, mode: ModeNo, conflicts: &Conflicts) {
        match &mut self.state {
            State::Sole(holder, modes) if *holder == locker => *modes |= mode,
            _ => self.queue().grant(Claim { mode, locker }, None, conflicts),
        }
    }

    /// Releases one mode, and says whether the tag is now unlocked.
    #[inline]
    fn release(&mut self, by: &mut Releaser<'_>, mode: ModeNo) -> bool {
        match &mut self.state {
            State::Sole(holder, modes) => {
                debug_assert!(holder == by.locker && modes.meets(mode), "the lock is not held");
                *modes = modes.without(mode);
                modes.is_empty()
            }
            State::Shared(queue) => by.leave(queue, mode),
        }
    }
}

/// The handle that releases locks, and what is needed to grant them to waiters.
pub(crate) struct Releaser<'a> {
    pub(crate) locker: &'a LockerId,
    pub(crate) conflicts: &'a Conflicts,
    pub(crate) steps: &'a Count,
    pub(crate) wakeups: &'a mut Wakeups,
    /// The size below which a partition's hash table does not shrink.
    pub(crate) buckets_kept: usize,
}

impl Releaser<'_> {
    /// Says whether the tag is now unlocked. Kept out of line, for the sake of sole holders.
    #[inline(never)]
    fn leave(&mut self, queue: &mut Queue, mode: ModeNo) -> bool {
        queue.holders.remove(Claim { mode, locker: *self.locker });
        queue.advance(self.conflicts, self.wakeups, self.steps);
        queue.holders.is_empty()
    }
}

/// With many partitions, most have one lock at most. That one lies in the latch's cache line.
pub(crate) struct Partition<T> {
    first: Option<Lock<T>>,
    rest: Option<Box<HashTable<Lock<T>>>>,
}

impl<T: LockTag> Partition<T> {
    pub(crate) fn new() -> Self {
        Self { first: None, rest: None }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Lock<T>> {
        self.first.iter().chain(self.rest.iter().flat_map(|rest| rest.iter()))
    }

    #[inline]
    pub(crate) fn find(&mut self, key: &Key<T>) -> Option<&mut Lock<T>> {
        if let Some(first) = self.first.as_mut().filter(|first| first.key == *key) {
            return Some(first);
        }
        let rest = self.rest.as_mut().filter(|rest| !rest.is_empty())?;
        rest.find_mut(key.hash, |lock| lock.key == *key)
    }

    /// Grants the request if the verdict is [`Verdict::Free`].
    #[inline]
    pub(crate) fn try_grant(
        &mut self,
        key: &Key<T>,
        locker: LockerId,
        mode: ModeNo,
        conflicts: &Conflicts,
    ) -> Verdict {
        let Some(lock) = self.find(key) else {
            self.insert(key, locker, mode);
            return Verdict::Free;
        };
        let verdict = lock.check(locker, mode, conflicts);
        if verdict == Verdict::Free {
            lock.grant(locker, mode, conflicts);
        }
        verdict
    }

    /// Records a lock that is held already, whoever waits.
    pub(crate) fn adopt(
        &mut self,
        key: &Key<T>,
        locker: LockerId,
        mode: ModeNo,
        conflicts: &Conflicts,
    ) {
        match self.find(key) {
            Some(lock) => lock.grant(locker, mode, conflicts),
            None => self.insert(key, locker, mode),
        }
    }

    #[inline]
    fn insert(&mut self, key: &Key<T>, locker: LockerId, mode: ModeNo) {
        let lock = || Lock { key: key.clone(), state: State::Sole(locker, mode.into()) };
        if self.first.is_none() {
            self.first = Some(lock());
        } else {
            let rest = self.rest.get_or_insert_default();
            rest.insert_unique(key.hash, lock(), |lock| lock.key.hash);
        }
    }

    #[inline]
    pub(crate) fn release(&mut self, key: &Key<T>, mode: ModeNo, by: &mut Releaser<'_>) {
        match &mut self.first {
            Some(first) if first.key == *key => {
                if first.release(by, mode) {
                    self.first = None;
                }
            }
            _ => self.release_from_rest(key, mode, by),
        }
    }

    fn release_from_rest(&mut self, key: &Key<T>, mode: ModeNo, by: &mut Releaser<'_>) {
        let rest = self.rest.as_deref_mut();
        let entry = rest.and_then(|rest| rest.find_entry(key.hash, |lock| lock.key == *key).ok());
        let mut entry = entry.expect("a released lock is in the table");
        if entry.get_mut().release(by, mode) {
            let rest = entry.remove().1.into_table();
            if rest.num_buckets() > by.buckets_kept && rest.len() < rest.num_buckets() / 8 {
                rest.shrink_to(rest.len().max(by.buckets_kept / 4) * 2, |lock| lock.key.hash);
            }
        }
    }
}

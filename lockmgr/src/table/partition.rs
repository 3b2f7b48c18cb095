//! The locked tags that share one latch.

use hashbrown::HashTable;

use super::queue::{Holder, Queue, Verdict, Waiter};
use crate::conflicts::{Conflicts, ModeNo, ModeSet};
use crate::held::Key;
use crate::ids::LockerId;
use crate::signal::Wakeups;
use crate::{HandleId, LockTag};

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
            queue.holders.push(Holder { locker, modes });
            self.state = State::Shared(queue);
        }
        match &mut self.state {
            State::Shared(queue) => queue,
            State::Sole(..) => unreachable!("the queue was just made"),
        }
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = Holder> {
        let (sole, several) = match &self.state {
            &State::Sole(locker, modes) => (Some(Holder { locker, modes }), &[][..]),
            State::Shared(queue) => (None, &queue.holders[..]),
        };
        sole.into_iter().chain(several.iter().copied())
    }

    pub(crate) fn waiters(&self) -> &[Waiter] {
        match &self.state {
            State::Sole(..) => &[],
            State::Shared(queue) => &queue.waiters,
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
            _ => self.queue().grant(locker, mode, conflicts),
        }
    }

    /// Releases one mode, and says whether the tag is now unlocked.
    #[inline]
    fn release(&mut self, by: &mut Releaser<'_>, mode: ModeNo) -> bool {
        match &mut self.state {
            State::Sole(holder, modes) => {
                debug_assert!(
                    holder.handle == by.handle && modes.meets(mode),
                    "the lock is not held"
                );
                *modes = modes.without(mode);
                modes.is_empty()
            }
            State::Shared(queue) => {
                queue.revoke(by.handle, mode);
                queue.advance(by.conflicts, by.wakeups);
                queue.holders.is_empty()
            }
        }
    }
}

/// The handle that releases locks, and what is needed to grant them to waiters.
pub(crate) struct Releaser<'a> {
    pub(crate) handle: HandleId,
    pub(crate) conflicts: &'a Conflicts,
    pub(crate) wakeups: &'a mut Wakeups,
    /// The size below which a partition's hash table does not shrink.
    pub(crate) buckets_kept: usize,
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

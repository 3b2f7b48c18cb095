//! The default local locks: owners nest, so their lists of locks are slices of one stack.

use super::{Depth, LocalLocks};
use crate::conflicts::ModeNo;
use crate::held::{Held, Key};
use crate::release::Release;
use crate::stack::{ENTRIES_KEPT, Stack};
use crate::{LockTag, ReleaseError};

/// Each owner that holds a lock has an entry for it, with the number of times it took it.
type Counts<T> = Stack<T, u64>;

pub(crate) struct LocalStack<T> {
    /// The entries of the transaction, then those of each savepoint in turn.
    nested: Counts<T>,
    /// Where each savepoint's entries begin.
    savepoints: Vec<usize>,
    /// The handle's own entries, which the end of a transaction need not pass over.
    lasting: Counts<T>,
}

impl<T: LockTag> LocalStack<T> {
    pub(crate) fn new() -> Self {
        Self { nested: Counts::new(), savepoints: Vec::new(), lasting: Counts::new() }
    }

    /// Where the entries of `owner` begin in its stack. They run to the top.
    #[inline]
    fn floor(&self, owner: Depth) -> usize {
        if owner > Depth::TRANSACTION { self.savepoints[owner.0 - 2] } else { 0 }
    }

    #[inline]
    fn stack(&mut self, owner: Depth) -> &mut Counts<T> {
        if owner == Depth::HANDLE { &mut self.lasting } else { &mut self.nested }
    }

    fn place_of(&self, owner: Depth, key: &Key<T>, mode: ModeNo) -> Option<usize> {
        let stack = if owner == Depth::HANDLE { &self.lasting } else { &self.nested };
        stack.find(key, mode).filter(|&place| place >= self.floor(owner))
    }

    /// Any owner's entry for the lock.
    #[inline]
    fn find(&self, key: &Key<T>, mode: ModeNo) -> Option<&Held<T>> {
        match self.nested.find(key, mode) {
            Some(place) => Some(&self.nested[place].held),
            None => self.lasting.find(key, mode).map(|place| &self.lasting[place].held),
        }
    }

    fn count_again(&mut self, owner: Depth, key: &Key<T>, mode: ModeNo) {
        if let Some(place) = self.place_of(owner, key, mode) {
            self.stack(owner)[place].value += 1;
        } else if let Some(held) = self.find(key, mode).cloned() {
            self.record(owner, held);
        }
    }
}

impl<T: LockTag> LocalLocks<T> for LocalStack<T> {
    #[inline]
    fn reenter(&mut self, owner: Depth, key: &Key<T>, mode: ModeNo) -> bool {
        let held = self.find(key, mode).is_some();
        if held {
            self.count_again(owner, key, mode);
        }
        held
    }

    #[inline]
    fn record(&mut self, owner: Depth, held: Held<T>) {
        self.stack(owner).push(held, 1);
    }

    fn holds(&self, owner: Option<Depth>, key: &Key<T>, mode: ModeNo) -> bool {
        match owner {
            Some(owner) => self.place_of(owner, key, mode).is_some(),
            None => self.find(key, mode).is_some(),
        }
    }

    fn unlock(
        &mut self,
        owner: Depth,
        key: &Key<T>,
        mode: ModeNo,
        release: &mut Release<'_, T>,
    ) -> Result<(), ReleaseError> {
        let place = self.place_of(owner, key, mode).ok_or(ReleaseError::NotHeld)?;
        let stack = self.stack(owner);
        stack[place].value -= 1;
        if stack[place].value == 0 {
            let entry = stack.swap_remove(place);
            stack.trim();
            if self.find(key, mode).is_none() {
                release.one(&entry.held);
            }
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self, owner: Depth) {
        if owner > Depth::TRANSACTION {
            self.savepoints.push(self.nested.len());
        }
        debug_assert_eq!(self.savepoints.len() + 1, owner.0, "only the innermost owner opens");
    }

    fn merge_into_parent(&mut self, owner: Depth) {
        debug_assert_eq!(self.savepoints.len() + 1, owner.0, "only the innermost owner commits");
        let floor = self.floor(owner);
        let parent_floor = self.floor(Depth(owner.0 - 1));
        self.savepoints.pop();
        // The entries are the parent's now. It remains to merge those that it had already.
        for place in (floor..self.nested.len()).rev() {
            let Held { key, mode, .. } = &self.nested[place].held;
            let outer = self.nested.find_below(floor, key, *mode);
            if let Some(parents) = outer.filter(|&outer| outer >= parent_floor) {
                self.nested[parents].value += self.nested.swap_remove(place).value;
            }
        }
    }

    #[inline]
    fn close(&mut self, owner: Depth, release: &mut Release<'_, T>) {
        let floor = self.floor(owner);
        let (own, other) = match owner {
            Depth::HANDLE => (&mut self.lasting, &self.nested),
            _ => (&mut self.nested, &self.lasting),
        };
        let is_only_owner = floor == 0 && other.len() == 0;
        for held in own.above(floor) {
            let Held { key, mode, .. } = held;
            let has_other_owner =
                || own.find_below(floor, key, *mode).or_else(|| other.find(key, *mode)).is_some();
            if is_only_owner || !has_other_owner() {
                release.one(held);
            }
        }
        own.truncate(floor);
        if owner > Depth::TRANSACTION {
            self.savepoints.pop();
        } else if self.savepoints.capacity() > ENTRIES_KEPT {
            self.savepoints.shrink_to_fit();
        }
    }
}

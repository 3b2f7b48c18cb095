//! The queues that one search for a deadlock depends on, latched while it runs.

use ahash::{HashSet, HashSetExt};
use hashbrown::HashTable;

use super::graph::QueueCopy;
use super::groups::Groups;
use crate::LockTag;
use crate::conflicts::ModeSet;
use crate::held::Key;
use crate::sync::MutexGuard;
use crate::table::{Partition, Queue, Table};

/// A partition and its number.
type Latch<'a, T> = (usize, MutexGuard<'a, Partition<T>>);

/// Latches partitions as it comes to them, and keeps them. No order is needed: the detector's
/// latch admits one search at a time, and nobody else holds two partitions.
pub(super) struct LatchedQueues<'a, T> {
    table: &'a Table<T>,
    /// The requester's, which is all that most searches need.
    first: Latch<'a, T>,
    others: HashTable<Latch<'a, T>>,
}

impl<'a, T: LockTag> LatchedQueues<'a, T> {
    /// `partition` is that of `key`.
    pub(super) fn new(
        table: &'a Table<T>,
        key: &Key<T>,
        partition: MutexGuard<'a, Partition<T>>,
    ) -> Self {
        Self { table, first: (table.partition_of(key), partition), others: HashTable::new() }
    }

    /// `None` if the wait or the lock that led here ended before its partition was latched.
    pub(super) fn find(&mut self, key: &Key<T>) -> Option<&mut Queue> {
        let number = self.table.partition_of(key);
        if number == self.first.0 {
            return self.first.1.find(key)?.existing_queue();
        }
        // The numbers are bits of a hash already, but the table also wants its highest bits.
        let hash = |number: usize| (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let entry = self.others.entry(hash(number), |it| it.0 == number, |it| hash(it.0));
        let (_, partition) = entry.or_insert_with(|| (number, self.table.latch(key))).into_mut();
        partition.find(key)?.existing_queue()
    }

    /// A queue that was found before.
    pub(super) fn queue(&mut self, key: &Key<T>) -> &mut Queue {
        self.find(key).expect("a latched lock stays in the table")
    }

    /// Copies the queue of `key` and every queue that it leads to, and returns their tags as well.
    pub(super) fn copy_reachable<'k>(
        &mut self,
        key: &'k Key<T>,
        groups: &'k Groups<T>,
    ) -> (Vec<&'k Key<T>>, Vec<QueueCopy>) {
        let (mut keys, mut copies) = (Vec::new(), Vec::new());
        let mut seen_groups = HashSet::new();
        let mut seen_keys = HashTable::<&Key<T>>::new();
        let mut unexplored = vec![key];
        while let Some(key) = unexplored.pop() {
            if seen_keys.find(key.hash, |&seen| seen == key).is_some() {
                continue;
            }
            seen_keys.insert_unique(key.hash, key, |seen| seen.hash);
            let Some(queue) = self.find(key) else { continue };
            let copy = QueueCopy {
                holders: queue.holders.in_modes(ModeSet::ALL).collect(),
                waiters: queue.waiters.in_order().iter().map(|waiter| waiter.claim).collect(),
            };
            let present = copy.holders.iter().chain(&copy.waiters).map(|claim| claim.locker.group);
            let new_groups = present.filter(|&group| seen_groups.insert(group));
            unexplored.extend(new_groups.flat_map(|group| groups.waits(group)).map(|(_, key)| key));
            keys.push(key);
            copies.push(copy);
        }
        (keys, copies)
    }
}

//! The queues that one search for a deadlock depends on, latched while it runs.

use ahash::{HashMap, HashSet};
use hashbrown::HashTable;

use super::graph::{self, SearchResult};
use super::waits::Waits;
use crate::held::Key;
use crate::signal::Wakeups;
use crate::sync::MutexGuard;
use crate::table::{Partition, Queue, Table};
use crate::{GroupId, LockTag};

/// Latches partitions as it comes to them, and keeps them. No order is needed: the detector's
/// latch admits one search at a time, and nobody else holds two partitions.
pub(super) struct LatchedQueues<'a, T> {
    table: &'a Table<T>,
    partitions: HashMap<usize, MutexGuard<'a, Partition<T>>>,
    /// The tags of the queues in the search, in the order that its edges refer to.
    pub(super) keys: Vec<&'a Key<T>>,
}

impl<'a, T: LockTag> LatchedQueues<'a, T> {
    /// Latches the queue of `key`, which is in `partition`, and every queue that it leads to.
    pub(super) fn reachable_from(
        key: &'a Key<T>,
        partition: MutexGuard<'a, Partition<T>>,
        table: &'a Table<T>,
        waits: &'a Waits<T>,
    ) -> Self {
        let partitions = HashMap::from_iter([(table.partition_of(key), partition)]);
        let mut latched = Self { table, partitions, keys: Vec::new() };
        let mut seen_groups = HashSet::default();
        let mut seen_keys = HashTable::<&Key<T>>::new();
        let mut unexplored = vec![key];
        while let Some(key) = unexplored.pop() {
            if seen_keys.find(key.hash, |&seen| seen == key).is_some() {
                continue;
            }
            seen_keys.insert_unique(key.hash, key, |seen| seen.hash);
            // The wait that led here may have ended before its partition was latched.
            let Some(queue) = latched.queue(key) else { continue };
            let holders = queue.holders.iter().map(|holder| holder.locker.group);
            let groups = holders.chain(queue.waiters.iter().map(|waiter| waiter.locker.group));
            let new_groups = groups.filter(|&group| seen_groups.insert(group));
            unexplored.extend(new_groups.flat_map(|group| waits.of(group)));
            latched.keys.push(key);
        }
        latched
    }

    pub(super) fn queue(&mut self, key: &Key<T>) -> Option<&mut Queue> {
        let partition = self.partitions.entry(self.table.partition_of(key));
        Some(partition.or_insert_with(|| self.table.latch(key)).find(key)?.queue())
    }

    fn nth_queue(&mut self, number: usize) -> &mut Queue {
        self.queue(self.keys[number]).expect("a latched lock stays in the table")
    }

    /// Searches for cycles through `requester`, and grants whoever a new order sets free.
    pub(super) fn resolve_cycles(
        &mut self,
        requester: GroupId,
        wakeups: &mut Wakeups,
    ) -> SearchResult {
        let conflicts = &self.table.conflicts;
        // The queues are lent to the search, which needs them all at once.
        let mut queues: Vec<_> =
            (0..self.keys.len()).map(|number| std::mem::take(self.nth_queue(number))).collect();
        let result = graph::resolve_cycles(&mut queues, conflicts, requester);
        for (number, mut queue) in queues.into_iter().enumerate() {
            if matches!(result, SearchResult::Reordered) {
                queue.advance(conflicts, wakeups);
            }
            *self.nth_queue(number) = queue;
        }
        result
    }
}

//! An ordered map that is a short list until it outgrows one.
//!
//! Most queues have one waiter, for whom a tree's node would cost a kilobyte.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

const LIST_MAX: usize = 8;

/// One of the two parts is always empty.
pub(super) struct SmallMap<K, V> {
    /// Sorted.
    list: SmallVec<[(K, V); 1]>,
    tree: BTreeMap<K, V>,
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self { list: SmallVec::new(), tree: BTreeMap::new() }
    }
}

impl<K: Copy + Ord, V> SmallMap<K, V> {
    pub(super) fn get(&self, key: K) -> Option<&V> {
        let in_list = self.list.iter().find(|(other, _)| *other == key);
        in_list.map(|(_, value)| value).or_else(|| self.tree.get(&key))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let list = self.list.iter().map(|(key, value)| (*key, value));
        list.chain(self.tree.iter().map(|(key, value)| (*key, value)))
    }

    pub(super) fn range(
        &self,
        keys: RangeInclusive<K>,
    ) -> impl DoubleEndedIterator<Item = (K, &V)> {
        let tree =
            (!self.tree.is_empty() && !keys.is_empty()).then(|| self.tree.range(keys.clone()));
        let list = self.list.iter().map(|(key, value)| (key, value));
        let list = list.filter(move |(key, _)| keys.contains(key));
        list.chain(tree.unwrap_or_default()).map(|(key, value)| (*key, value))
    }

    /// `key` must be new.
    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.tree.is_empty() && self.list.len() < LIST_MAX {
            let place = self.list.partition_point(|(other, _)| *other < key);
            return self.list.insert(place, (key, value));
        }
        self.tree.extend(std::mem::take(&mut self.list));
        self.tree.insert(key, value);
    }

    pub(super) fn remove(&mut self, key: K) -> Option<V> {
        match self.list.iter().position(|(other, _)| *other == key) {
            Some(place) => Some(self.list.remove(place).1),
            None => self.tree.remove(&key),
        }
    }
}

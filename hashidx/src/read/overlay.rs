//! What a transaction has done to keys, as its reads must see it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

/// Values, each with its number of copies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Multiset {
    copies: BTreeMap<Vec<u8>, u64>,
    len: u64,
}

impl Multiset {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn copies_of(&self, value: &[u8]) -> u64 {
        self.copies.get(value).copied().unwrap_or(0)
    }

    pub fn first(&self) -> Option<&[u8]> {
        self.copies.first_key_value().map(|(value, _)| &value[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.copies.iter().map(|(value, &copies)| (&value[..], copies))
    }

    pub fn add(&mut self, value: &[u8]) {
        self.add_copies(value, 1);
    }

    pub fn add_copies(&mut self, value: &[u8], copies: u64) {
        let count = self.copies.entry(value.to_vec()).or_default();
        (*count, self.len) = (count.saturating_add(copies), self.len.saturating_add(copies));
    }

    /// Returns whether it had a copy.
    pub fn remove(&mut self, value: &[u8]) -> bool {
        let Entry::Occupied(mut entry) = self.copies.entry(value.to_vec()) else { return false };
        *entry.get_mut() -= 1;
        if *entry.get() == 0 {
            entry.remove();
        }
        self.len -= 1;
        true
    }
}

/// How the values of one key differ from the stored ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyDelta {
    /// All the stored ones are gone.
    pub is_cleared: bool,
    /// These stored ones are.
    pub removed: Multiset,
    pub added: Multiset,
}

/// By key, as pages store it.
pub(crate) type Overlay = HashMap<Vec<u8>, KeyDelta>;

impl KeyDelta {
    /// Whether a stream should pass over this stored value. Each removal hides one copy.
    pub fn hides(&mut self, value: &[u8]) -> bool {
        self.is_cleared || self.removed.len() > 0 && self.removed.remove(value)
    }
}

//! One requested change to one key.

use pagecache::PageNo;

use crate::error::{Error, Result};
use crate::format::{ENTRY_BYTES_MAX, Entry, KeyHash, Keys, Settings, StoredKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Insert,
    /// Fails the whole commit if the key has a value.
    InsertUnique,
    /// The second half of a swap: inserts only if the commit has removed a value.
    InsertIfRemoved,
    RemoveKey,
    RemoveValue,
}

impl Action {
    pub fn inserts(self) -> bool {
        matches!(self, Self::Insert | Self::InsertUnique | Self::InsertIfRemoved)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edit<'e> {
    pub action: Action,
    pub key: StoredKey<'e>,
    pub value: &'e [u8],
    pub hash: KeyHash,
    /// The primary page that it is guessed to belong to, by which a batch is sorted.
    pub page: PageNo,
    /// Its place in its batch, which sorting must not lose however the guesses change.
    pub order: u32,
}

impl<'e> Edit<'e> {
    /// Refuses what this index cannot do or hold.
    #[inline]
    pub fn new(index: &Settings, action: Action, key: &'e [u8], value: &'e [u8]) -> Result<Self> {
        let is_about_a_value = matches!(action, Action::Insert | Action::RemoveValue);
        if index.keys == Keys::HashOnly && !is_about_a_value {
            return Err(Error::NeedsExactKeys);
        }
        let key = index.stored_key(key);
        let bytes = key.bytes().len() + value.len();
        if action.inserts() && bytes > ENTRY_BYTES_MAX {
            return Err(Error::EntryTooLarge { bytes, bytes_max: ENTRY_BYTES_MAX });
        }
        let hash = index.hash(key.bytes());
        Ok(Self { action, key, value, hash, page: PageNo::default(), order: 0 })
    }

    /// For a key as a page stores it, which a hash-only index must not hash again.
    pub fn of_stored(index: &Settings, action: Action, key: &'e [u8], value: &'e [u8]) -> Self {
        let (key, hash) = (StoredKey::Exact(key), index.hash(key));
        Self { action, key, value, hash, page: PageNo::default(), order: 0 }
    }

    pub fn entry(&self) -> Entry<'_> {
        Entry::of_value(self.key.bytes(), self.value)
    }

    pub fn may_remove(&self, value: &[u8]) -> bool {
        self.action == Action::RemoveKey
            || self.action == Action::RemoveValue && self.value == value
    }

    pub fn has_key_of(&self, other: &Self) -> bool {
        self.hash == other.hash && self.key.bytes() == other.key.bytes()
    }
}

/// Sorts by page, then by key, and the edits of one key by their order.
pub(super) fn sort(edits: &mut [Edit<'_>]) {
    edits.sort_unstable_by(|a, b| {
        let by_key = || (a.key.bytes(), a.order).cmp(&(b.key.bytes(), b.order));
        (a.page, a.hash).cmp(&(b.page, b.hash)).then_with(by_key)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edits_of_a_key_regain_their_order_after_a_split_fell_between_their_guesses() {
        let edit = |order, action, page| Edit {
            action,
            key: StoredKey::Exact(b"key"),
            value: &[],
            hash: KeyHash(1),
            page: PageNo::new(page),
            order,
        };
        let mut edits = [edit(0, Action::RemoveKey, 9), edit(1, Action::Insert, 4)];
        sort(&mut edits);
        edits.iter_mut().for_each(|edit| edit.page = PageNo::new(4));
        sort(&mut edits);
        assert_eq!(edits.map(|edit| edit.action), [Action::RemoveKey, Action::Insert]);
    }
}

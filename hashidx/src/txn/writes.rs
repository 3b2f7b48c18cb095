//! What a transaction has written to one index, and not yet applied.

use crate::read::{KeyDelta, Overlay};
use crate::write::{Action, Batch, SpareBatch};

/// Up to this many edits are searched one by one, before any is folded.
const SEARCHED_EDITS_MAX: usize = 16;
/// About what the overlay takes for an edit, besides another copy of its bytes.
const FOLDED_EDIT_BYTES: usize = 600;

pub(super) struct Writes {
    /// Of keys as pages store them. Each removal of one value finds it.
    edits: SpareBatch,
    /// The first `folded` edits, by key. Only reads fill it, so a load does without.
    overlay: Option<Box<Overlay>>,
    folded: usize,
    folded_bytes: usize,
    /// Those of the last key that was asked for.
    survivors: Option<Box<Survivors>>,
}

type Survivors = (Vec<u8>, Vec<Vec<u8>>);

impl Writes {
    #[inline]
    pub fn new() -> Self {
        Self {
            edits: SpareBatch::new(),
            overlay: None,
            folded: 0,
            folded_bytes: 0,
            survivors: None,
        }
    }

    pub fn edits(&self) -> &Batch {
        &self.edits
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.edits.bytes() + self.folded_bytes
    }

    /// At most, and but for another copy of their keys and values.
    #[inline]
    pub fn bytes_when_folded(&self) -> usize {
        self.bytes() + (self.edits.len() - self.folded) * FOLDED_EDIT_BYTES
    }

    /// Stored values of a key with removals that were left when they were read. They are hints.
    pub fn survivors(&mut self, key: &[u8]) -> &mut Vec<Vec<u8>> {
        let survivors = self.survivors.get_or_insert_default();
        if survivors.0 != key {
            **survivors = (key.to_vec(), Vec::new());
        }
        &mut survivors.1
    }

    #[inline]
    pub fn push(&mut self, action: Action, key: &[u8], value: &[u8]) {
        self.edits.push(action, key, value);
    }

    /// Keeps the memory of the edits.
    pub fn clear(&mut self) {
        self.edits.clear();
        (self.overlay, self.folded, self.folded_bytes) = (None, 0, 0);
    }

    /// `None` if the key has no edits.
    #[inline]
    pub fn delta(&mut self, key: &[u8]) -> Option<&KeyDelta> {
        let is_few = self.edits.len() <= SEARCHED_EDITS_MAX;
        if is_few && self.edits.iter().all(|(_, edited, _)| edited != key) {
            return None;
        }
        self.overlay().get(key)
    }

    pub fn overlay(&mut self) -> &Overlay {
        let overlay = self.overlay.get_or_insert_default();
        for (action, key, value) in (self.folded..self.edits.len()).map(|at| self.edits.get(at)) {
            let delta = overlay.entry(key.to_vec()).or_default();
            match action {
                Action::Insert => delta.added.add(value),
                Action::RemoveKey => *delta = KeyDelta { is_cleared: true, ..KeyDelta::default() },
                Action::RemoveValue if delta.added.remove(value) => {}
                Action::RemoveValue => delta.removed.add(value),
                _ => unreachable!("a transaction checks its conditions by reading"),
            }
            self.folded_bytes += FOLDED_EDIT_BYTES + key.len() + value.len();
        }
        self.folded = self.edits.len();
        overlay
    }
}

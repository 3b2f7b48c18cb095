//! The locks on one handle's fast path.

use crate::conflicts::ModeNo;
use crate::held::{Held, Key};
use crate::stack::{ENTRIES_KEPT, Stack};

/// Most locks leave in the reverse of the order in which they came, and nobody ever looks for
/// them. So they are only listed, and the first search pays for their index.
pub(crate) struct Slots<T> {
    unindexed: Vec<Held<T>>,
    indexed: Stack<T, ()>,
}

impl<T: Eq> Slots<T> {
    pub(crate) fn new() -> Self {
        Self { unindexed: Vec::new(), indexed: Stack::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.unindexed.len() + self.indexed.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Held<T>> {
        self.indexed.above(0).chain(&self.unindexed)
    }

    #[inline]
    pub(crate) fn push(&mut self, held: Held<T>) {
        self.unindexed.push(held);
    }

    /// Removes a lock, and says whether it was here.
    #[inline]
    pub(crate) fn remove(&mut self, held: &Held<T>) -> bool {
        self.unindexed.pop_if(|last| last.is(&held.key, held.mode)).is_some()
            || self.remove_where(&held.key, |mode| mode == held.mode).is_some()
    }

    /// Removes one lock on `key` whose mode is `wanted`.
    #[inline(never)]
    pub(crate) fn remove_where(
        &mut self,
        key: &Key<T>,
        wanted: impl Fn(ModeNo) -> bool,
    ) -> Option<ModeNo> {
        self.unindexed.drain(..).for_each(|held| self.indexed.push(held, ()));
        let place = self.indexed.search(key, |_, held| held.key == *key && wanted(held.mode))?;
        Some(self.indexed.swap_remove(place).held.mode)
    }

    /// Gives back the memory that a huge transaction left behind.
    #[inline]
    pub(crate) fn trim(&mut self) {
        self.indexed.trim();
        let (len, room) = (self.unindexed.len(), self.unindexed.capacity());
        if room > ENTRIES_KEPT && len < room / 4 {
            self.unindexed.shrink_to(len * 2);
        }
    }
}

//! A stack of locks that can be searched by tag, like a compiler's table of nested scopes.
//!
//! Its hash chains run through the stack from the newest entry down. So a search finds the
//! innermost owner's entry first, and emptying the stack costs the same however large it once was.

use std::ops::{Index, IndexMut};

use crate::conflicts::ModeNo;
use crate::held::{Held, Key};

/// The end of a chain. No stack is this long, so following it fails the bounds check.
const END: usize = usize::MAX;
/// Sparse chains make the common search, for a lock that is not held, one predictable branch.
const CHAINS_PER_ENTRY: usize = 4;
const ENTRIES_MIN: usize = 32;
/// Room for this many entries is kept, so that ordinary transactions never allocate.
pub(crate) const ENTRIES_KEPT: usize = 1024;

pub(crate) struct Entry<T, V> {
    pub(crate) held: Held<T>,
    pub(crate) value: V,
    next: usize,
}

pub(crate) struct Stack<T, V> {
    entries: Vec<Entry<T, V>>,
    /// Empty until the first push, and then a power of two long.
    heads: Vec<usize>,
}

impl<T: Eq, V> Stack<T, V> {
    pub(crate) fn new() -> Self {
        Self { entries: Vec::new(), heads: Vec::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The locks from the top down to the one at `floor`.
    #[inline]
    pub(crate) fn above(&self, floor: usize) -> impl Iterator<Item = &Held<T>> {
        self.entries[floor..].iter().rev().map(|entry| &entry.held)
    }

    /// The place of the newest entry for this lock.
    #[inline]
    pub(crate) fn find(&self, key: &Key<T>, mode: ModeNo) -> Option<usize> {
        self.search(key, |_, held| held.is(key, mode))
    }

    /// The place of the newest entry for this lock among the first `floor`.
    pub(crate) fn find_below(&self, floor: usize, key: &Key<T>, mode: ModeNo) -> Option<usize> {
        self.search(key, |place, held| place < floor && held.is(key, mode))
    }

    /// The place of the newest entry in `key`'s chain that `wanted` accepts.
    #[inline]
    pub(crate) fn search(
        &self,
        key: &Key<T>,
        wanted: impl Fn(usize, &Held<T>) -> bool,
    ) -> Option<usize> {
        let mut place = *self.heads.get(self.chain(key.hash))?;
        loop {
            let entry = self.entries.get(place)?;
            if wanted(place, &entry.held) {
                return Some(place);
            }
            place = entry.next;
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, held: Held<T>, value: V) {
        if self.len() == self.room() {
            self.resize((self.len() * 2).max(ENTRIES_MIN));
        }
        let chain = self.chain(held.key.hash);
        let next = std::mem::replace(&mut self.heads[chain], self.entries.len());
        self.entries.push(Entry { held, value, next });
    }

    /// Removes the entries from `floor` up.
    #[inline]
    pub(crate) fn truncate(&mut self, floor: usize) {
        if floor == 0 {
            let mask = self.heads.len().wrapping_sub(1);
            for entry in &self.entries {
                self.heads[entry.held.key.hash as usize & mask] = END;
            }
        } else {
            for place in (floor..self.len()).rev() {
                self.relink(self[place].held.key.hash, place, self[place].next);
            }
        }
        self.entries.truncate(floor);
        self.trim();
    }

    /// Removes the entry at `place`, and moves the top entry there.
    #[inline]
    pub(crate) fn swap_remove(&mut self, place: usize) -> Entry<T, V> {
        let Entry { held, next, .. } = &self.entries[place];
        self.relink(held.key.hash, place, *next);
        let removed = self.entries.swap_remove(place);
        if let Some(moved) = self.entries.get(place) {
            self.relink(moved.held.key.hash, self.len(), place);
        }
        removed
    }

    /// Gives back the memory that a huge transaction left behind.
    #[inline]
    pub(crate) fn trim(&mut self) {
        if self.room() > ENTRIES_KEPT && self.len() < self.room() / 4 {
            self.resize((self.len() * 2).next_power_of_two().max(ENTRIES_MIN));
        }
    }

    #[inline]
    fn room(&self) -> usize {
        self.heads.len() / CHAINS_PER_ENTRY
    }

    #[inline]
    fn chain(&self, hash: u64) -> usize {
        hash as usize & self.heads.len().wrapping_sub(1)
    }

    /// Makes the link that leads to `from`, in the chain of `hash`, lead to `to`.
    #[inline]
    fn relink(&mut self, hash: u64, from: usize, to: usize) {
        let chain = self.chain(hash);
        let mut link = &mut self.heads[chain];
        while *link != from {
            let place = *link;
            link = &mut self.entries[place].next;
        }
        *link = to;
    }

    #[cold]
    fn resize(&mut self, room: usize) {
        self.entries.shrink_to(room);
        self.entries.reserve_exact(room - self.len());
        self.heads = vec![END; room * CHAINS_PER_ENTRY];
        for place in 0..self.len() {
            let chain = self.chain(self.entries[place].held.key.hash);
            self.entries[place].next = std::mem::replace(&mut self.heads[chain], place);
        }
    }
}

impl<T, V> Index<usize> for Stack<T, V> {
    type Output = Entry<T, V>;

    #[inline]
    fn index(&self, place: usize) -> &Entry<T, V> {
        &self.entries[place]
    }
}

impl<T, V> IndexMut<usize> for Stack<T, V> {
    #[inline]
    fn index_mut(&mut self, place: usize) -> &mut Entry<T, V> {
        &mut self.entries[place]
    }
}

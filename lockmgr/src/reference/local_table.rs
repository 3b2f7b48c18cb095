//! PostgreSQL's local lock table: chained, growing a bucket at a time, and never shrinking.

use std::ops::{Index, IndexMut};

use crate::conflicts::ModeNo;
use crate::held::{Held, Key};

const BUCKETS_AT_FIRST: usize = 16;
const END: u32 = u32::MAX;

/// Names an entry for as long as it is in the table.
#[derive(Clone, Copy)]
pub(super) struct EntryId(u32);

pub(super) struct Entry<T, V> {
    pub(super) held: Held<T>,
    pub(super) value: V,
    next: u32,
}

pub(super) struct LocalTable<T, V> {
    buckets: Vec<u32>,
    /// One less than the power of two that the buckets are growing towards.
    mask: usize,
    entries: Vec<Option<Entry<T, V>>>,
    free: Vec<EntryId>,
}

impl<T: Eq, V> LocalTable<T, V> {
    pub(super) fn new() -> Self {
        let buckets = vec![END; BUCKETS_AT_FIRST];
        Self { buckets, mask: BUCKETS_AT_FIRST - 1, entries: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub(super) fn find(&self, key: &Key<T>, mode: ModeNo) -> Option<EntryId> {
        let mut id = self.buckets[self.bucket(key.hash)];
        while id != END && !self[EntryId(id)].held.is(key, mode) {
            id = self[EntryId(id)].next;
        }
        (id != END).then_some(EntryId(id))
    }

    #[inline]
    pub(super) fn insert(&mut self, held: Held<T>, value: V) -> EntryId {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let bucket = self.bucket(held.key.hash);
        let next = std::mem::replace(&mut self.buckets[bucket], id.0);
        self.entries[id.0 as usize] = Some(Entry { held, value, next });
        id
    }

    #[inline]
    pub(super) fn remove(&mut self, id: EntryId) -> Held<T> {
        let entry = self.entries[id.0 as usize].take().expect("the entry is in the table");
        let bucket = self.bucket(entry.held.key.hash);
        let mut link = &mut self.buckets[bucket];
        while *link != id.0 {
            let previous = EntryId(*link);
            link = &mut self[previous].next;
        }
        *link = entry.next;
        self.free.push(id);
        entry.held
    }

    /// Visits every entry by walking every bucket. `visit` may remove the entry that it is given.
    #[inline]
    pub(super) fn scan(&mut self, mut visit: impl FnMut(&mut Self, EntryId)) {
        let mut bucket = 0;
        while let Some(skipped) = self.buckets[bucket..].iter().position(|&head| head != END) {
            let mut id = self.buckets[bucket + skipped];
            while id != END {
                let next = self[EntryId(id)].next;
                visit(self, EntryId(id));
                id = next;
            }
            bucket += skipped + 1;
        }
    }

    #[inline]
    fn bucket(&self, hash: u64) -> usize {
        let bucket = hash as usize & self.mask;
        if bucket < self.buckets.len() { bucket } else { bucket & (self.mask >> 1) }
    }

    /// Makes room for one more entry, and splits a bucket if the load would pass one.
    #[cold]
    fn grow(&mut self) -> EntryId {
        if self.entries.len() == self.buckets.len() {
            self.mask |= self.buckets.len();
            let source = self.buckets.len() & (self.mask >> 1);
            self.buckets.push(END);
            let mut id = std::mem::replace(&mut self.buckets[source], END);
            while id != END {
                let bucket = self.bucket(self[EntryId(id)].held.key.hash);
                let head = std::mem::replace(&mut self.buckets[bucket], id);
                id = std::mem::replace(&mut self[EntryId(id)].next, head);
            }
        }
        let id = u32::try_from(self.entries.len()).expect("a handle has under 2^32 locks");
        self.entries.push(None);
        EntryId(id)
    }
}

impl<T, V> Index<EntryId> for LocalTable<T, V> {
    type Output = Entry<T, V>;

    #[inline]
    fn index(&self, id: EntryId) -> &Entry<T, V> {
        self.entries[id.0 as usize].as_ref().expect("the entry is in the table")
    }
}

impl<T, V> IndexMut<EntryId> for LocalTable<T, V> {
    #[inline]
    fn index_mut(&mut self, id: EntryId) -> &mut Entry<T, V> {
        self.entries[id.0 as usize].as_mut().expect("the entry is in the table")
    }
}

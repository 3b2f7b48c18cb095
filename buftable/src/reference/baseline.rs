//! PostgreSQL's general hash table, as its buffer manager sets it up.
//!
//! The layout and its sizes are PostgreSQL's. Keys are compared inline, where it calls through a
//! pointer, so this table is if anything the faster of the two.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::{io, iter};

use crossbeam::utils::Backoff;
use pagecache::FrameId;

use super::partitioned::{Chains, PARTITIONS};
use crate::sync::Region;
use crate::sync::atomic::AtomicU32;
use crate::{InsertError, Key, key};

const SEGMENT_HEADS: usize = 256;
const FREE_LISTS: usize = 32;

/// A head or a link takes the room of a pointer. It holds an element's number plus one, or `END`.
const POINTER_WORDS: usize = 2;
const END: u32 = 0;

// The words of an element. Its frame follows its key.
const LINK: usize = 0;
const HASH: usize = POINTER_WORDS;
const KEY: usize = 2 * POINTER_WORDS;

pub(crate) struct Baseline<K> {
    /// Where in `heads` each segment starts.
    directory: Box<[usize]>,
    heads: Region<AtomicU32>,
    chain_mask: usize,
    elements: Region<AtomicU32>,
    free_lists: Box<[FreeList; FREE_LISTS]>,
    key: PhantomData<K>,
}

#[derive(Default)]
struct FreeList {
    locked: AtomicBool,
    first: AtomicU32,
    /// The keys whose hash chooses this list.
    keys: AtomicIsize,
}

impl FreeList {
    /// Runs `work` under the list's spinlock.
    #[inline]
    fn locked<T>(&self, work: impl FnOnce() -> T) -> T {
        let backoff = Backoff::new();
        while self.locked.swap(true, Acquire) {
            backoff.snooze();
        }
        let result = work();
        self.locked.store(false, Release);
        result
    }

    #[inline]
    fn count(&self, delta: isize) {
        self.keys.store(self.keys.load(Relaxed) + delta, Relaxed);
    }
}

impl<K: Key> Baseline<K> {
    const FRAME: usize = KEY + key::words::<K>();
    const ELEMENT_WORDS: usize = (Self::FRAME + 1).next_multiple_of(POINTER_WORDS);

    #[inline]
    fn head(&self, hash: usize) -> &AtomicU32 {
        let chain = hash & self.chain_mask;
        &self.heads[self.directory[chain / SEGMENT_HEADS] + chain % SEGMENT_HEADS * POINTER_WORDS]
    }

    #[inline]
    fn element(&self, pointer: u32) -> Option<&[AtomicU32]> {
        let first = pointer.checked_sub(1)? as usize * Self::ELEMENT_WORDS;
        Some(&self.elements[first..first + Self::ELEMENT_WORDS])
    }

    #[inline]
    fn frame_in(element: &[AtomicU32]) -> FrameId {
        FrameId::new(element[Self::FRAME].load(Relaxed))
    }

    /// The link that leads to `key` and its element, or else the link that ends its chain.
    #[inline(always)]
    fn search(&self, key: &K, hash: u32) -> (&AtomicU32, Option<&[AtomicU32]>) {
        let mut link = self.head(hash as usize);
        while let Some(element) = self.element(link.load(Relaxed)) {
            if element[HASH].load(Relaxed) == hash && key::is_stored(&element[KEY..], key) {
                return (link, Some(element));
            }
            link = &element[LINK];
        }
        (link, None)
    }

    #[inline]
    fn pop(&self, list: &FreeList) -> Option<(u32, &[AtomicU32])> {
        let pointer = list.first.load(Relaxed);
        let element = self.element(pointer)?;
        list.first.store(element[LINK].load(Relaxed), Relaxed);
        Some((pointer, element))
    }

    #[inline]
    fn push(list: &FreeList, pointer: u32, element: &[AtomicU32]) {
        element[LINK].store(list.first.load(Relaxed), Relaxed);
        list.first.store(pointer, Relaxed);
    }

    #[inline]
    fn allocate(&self, hash: u32) -> Option<(u32, &[AtomicU32])> {
        let own = hash as usize % FREE_LISTS;
        let list = &self.free_lists[own];
        list.locked(|| self.pop(list).inspect(|_| list.count(1))).or_else(|| self.borrow(own))
    }

    /// Takes an element from another list. Fails only if frames were given second keys.
    #[cold]
    fn borrow(&self, own: usize) -> Option<(u32, &[AtomicU32])> {
        let elements = self.elements.len() / Self::ELEMENT_WORDS;
        loop {
            for list in self.free_lists[own + 1..].iter().chain(&self.free_lists[..=own]) {
                if let Some(found) = list.locked(|| self.pop(list)) {
                    self.free_lists[own].locked(|| self.free_lists[own].count(1));
                    return Some(found);
                }
            }
            let keys: isize = self.free_lists.iter().map(|list| list.keys.load(Relaxed)).sum();
            if keys.cast_unsigned() >= elements {
                return None;
            }
        }
    }
}

impl<K: Key> Chains for Baseline<K> {
    type Key = K;

    fn new(frames: usize) -> io::Result<Self> {
        let elements = frames + PARTITIONS;
        let chains = elements.next_power_of_two();
        let table = Self {
            directory: (0..chains * POINTER_WORDS).step_by(SEGMENT_HEADS * POINTER_WORDS).collect(),
            heads: Region::zeroed(chains * POINTER_WORDS)?,
            chain_mask: chains - 1,
            elements: Region::zeroed(elements.saturating_mul(Self::ELEMENT_WORDS))?,
            free_lists: Box::default(),
            key: PhantomData,
        };
        for (index, element) in table.elements.chunks(Self::ELEMENT_WORDS).enumerate() {
            let list = &table.free_lists[index / elements.div_ceil(FREE_LISTS)];
            Self::push(list, index as u32 + 1, element);
        }
        Ok(table)
    }

    #[inline(always)]
    fn find(&self, key: &K, hash: u32) -> Option<FrameId> {
        self.search(key, hash).1.map(Self::frame_in)
    }

    #[inline(always)]
    fn insert(
        &self,
        key: &K,
        hash: u32,
        frame: FrameId,
        check: impl FnOnce() -> Result<(), InsertError>,
    ) -> Result<Option<FrameId>, InsertError> {
        let (tail, holder) = self.search(key, hash);
        if let Some(element) = holder {
            return Ok(Some(Self::frame_in(element)));
        }
        check()?;
        let (pointer, element) = self.allocate(hash).ok_or(InsertError::FrameInUse { frame })?;
        tail.store(pointer, Relaxed);
        element[LINK].store(END, Relaxed);
        element[HASH].store(hash, Relaxed);
        key::store(&element[KEY..], key);
        element[Self::FRAME].store(frame.get(), Relaxed);
        Ok(None)
    }

    #[inline(always)]
    fn remove(&self, key: &K, hash: u32, frame: FrameId) -> bool {
        let (link, holder) = self.search(key, hash);
        let Some(element) = holder.filter(|element| Self::frame_in(element) == frame) else {
            return false;
        };
        let list = &self.free_lists[hash as usize % FREE_LISTS];
        list.locked(|| {
            let pointer = link.load(Relaxed);
            link.store(element[LINK].load(Relaxed), Relaxed);
            list.count(-1);
            Self::push(list, pointer, element);
        });
        true
    }

    fn chain_count(&self) -> usize {
        self.chain_mask + 1
    }

    fn frames_in(&self, chain: usize) -> impl Iterator<Item = FrameId> {
        let first = self.element(self.head(chain).load(Relaxed));
        iter::successors(first, |element| self.element(element[LINK].load(Relaxed)))
            .map(Self::frame_in)
    }

    fn memory_bytes(&self) -> usize {
        size_of_val(&*self.directory)
            + size_of_val(&*self.heads)
            + size_of_val(&*self.elements)
            + size_of_val(&*self.free_lists)
    }
}
